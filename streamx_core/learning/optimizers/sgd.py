"""Stochastic gradient descent with a constant step size."""

from streamx_core.definitions.declarations import Hyperparameter
from streamx_core.learning.optimizers.base import Optimizer, register_optimizer


@register_optimizer("sgd")
class SGDOptimizer(Optimizer):
    """w ← w + α·δ·z, for the TD error δ and the trace z."""

    title = "SGD"
    expected_xi = "mostly well below 1. SGD has no bound on it."

    alpha: float = Hyperparameter(1e-4, "α, the step size.", minimum=0, maximum=1e6)

    def compute_step_size(self, td_error: float, trace_l1: float) -> float:
        return self.alpha
