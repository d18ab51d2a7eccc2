"""Adaptive ObGD (Elsayed, Vasan and Mahmood, 2024)."""

from typing import Any

import numpy as np

from streamx_core.compiled.struct import Floats
from streamx_core.definitions.declarations import Signal, State
from streamx_core.learning.optimizers.base import register_optimizer
from streamx_core.learning.optimizers.obgd import ObGDOptimizer

BETA, EPSILON = 0.999, 1e-8


@register_optimizer("adaptive-obgd")
class AdaptiveObGDOptimizer(ObGDOptimizer):
    """ObGD on a trace z that is normalized per weight, as in RMSProp.

        v ← β·v + (1 − β)·(δ·z)²
        d = z/√(v/(1 − βᵗ) + ε)
        w ← w + α·scale·δ·d, where scale is ObGD's, with ‖d‖₁ in place of ‖z‖₁

    t counts the updates, β = 0.999 and ε = 1e-8.
    """

    title = "adaptive ObGD"
    expected_xi = "close to its estimate, and mostly under a bound that is at most 1/κ."

    magnitude: Floats = State(0.0, "v", per_weight=True)
    scale: float = Signal(
        "The factor by which ObGD scaled down the step.", formula="min(1/(α·κ·max(|δ|, 1)·‖z/√v̂‖₁), 1)"
    )
    xi_bound: float = Signal(
        "ObGD's heuristic bound on ξ, which it keeps at or below 1/κ.", formula="α·scale·max(|δ|, 1)·‖z/√v̂‖₁"
    )

    def compute_direction(self, td_error: float) -> Any:
        self.magnitude = BETA * self.magnitude + (1 - BETA) * np.square(td_error * self.trace)
        correction = 1 / (1 - BETA ** float(self.update_count))
        return self.trace / np.sqrt(correction * self.magnitude + EPSILON)
