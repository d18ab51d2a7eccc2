"""The optimizer of adaptive Q(λ) (arXiv:2605.06764)."""

from typing import Any

import numpy as np

from streamx_core.compiled.struct import Floats
from streamx_core.definitions.declarations import Hyperparameter, State
from streamx_core.learning.optimizers.base import Optimizer, register_optimizer


@register_optimizer("adaptive-q")
class AdaptiveQOptimizer(Optimizer):
    """Divides the trace z by the root of a second moment of the gradient g that decays as fast as z does.

    v ← q·v + (1 − q)·g²,   with q = γλ
    w ← w + α·clip(δ, −1, 1)·z/(√v + ε)
    """

    title = "adaptive Q(λ)"

    alpha: float = Hyperparameter(4.6e-4, "α, the step size.", minimum=0, maximum=1e6)
    epsilon: float = Hyperparameter(0.1, "ε, which adaptive Q(λ) adds to each divisor.", minimum=1e-30, maximum=1e6)
    second_moment: Floats = State(0.0, "v", per_weight=True)

    def transform_error(self, td_error: float) -> float:
        return min(max(td_error, -1.0), 1.0)

    def compute_direction(self, td_error: float) -> Any:
        decay = self.trace_decay
        self.second_moment = decay * self.second_moment + (1 - decay) * np.square(self.gradient)
        return self.trace / (np.sqrt(self.second_moment) + self.epsilon)

    def compute_step_size(self, td_error: float, trace_l1: float) -> float:
        return self.alpha
