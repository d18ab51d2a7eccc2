"""Adam (Kingma and Ba, 2015)."""

from typing import Any

import numpy as np

from streamx_core.compiled.struct import Floats
from streamx_core.definitions.declarations import Hyperparameter, State
from streamx_core.learning.optimizers.base import Optimizer, register_optimizer

BETA_2 = 0.999


@register_optimizer("adam")
class AdamOptimizer(Optimizer):
    """Adam on the ascent direction g = δ·z, for the TD error δ and the trace z.

        m ← β₁·m + (1 − β₁)·g         m̂ = m/(1 − β₁ᵗ)
        v ← β₂·v + (1 − β₂)·g²        v̂ = v/(1 − β₂ᵗ)
        w ← w + α·m̂/(√v̂ + ε)

    t counts the updates, and β₂ = 0.999.
    """

    title = "Adam"
    expected_xi = "mostly below 1. Adam has no bound on it, and a tiny error can make it huge."

    alpha: float = Hyperparameter(3e-4, "α, the step size.", minimum=0, maximum=1e6)
    momentum: float = Hyperparameter(0.9, "Adam's β₁.", minimum=0, below=1, shared=True)
    adam_epsilon: float = Hyperparameter(1e-8, "Adam's ε.", minimum=1e-30, maximum=1e6, shared=True)
    mean: Floats = State(0.0, "m", per_weight=True)
    magnitude: Floats = State(0.0, "v", per_weight=True)

    def transform_error(self, td_error: float) -> float:
        return 1.0  # The direction includes δ.

    def compute_direction(self, td_error: float) -> Any:
        ascent, count = td_error * self.trace, float(self.update_count)
        # Without momentum, m is neither read nor written.
        mean = ascent
        if self.momentum > 0:
            self.mean = mean = self.momentum * self.mean + (1 - self.momentum) * ascent
        self.magnitude = BETA_2 * self.magnitude + (1 - BETA_2) * np.square(ascent)
        first_correction, second_correction = 1 / (1 - self.momentum**count), 1 / (1 - BETA_2**count)
        return first_correction * mean / (np.sqrt(second_correction * self.magnitude) + self.adam_epsilon)

    def compute_step_size(self, td_error: float, trace_l1: float) -> float:
        return self.alpha
