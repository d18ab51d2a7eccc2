"""Acrobot (Sutton, 1996): two links, driven at the elbow, must swing the tip above a line."""

import math
from typing import ClassVar

import numpy as np

from streamx_core.compiled.lowering import jitable
from streamx_core.compiled.struct import Doubles
from streamx_core.config.regimes import Regime
from streamx_core.envs.classic.base import CompiledEnv, clip, wrap_angle
from streamx_core.envs.environment import EnvTraits, PhysicsParameter
from streamx_core.protocol.run_info import Picture, Stroke

_TIMESTEP_SECONDS = 0.2
_CENTER_OF_MASS = 0.5

# Shoulder angle, elbow angle, shoulder angular velocity, elbow angular velocity.
_State = tuple[float, float, float, float]


@jitable
def _extrapolate(start: _State, derivative: _State, duration: float) -> _State:
    return (
        start[0] + duration * derivative[0],
        start[1] + duration * derivative[1],
        start[2] + duration * derivative[2],
        start[3] + duration * derivative[3],
    )


class Acrobot(CompiledEnv):
    gravity: float
    upper_mass: float
    lower_mass: float
    upper_length: float
    inertia: float
    torque: float

    coordinate_count = 4
    base_values: ClassVar = {
        PhysicsParameter("gravity", "any"): 9.8,
        PhysicsParameter("upper_mass", "above 0"): 1.0,
        PhysicsParameter("lower_mass", "above 0"): 1.0,
        PhysicsParameter("upper_length", "above 0"): 1.0,
        PhysicsParameter("inertia", "above 0"): 1.0,
        PhysicsParameter("torque"): 1.0,
    }
    traits = EnvTraits(
        tuple(base_values),
        {
            "heavy": Regime(physics={"gravity": 2.0}),
            "heavy_tip": Regime(physics={"lower_mass": 2.0}),
            "weak": Regime(physics={"torque": 0.4}),
        },
        ("cos shoulder", "sin shoulder", "cos elbow", "sin elbow", "shoulder spin", "elbow spin"),
        1 / _TIMESTEP_SECONDS,
    )

    def sample_initial_state(self) -> None:
        for i in range(4):
            self.coordinates[i] = np.float32(self.random.uniform(-0.1, 0.1))

    def integrate_step(self, action: float) -> tuple[float, bool]:
        state, torque = self.coordinates, (action - 1) * self.torque
        start = end = (state[0], state[1], state[2], state[3])
        derivative = (0.0, 0.0, 0.0, 0.0)
        # One step of the classical Runge-Kutta method.
        for fraction, weight in ((0.0, 1 / 6), (0.5, 1 / 3), (0.5, 1 / 3), (1.0, 1 / 6)):
            derivative = self._compute_derivative(_extrapolate(start, derivative, fraction * _TIMESTEP_SECONDS), torque)
            end = _extrapolate(end, derivative, weight * _TIMESTEP_SECONDS)
        state[0], state[1] = wrap_angle(end[0]), wrap_angle(end[1])
        state[2], state[3] = clip(end[2], -4 * math.pi, 4 * math.pi), clip(end[3], -9 * math.pi, 9 * math.pi)
        is_at_goal = -math.cos(state[0]) - math.cos(state[0] + state[1]) > 1.0
        return (0.0 if is_at_goal else -1.0), is_at_goal

    def _compute_derivative(self, state: _State, torque: float) -> _State:
        shoulder, elbow, shoulder_velocity, elbow_velocity = state
        coupling = self.lower_mass * self.upper_length * _CENTER_OF_MASS
        cos_term, sin_term = coupling * math.cos(elbow), coupling * math.sin(elbow)

        lower_inertia = self.lower_mass * _CENTER_OF_MASS**2 + self.inertia
        upper_inertia = self.upper_mass * _CENTER_OF_MASS**2 + self.lower_mass * self.upper_length**2 + self.inertia
        total_inertia, cross_inertia = upper_inertia + lower_inertia + 2 * cos_term, lower_inertia + cos_term

        lower_weight = self.lower_mass * _CENTER_OF_MASS * self.gravity * math.sin(shoulder + elbow)
        upper_weight = (self.upper_mass * _CENTER_OF_MASS + self.lower_mass * self.upper_length) * self.gravity
        shoulder_torque = sin_term * elbow_velocity * (elbow_velocity + 2 * shoulder_velocity)
        shoulder_torque -= upper_weight * math.sin(shoulder) + lower_weight
        elbow_torque = torque - sin_term * shoulder_velocity**2 - lower_weight

        elbow_acceleration = (elbow_torque - cross_inertia / total_inertia * shoulder_torque) / (
            lower_inertia - cross_inertia**2 / total_inertia
        )
        return (
            shoulder_velocity,
            elbow_velocity,
            (shoulder_torque - cross_inertia * elbow_acceleration) / total_inertia,
            elbow_acceleration,
        )

    def write_observation(self, observation: Doubles) -> None:
        for joint in range(2):
            observation[2 * joint] = np.float32(math.cos(self.coordinates[joint]))
            observation[2 * joint + 1] = np.float32(math.sin(self.coordinates[joint]))
            observation[4 + joint] = np.float32(self.coordinates[2 + joint])

    def render_picture(self) -> Picture:
        shoulder, elbow, *_ = self.coordinates
        joint = (self.upper_length * math.sin(shoulder), -self.upper_length * math.cos(shoulder))
        tip = (joint[0] + math.sin(shoulder + elbow), joint[1] - math.cos(shoulder + elbow))
        half_width = self.upper_length + 1.2
        return Picture(
            view=(-half_width, -half_width, half_width, half_width),
            strokes=[
                Stroke(points=[(-half_width, 1), (half_width, 1)], width=0.04, role="goal"),
                Stroke(points=[(0, 0), joint, tip], width=0.18, role="limb"),
                *(Stroke(points=[hinge], width=0.26, role="body") for hinge in ((0, 0), joint)),
            ],
        )
