"""The max-normalized optimizer of the 2026 recipe (Elsayed, Vasan and Mahmood, 2026)."""

from typing import Any

import numpy as np

from streamx_core.compiled.struct import Floats
from streamx_core.definitions.declarations import Hyperparameter, State
from streamx_core.learning.optimizers.base import Optimizer, register_optimizer

BETA, EPSILON = 0.99995, 1e-8


@register_optimizer("max-normalized")
class MaxNormalizedOptimizer(Optimizer):
    """Divides each weight's step by a decayed maximum of its past steps, so that no weight moves by more than α.

        m ← max(β·m, |δ·z|)
        w ← w + α·δ·z/(m + ε)

    m persists across episodes. β = 0.99995 and ε = 1e-8.
    """

    expected_xi = "mostly well below 1. Max-normalized has no bound on it."

    alpha: float = Hyperparameter({"actor": 1e-4, "critic": 2e-4}, "α, the step size.", minimum=0, maximum=1e6)
    magnitude: Floats = State(0.0, "m", per_weight=True)

    def compute_direction(self, td_error: float) -> Any:
        self.magnitude = np.maximum(BETA * self.magnitude, np.abs(td_error * self.trace))
        return self.trace / (self.magnitude + EPSILON)

    def compute_step_size(self, td_error: float, trace_l1: float) -> float:
        return self.alpha
