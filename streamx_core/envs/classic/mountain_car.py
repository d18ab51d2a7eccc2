"""Mountain Car (Moore, 1990): an underpowered car must build momentum to climb a hill."""

import math
from typing import ClassVar

import numpy as np

from streamx_core.config.regimes import ObservationShift, Regime
from streamx_core.envs.classic.base import CompiledEnv, clip
from streamx_core.envs.environment import EnvTraits, PhysicsParameter
from streamx_core.protocol.run_info import Picture, Stroke

_MIN_POSITION, _MAX_POSITION = -1.2, 0.6
_MAX_SPEED = 0.07
_GRAVITY, _FORCE = PhysicsParameter("gravity", "any"), PhysicsParameter("force")


def _get_track_point(x: float, height: float = 0.0) -> tuple[float, float]:
    return x, 0.45 * math.sin(3 * x) + height


class MountainCar(CompiledEnv):
    gravity: float
    force: float

    coordinate_count = 2
    base_values: ClassVar = {_GRAVITY: 0.0025, _FORCE: 0.001}
    traits = EnvTraits(
        tuple(base_values),
        {
            "heavy": Regime(physics={"gravity": 1.5}),
            "weak": Regime(physics={"force": 0.6}),
            "noisy": Regime(observation=ObservationShift(noise=(0.1, 0.01))),
        },
        ("position", "velocity"),
        30.0,
    )

    def get_goal_position(self) -> float:
        return 0.5

    def sample_initial_state(self) -> None:
        self.coordinates[0], self.coordinates[1] = self.random.uniform(-0.6, -0.4), 0.0

    def integrate_step(self, action: float) -> tuple[float, bool]:
        return -1.0, self.apply_throttle(action - 1)

    def apply_throttle(self, throttle: float) -> bool:
        """Advance the car by one step, and return whether it reached the goal."""
        position = self.coordinates[0]
        acceleration = throttle * self.force - self.gravity * math.cos(3 * position)
        velocity = clip(self.coordinates[1] + acceleration, -_MAX_SPEED, _MAX_SPEED)
        position = clip(position + velocity, _MIN_POSITION, _MAX_POSITION)
        self.coordinates[0], self.coordinates[1] = (
            position,
            max(velocity, 0.0) if position == _MIN_POSITION else velocity,
        )
        return bool(position >= self.get_goal_position() and velocity >= 0)

    def render_picture(self) -> Picture:
        x = self.coordinates[0]
        return Picture(
            view=(_MIN_POSITION - 0.08, -0.52, _MAX_POSITION + 0.08, 0.7),
            strokes=[
                Stroke(
                    points=[*map(_get_track_point, np.linspace(_MIN_POSITION, _MAX_POSITION, 37))],
                    width=0.02,
                    role="ground",
                ),
                Stroke(
                    points=[
                        _get_track_point(self.get_goal_position()),
                        _get_track_point(self.get_goal_position(), 0.2),
                    ],
                    width=0.025,
                    role="goal",
                ),
                Stroke(
                    points=[_get_track_point(x - 0.03, 0.07), _get_track_point(x + 0.03, 0.07)], width=0.09, role="body"
                ),
            ],
        )


class ContinuousMountainCar(MountainCar):
    base_values: ClassVar = {_GRAVITY: 0.0025, _FORCE: 0.0015}

    def get_goal_position(self) -> float:
        return 0.45

    def integrate_step(self, action: float) -> tuple[float, bool]:
        is_at_goal = self.apply_throttle(action)
        # Gymnasium keeps this task's state in float32.
        for i in range(2):
            self.coordinates[i] = np.float32(self.coordinates[i])
        return (100.0 if is_at_goal else 0.0) - 0.1 * action**2, is_at_goal
