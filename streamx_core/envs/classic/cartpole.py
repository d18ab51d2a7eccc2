"""CartPole (Barto, Sutton and Anderson, 1983)."""

import math
from typing import ClassVar

from streamx_core.config.regimes import Regime
from streamx_core.envs.classic.base import CompiledEnv
from streamx_core.envs.environment import EnvTraits, PhysicsParameter
from streamx_core.protocol.run_info import Picture, Stroke

_TIMESTEP_SECONDS = 0.02
_MAX_POSITION = 2.4
_MAX_ANGLE = math.radians(12)


class CartPole(CompiledEnv):
    gravity: float
    cart_mass: float
    pole_mass: float
    pole_length: float
    """The distance from the hinge to the pole's center of mass."""
    force: float

    coordinate_count = 4
    base_values: ClassVar = {
        PhysicsParameter("gravity", "any"): 9.8,
        PhysicsParameter("cart_mass", "above 0"): 1.0,
        PhysicsParameter("pole_mass", "above 0"): 0.1,
        PhysicsParameter("pole_length", "above 0"): 0.5,
        PhysicsParameter("force"): 10.0,
    }
    traits = EnvTraits(
        tuple(base_values),
        {
            "heavy": Regime(physics={"gravity": 3.0}),
            "long_pole": Regime(physics={"pole_length": 3.0}),
            "weak": Regime(physics={"force": 0.2}),
        },
        ("cart position", "cart velocity", "pole angle", "pole spin"),
        1 / _TIMESTEP_SECONDS,
    )

    def sample_initial_state(self) -> None:
        for i in range(4):
            self.coordinates[i] = self.random.uniform(-0.05, 0.05)

    def integrate_step(self, action: float) -> tuple[float, bool]:
        state = self.coordinates
        position, velocity, angle, angular_velocity = state[0], state[1], state[2], state[3]
        sin, cos = math.sin(angle), math.cos(angle)
        mass, moment = self.pole_mass + self.cart_mass, self.pole_mass * self.pole_length
        base_acceleration = (
            (2 * action - 1) * self.force + moment * (angular_velocity * angular_velocity) * sin
        ) / mass
        inertia = self.pole_length * (4 / 3 - self.pole_mass * (cos * cos) / mass)
        angular_acceleration = (self.gravity * sin - cos * base_acceleration) / inertia
        state[0] = position + _TIMESTEP_SECONDS * velocity
        state[1] = velocity + _TIMESTEP_SECONDS * (base_acceleration - moment * angular_acceleration * cos / mass)
        state[2] = angle + _TIMESTEP_SECONDS * angular_velocity
        state[3] = angular_velocity + _TIMESTEP_SECONDS * angular_acceleration
        return 1.0, abs(state[0]) > _MAX_POSITION or abs(state[2]) > _MAX_ANGLE

    def render_picture(self) -> Picture:
        x, _, angle, _ = self.coordinates
        length = 2 * self.pole_length
        return Picture(
            view=(-_MAX_POSITION - 0.3, -0.4, _MAX_POSITION + 0.3, max(length + 0.3, 1.6)),
            strokes=[
                Stroke(points=[(-_MAX_POSITION, -0.17), (_MAX_POSITION, -0.17)], width=0.04, role="ground"),
                Stroke(points=[(x - 0.18, 0), (x + 0.18, 0)], width=0.3, role="body"),
                Stroke(
                    points=[(x, 0), (x + length * math.sin(angle), length * math.cos(angle))], width=0.1, role="limb"
                ),
            ],
        )
