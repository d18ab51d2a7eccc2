"""The base class of change detectors, and their registration."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import Any, ClassVar

import numpy as np

from streamx_core.compiled.compile_errors import describe_user_exception
from streamx_core.compiled.struct import Doubles, require_same_names
from streamx_core.config.agent_config import MAX_MEMORY_CAPACITY
from streamx_core.config.catalog import DefinitionInfo
from streamx_core.config.events import DetectionKind
from streamx_core.definitions.base import Definition
from streamx_core.definitions.declarations import State
from streamx_core.definitions.interpreted import StructProxy
from streamx_core.definitions.registry import describe_definition, register_definition, validate_class, validate_name
from streamx_core.errors import InputError, PluginFailed

DETECTOR_PREFIX = "detector"
_UNUSED = -1


@dataclass(frozen=True)
class RegimeChange:
    kind: DetectionKind
    regime: int
    is_reversal: bool = False
    """Whether a new regime was merged into the regime that preceded it."""


class Detector(Definition):
    """Decides after each step whether the environment has changed, from what the agent sees."""

    built_in_signals: ClassVar[tuple[str, ...]] = ("surprise", "change_evidence")
    read_only_fields: ClassVar[tuple[str, ...]] = ("observation", "action", "capacity")

    observation: Doubles
    """The raw observation that the step led to, flattened."""
    action: Doubles
    signals: Any
    """The step's built-in signals, such as `signals.reward` and `signals.td_error`."""
    capacity: int
    """The number of regimes to remember."""
    recent_regimes: Any = State(np.array([0] + [_UNUSED] * (MAX_MEMORY_CAPACITY - 1)), "The believed one is first.")
    regime_count: int = State(1, "The number of regimes so far, and so the number of the next new one.")

    def detect_change(self) -> bool:
        """Return True to have `update_belief` called before the next step. This method is compiled."""
        raise NotImplementedError

    # The other methods run in Python.

    def identify_regime(self) -> int:
        """Return the number of the regime after a change: that of an earlier one, or by default a new one."""
        return self.regime_count

    def update_belief(self) -> RegimeChange | None:
        """Return the change, or None if there is none after all."""
        try:
            regime, known = type(self).identify_regime(StructProxy(self)), self.get_regimes()  # type: ignore[arg-type]
        except Exception as error:
            raise PluginFailed(f"a plugin raised {describe_user_exception(error)}") from error
        if not isinstance(regime, Integral) or regime < 0:
            raise PluginFailed(f"{type(self).__name__}.identify_regime returned {regime!r}, and not a regime's number")
        if regime == known[0]:
            return None
        recent = list(dict.fromkeys([regime, *known]))[: self.capacity]
        self.recent_regimes[: len(recent)], self.regime_count = recent, max(self.regime_count, int(regime) + 1)
        return RegimeChange("known" if regime in known else "new", int(regime))

    def get_regimes(self) -> list[int]:
        """Return the regimes to remember, the believed one first."""
        return [regime for regime in self.recent_regimes.tolist() if regime != _UNUSED]

    def is_below_threshold(self) -> bool:
        """Return whether the steps so far belong to the believed regime, so that its state can be saved."""
        return True

    def load_state(self, arrays: Mapping[str, Any], name: str = "") -> None:
        require_same_names(self.get_state_views(name), arrays)
        super().load_state(arrays, name)


def register_detector[C: type[Detector]](name: str) -> Callable[[C], C]:
    """Return a decorator that makes a subclass of `Detector` available as `detector = name`."""
    validate_name("detector", name)

    def register_class(cls: C) -> C:
        validate_class(cls, Detector)
        if not cls.overrides("detect_change"):
            raise InputError(f"{cls.__name__} must define detect_change(self)")
        info = DefinitionInfo(
            **describe_definition(name, cls),
            parameters=tuple(cls.describe_hyperparameters(DETECTOR_PREFIX)),
            signals=tuple(cls.describe_signals(DETECTOR_PREFIX)),
        )
        register_definition("detector", cls, info)
        return cls

    return register_class
