"""Backtracking line search on ξ, the exact method that ObGD approximates (Elsayed, Vasan and Mahmood, 2024)."""

import math

from streamx_core.definitions.declarations import Hyperparameter, Signal
from streamx_core.learning.optimizers.base import Optimizer, register_optimizer

BETA = 0.5


@register_optimizer("backtracking")
class BacktrackingOptimizer(Optimizer):
    """Shrinks the step until ξ, the measured fraction of the TD error δ that it removes, is small enough.

        while |ξ| > ξ_max for the step α·δ·z:   α ← β·α
        w ← w + α·δ·z

    z is the trace and β = 0.5. α starts from `alpha` on every step. Only a critic can measure ξ.
    """

    expected_xi = "within ±xi_max, which backtracking enforces in place of ObGD's bound."
    actor_optimizer = "obgd"

    alpha: float = Hyperparameter(1.0, "α, the first step size that is tried.", minimum=0, maximum=1e6)
    xi_max: float = Hyperparameter(
        0.05, "The largest |ξ| that backtracking accepts.", above=0, maximum=1e6, shared=True
    )
    scale: float = Signal(
        "The factor by which backtracking scaled down the critic's step.", formula="0.5ᵏ, halved until |ξ| ≤ xi_max"
    )

    def compute_step_size(self, td_error: float, trace_l1: float) -> float:
        self.scale = 1.0
        return self.alpha

    def review_step(self, xi: float, xi_estimate: float, updated_error: float) -> float:
        is_unresolved = math.isnan(xi) and math.isfinite(updated_error)
        # A test on the signed ξ would accept huge steps that increase the error.
        if abs(xi_estimate if is_unresolved else xi) <= self.xi_max:
            return 1.0
        self.scale *= BETA
        return BETA
