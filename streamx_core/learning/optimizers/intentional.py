"""Intentional updates (arXiv:2604.19033)."""

import math
from typing import Any

import numpy as np

from streamx_core.compiled.struct import Floats
from streamx_core.definitions.declarations import Hyperparameter, State
from streamx_core.learning.optimizers.base import Optimizer, register_optimizer

BETA, ERROR_BETA, CLIP_FACTOR, EPSILON = 0.999, 0.9998, 20.0, 1e-8


@register_optimizer("intentional")
class IntentionalOptimizer(Optimizer):
    """Chooses the step size so that an update changes the network's output by an intended amount, η·δ̃.

        v ← 0.999·v + 0.001·g²          d = √(v/(1 − 0.999ᵗ)) + 1e-8
        s ← q·s + (1 − q)·Σ g²/d        α = η/max(√(s/(1 − qᵗ)·Σ z²/d), 1e-8)
        w ← w + α·δ̃·z/d

    g is the gradient, z the trace and q = γλ. δ̃ is δ clipped to 20 times its running root mean square, and for an
    actor, divided by its running mean magnitude.
    """

    expected_xi = "mostly below η, which is the fraction of δ that an update is meant to remove."

    eta: float = Hyperparameter(
        {"actor": 0.05, "critic": 0.5},
        "η, the intended change of the output per unit of error.",
        minimum=0,
        maximum=1e6,
    )
    second_moment: Floats = State(0.0, "v", per_weight=True)
    scaled_gradient: Floats = State(0.0, "g/d", per_weight=True)
    gradient_norm: float = State(0.0, "s")
    error_square: float = State(0.0, "The running mean of δ².")
    error_magnitude: float = State(0.0, "The running mean of the clipped |δ|.")

    def transform_error(self, td_error: float) -> float:
        correction = 1 - ERROR_BETA ** float(self.update_count)
        self.error_square += (1 - ERROR_BETA) * (td_error**2 - self.error_square)
        limit = CLIP_FACTOR * math.sqrt(self.error_square / correction)
        error = min(max(td_error, -limit), limit)
        if not self.is_actor:
            return error
        self.error_magnitude += (1 - ERROR_BETA) * (abs(error) - self.error_magnitude)
        return error / max(self.error_magnitude / correction, 1e-12)

    def compute_direction(self, td_error: float) -> Any:
        self.second_moment = BETA * self.second_moment + (1 - BETA) * np.square(self.gradient)
        correction = 1 / (1 - BETA ** float(self.update_count))
        inverse = 1 / (np.sqrt(correction * self.second_moment) + EPSILON)
        self.scaled_gradient = inverse * self.gradient
        return inverse * self.trace

    def compute_step_size(self, td_error: float, trace_l1: float) -> float:
        # At q = 1, s is the plain mean that its limit would be.
        decay = min(self.trace_decay, 1 - 1e-9)
        self.gradient_norm += (1 - decay) * (self.compute_dot(self.scaled_gradient, self.gradient) - self.gradient_norm)
        mean_norm = self.gradient_norm / (1 - decay ** float(self.update_count))
        return self.eta / max(math.sqrt(mean_norm * self.compute_dot(self.direction, self.trace)), EPSILON)
