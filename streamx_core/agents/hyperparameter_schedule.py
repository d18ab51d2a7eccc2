"""The hyperparameters at each step: base values, and overrides that expire."""

import math
from typing import Any

from pydantic import BaseModel, Field

from streamx_core.config.hyperparameters import STEP_SIZE_NAMES

HyperparameterValues = dict[str, Any]


class HyperparameterSchedule(BaseModel):
    """Step sizes are stored per optimizer, as "actor_alpha sgd", since one optimizer's α can make another diverge."""

    base_values: HyperparameterValues = Field(default_factory=dict)
    overrides: list[tuple[int, HyperparameterValues]] = Field(default_factory=list)
    """Pairs of an expiry step and values. Later overrides take precedence."""

    def get_current_values(self) -> HyperparameterValues:
        """Return the values that the scenario or a command has set. Definitions have the defaults of the others."""
        values = dict(self.base_values)
        for _, override in self.overrides:
            values |= override
        shared = {name: value for name, value in values.items() if name.partition(" ")[0] not in STEP_SIZE_NAMES}
        keys = {name: f"{name} {values['optimizer']}" for name in STEP_SIZE_NAMES}
        return shared | {name: values[key] for name, key in keys.items() if key in values}

    def set_values(self, changes: HyperparameterValues, expiry_step: int | None = None) -> None:
        """Apply `changes` until `expiry_step`, or else permanently, replacing any overrides of the same names."""
        optimizer = changes.get("optimizer") or self.get_current_values()["optimizer"]
        changes = {f"{name} {optimizer}" if name in STEP_SIZE_NAMES else name: value for name, value in changes.items()}
        if expiry_step is not None:
            self.overrides.append((expiry_step, changes))
            return
        self.base_values |= changes
        for _, override in self.overrides:
            for name in changes:
                override.pop(name, None)

    def get_next_expiry(self) -> float:
        return min((expiry_step for expiry_step, _ in self.overrides), default=math.inf)

    def expire_overrides(self, step: int) -> None:
        self.overrides = [(expiry_step, override) for expiry_step, override in self.overrides if expiry_step > step]
