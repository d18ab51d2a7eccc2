"""The fraction of an eligibility trace that was accumulated before the last regime switch."""

import math
from typing import Any

import numpy as np

from streamx_core.compiled.lowering import jitable
from streamx_core.compiled.struct import Floats, Struct

_MIN_WEIGHT = 1e-9


@jitable
def decay_weight(weight: float, decay: float) -> float:
    """Return `weight`·`decay`, or exactly 0 once that is negligible. NaN stays NaN."""
    return 0.0 if weight * decay < _MIN_WEIGHT else weight * decay


class TraceMemory(Struct):
    """Splits a trace as z = `weight`·`old` + newer gradients, where `old` is z at the switch.

    `weight` is NaN until the first switch.
    """

    def __init__(self, weight_count: int) -> None:
        self.weight = math.nan
        self.old = np.zeros(weight_count, np.float32)

    def save_trace(self, trace: Floats) -> None:
        self.weight, self.old[:] = 1.0, trace

    def apply_decay(self, decay: float) -> None:
        """Call it whenever the trace is multiplied by `decay`."""
        self.weight = decay_weight(self.weight, decay)

    def clear(self) -> None:
        """Call it whenever the trace is zeroed or replaced."""
        self.apply_decay(0.0)

    def compute_old_share(self, network: Any) -> float:
        """Return ‖old part‖₁/(‖old part‖₁ + ‖new part‖₁) for `network.trace`."""
        if not self.weight > 0:
            return self.weight
        old_l1: float = self.weight * network.compute_l1_norm(self.old)
        if not old_l1 > 0:
            return 0.0
        new_l1: float = network.compute_l1_distance(network.trace, self.old, self.weight)
        return old_l1 / (old_l1 + new_l1)
