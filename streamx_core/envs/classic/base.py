"""The base class of compiled environments: a random generator, a time limit, and physics parameters."""

from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any, ClassVar

import numpy as np

from streamx_core.compiled.lowering import jitable
from streamx_core.compiled.random import Random
from streamx_core.compiled.struct import Doubles, Struct, require_same_names
from streamx_core.envs.environment import EnvTraits, PhysicsParameter
from streamx_core.protocol.run_info import Picture


class CompiledEnv(Struct):
    """A subclass has a field for each parameter in `base_values`, and keeps its dynamic state in `coordinates`."""

    derived_fields = ("time_limit",)
    base_values: ClassVar[dict[PhysicsParameter, float]]
    traits: ClassVar[EnvTraits]
    coordinate_count: ClassVar[int]

    def __init__(self, seed: int, time_limit: int | None) -> None:
        self.random = Random(seed)
        self.time_limit = time_limit or np.iinfo(np.int64).max
        self.elapsed = 0
        self.coordinates = np.zeros(self.coordinate_count)
        self.set_physics({})

    def sample_initial_state(self) -> None:
        raise NotImplementedError

    def integrate_step(self, action: float) -> tuple[float, bool]:
        """Advance `coordinates` by one timestep under `action`, and return (reward, terminated)."""
        raise NotImplementedError

    def render_picture(self) -> Picture:
        raise NotImplementedError

    def write_observation(self, observation: Doubles) -> None:
        for i in range(len(self.coordinates)):
            observation[i] = np.float32(self.coordinates[i])

    def reset(self, observation: Doubles) -> None:
        self.elapsed = 0
        self.sample_initial_state()
        self.write_observation(observation)

    def step(self, action: Doubles, observation: Doubles) -> tuple[float, bool, bool]:
        reward, terminated = self.integrate_step(action[0])
        self.write_observation(observation)
        self.elapsed += 1
        return reward, terminated, self.elapsed >= self.time_limit

    def set_physics(self, multipliers: Mapping[str, float]) -> None:
        for parameter, base_value in self.base_values.items():
            setattr(self, parameter.name, base_value * multipliers.get(parameter.name, 1.0))

    def reseed(self, seed: int) -> None:
        self.random.reseed(seed)

    def isolate_generators(self) -> AbstractContextManager[None]:
        return nullcontext()

    def load_state(self, arrays: Mapping[str, Any], name: str = "") -> None:
        require_same_names(self.get_state(name), (key for key in arrays if key.startswith(f"{name}.")))
        super().load_state(arrays, name)

    def close(self) -> None:
        pass


@jitable
def clip(value: float, low: float, high: float) -> float:
    return min(max(value, low), high)


@jitable
def wrap_angle(angle: float) -> float:
    """Return `angle` wrapped to [−π, π)."""
    return (angle + np.pi) % (2 * np.pi) - np.pi
