"""Pendulum: swing a rod up and balance it."""

import math
from typing import ClassVar

import numpy as np

from streamx_core.compiled.struct import Doubles
from streamx_core.config.regimes import ActionShift, Regime
from streamx_core.envs.classic.base import CompiledEnv, clip, wrap_angle
from streamx_core.envs.environment import EnvTraits, PhysicsParameter
from streamx_core.protocol.run_info import Picture, Stroke

_TIMESTEP_SECONDS = 0.05
_MAX_SPEED = 8.0


class Pendulum(CompiledEnv):
    gravity: float
    mass: float
    length: float

    coordinate_count = 2
    base_values: ClassVar = {
        PhysicsParameter("gravity", "any"): 10.0,
        PhysicsParameter("mass", "above 0"): 1.0,
        PhysicsParameter("length", "above 0"): 1.0,
    }
    traits = EnvTraits(
        tuple(base_values),
        {
            "heavy": Regime(physics={"gravity": 1.5}),
            "light": Regime(physics={"mass": 0.3}),
            "weak": Regime(action=ActionShift(gain=0.5)),
        },
        ("cos angle", "sin angle", "spin"),
        1 / _TIMESTEP_SECONDS,
    )

    def sample_initial_state(self) -> None:
        self.coordinates[0] = self.random.uniform(-math.pi, math.pi)
        self.coordinates[1] = self.random.uniform(-1.0, 1.0)

    def integrate_step(self, action: float) -> tuple[float, bool]:
        angle, angular_velocity = self.coordinates[0], self.coordinates[1]
        cost = wrap_angle(angle) ** 2 + 0.1 * angular_velocity**2 + 0.001 * action**2
        angular_acceleration = 1.5 * self.gravity / self.length * math.sin(angle) + 3 * action / (
            self.mass * self.length**2
        )
        angular_velocity = clip(angular_velocity + _TIMESTEP_SECONDS * angular_acceleration, -_MAX_SPEED, _MAX_SPEED)
        self.coordinates[0], self.coordinates[1] = angle + _TIMESTEP_SECONDS * angular_velocity, angular_velocity
        return -cost, False

    def write_observation(self, observation: Doubles) -> None:
        observation[0] = np.float32(math.cos(self.coordinates[0]))
        observation[1] = np.float32(math.sin(self.coordinates[0]))
        observation[2] = np.float32(self.coordinates[1])

    def render_picture(self) -> Picture:
        angle, half_width = self.coordinates[0], 1.2 * max(self.length, 1)
        tip = (-self.length * math.sin(angle), self.length * math.cos(angle))
        return Picture(
            view=(-half_width, -half_width, half_width, half_width),
            strokes=[
                Stroke(points=[(0, self.length)], width=0.26, role="goal"),
                Stroke(points=[(0, 0), tip], width=0.16, role="limb"),
                Stroke(points=[(0, 0)], width=0.22, role="body"),
            ],
        )
