"""The interface between a run and its environment, compiled or not."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Literal, Protocol

from streamx_core.compiled.struct import Arrays, Doubles
from streamx_core.config.regimes import Regime
from streamx_core.protocol.run_info import Picture

MultiplierRange = Literal["any", "at least 0", "above 0"]


@dataclass(frozen=True)
class PhysicsParameter:
    """A physical quantity that a regime can multiply."""

    name: str
    multiplier_range: MultiplierRange = "at least 0"
    """The multipliers for which the simulation is valid."""


@dataclass(frozen=True)
class EnvTraits:
    """Metadata about an environment in addition to its spaces."""

    physics: tuple[PhysicsParameter, ...] = ()
    regimes: Mapping[str, Regime] = field(default_factory=dict)
    """Ready-made regimes, which extend or replace those that every environment has."""
    observation_labels: tuple[str, ...] = ()
    real_time_pace: float | None = None
    ineffective_physics: Mapping[str, str] = field(default_factory=dict)
    """For each parameter that has no effect in this environment, the reason."""


class Environment(Protocol):
    def reset(self, observation: Doubles) -> None:
        """Start an episode, and write its first observation to `observation`."""

    def step(self, action: Doubles, observation: Doubles) -> tuple[float, bool, bool]:
        """Apply `action`, write the next observation to `observation`, and return (reward, terminated, truncated)."""

    def set_physics(self, multipliers: Mapping[str, float]) -> None:
        """Set each parameter to its base value times its entry in `multipliers`, which defaults to 1."""

    def reseed(self, seed: int) -> None:
        """Reseed the environment's random generators, without ending the episode or changing any other state."""

    def isolate_generators(self) -> AbstractContextManager[None]:
        """Install the environment's global random state for many steps at once, instead of in each step."""

    def render_picture(self) -> Picture | None: ...

    def get_state(self, name: str = "") -> Arrays: ...

    def load_state(self, arrays: Arrays, name: str = "") -> None:
        """Load the result of `get_state` into a new environment. Raises `NotRestorable` if that is not exact."""

    def close(self) -> None: ...
