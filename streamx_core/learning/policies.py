"""Policies: distributions over actions, parameterized by an actor's outputs. A discrete action is an array of one."""

import math
from typing import Self

import numpy as np

from streamx_core.compiled.random import Random
from streamx_core.compiled.struct import Constant, Doubles, Floats, Struct
from streamx_core.learning.targets import argmax

_STANDARD_NORMAL_ENTROPY = 0.5 * math.log(2 * math.pi * math.e)
_MIN_LOG_VARIANCE, _MAX_LOG_VARIANCE = -20.0, 2.0
_MAX_SQUASHED_ACTION = 1 - 1e-7


class SoftmaxPolicy(Struct):
    """A categorical distribution. The actor's outputs are the logits."""

    parameter_count: Constant

    def __init__(self, action_count: int) -> None:
        self.parameter_count = action_count
        self.probability = np.zeros(action_count)
        self.log_probability = np.zeros(action_count)
        self.entropy = 0.0

    def set_parameters(self, logits: Floats) -> None:
        action_count, max_logit, total, entropy = len(self.probability), logits[0], 0.0, 0.0
        for i in range(action_count):
            max_logit = max(max_logit, logits[i])
        for i in range(action_count):
            self.probability[i] = math.exp(np.float64(logits[i]) - max_logit)
            total += self.probability[i]
        log_total = max_logit + math.log(total)
        for i in range(action_count):
            self.probability[i] /= total
            self.log_probability[i] = logits[i] - log_total
            entropy -= self.probability[i] * self.log_probability[i]
        self.entropy = entropy

    def sample_action(self, random: Random, action: Doubles) -> None:
        # Counting instead of searching avoids an unpredictable branch.
        remaining, choice = random.uniform(0.0, 1.0), 0
        for i in range(len(self.probability) - 1):
            remaining -= self.probability[i]
            choice += remaining >= 0
        action[0] = choice

    def compute_gradient(self, action: Doubles, entropy_weight: float, gradient: Floats) -> None:
        """Write to `gradient` that of log π(`action`) + `entropy_weight`·entropy with respect to the logits."""
        for i in range(len(self.probability)):
            log_probability_gradient = (i == action[0]) - self.probability[i]
            entropy_gradient = -self.probability[i] * (self.log_probability[i] + self.entropy)
            gradient[i] = log_probability_gradient + entropy_weight * entropy_gradient

    def compute_kl(self, other: Self) -> float:
        """Return KL(self ‖ other), as a sum of non-negative terms, so that a small value is not lost to rounding."""
        total = 0.0
        for i in range(len(self.probability)):
            log_ratio = other.log_probability[i] - self.log_probability[i]
            probability_change = (
                self.probability[i] * math.expm1(log_ratio)
                if log_ratio < 1
                else other.probability[i] - self.probability[i]
            )
            total += probability_change - self.probability[i] * log_ratio
        return total


class GaussianPolicy(Struct):
    """A diagonal Gaussian. The actor's outputs are the means, then heads whose softplus are the standard deviations.

    An action is center + scale·sample, with `scaling` = (center, scale). The entropy is that of the sample.
    """

    parameter_count: Constant

    def __init__(self, size: int, scaling: tuple[Doubles, Doubles] | None = None) -> None:
        self.parameter_count = 2 * size
        self.center, self.scale = scaling or (np.zeros(size), np.ones(size))
        self.mean = np.zeros(size)
        self.std = np.zeros(size)
        self.std_derivative = np.zeros(size)
        self.entropy = 0.0

    def compute_std(self, head: float) -> tuple[float, float]:
        """Return σ = softplus(`head`), and its derivative."""
        exp_negative_abs = math.exp(-abs(head))
        return max(head, 0.0) + math.log1p(exp_negative_abs), (1.0 if head >= 0 else exp_negative_abs) / (
            1.0 + exp_negative_abs
        )

    def set_parameters(self, outputs: Floats) -> None:
        size, entropy = len(self.mean), 0.0
        for i in range(size):
            self.mean[i] = outputs[i]
            self.std[i], self.std_derivative[i] = self.compute_std(np.float64(outputs[size + i]))
            entropy += _STANDARD_NORMAL_ENTROPY + math.log(self.std[i])
        self.entropy = entropy

    def sample_action(self, random: Random, action: Doubles) -> None:
        for i in range(len(self.mean)):
            action[i] = self.center[i] + self.scale[i] * np.float32(self.mean[i] + self.std[i] * random.normal())

    def compute_gradient(self, action: Doubles, entropy_weight: float, gradient: Floats) -> None:
        """Write to `gradient` that of log π(`action`) + `entropy_weight`·entropy with respect to the outputs."""
        size = len(self.mean)
        for i in range(size):
            inverse_std = 1.0 / self.std[i]
            noise = ((action[i] - self.center[i]) / self.scale[i] - self.mean[i]) * inverse_std
            gradient[i] = noise * inverse_std
            gradient[size + i] = (noise * noise - 1.0 + entropy_weight) * inverse_std * self.std_derivative[i]

    def compute_kl(self, other: Self) -> float:
        """Return KL(self ‖ other)."""
        total = 0.0
        for i in range(len(self.mean)):
            std_change = self.std[i] / other.std[i] - 1.0
            mean_change = (self.mean[i] - other.mean[i]) / other.std[i]
            total += 0.5 * (mean_change * mean_change + std_change * std_change) + (std_change - math.log1p(std_change))
        return total


class LogVariancePolicy(GaussianPolicy):
    """A diagonal Gaussian whose heads are clamped log variances, as in AVG."""

    def compute_std(self, head: float) -> tuple[float, float]:
        clamped = min(max(head, _MIN_LOG_VARIANCE), _MAX_LOG_VARIANCE)
        std = math.exp(clamped / 2)
        return std, std / 2 if clamped == head else 0.0


class SquashedSample(Struct):
    """a = tanh(μ + σ·noise): an action that is differentiable with respect to the actor's outputs."""

    def __init__(self, size: int) -> None:
        self.noise, self.action = np.zeros((2, size))
        self.log_probability = 0.0

    def draw(self, policy: GaussianPolicy, random: Random) -> None:
        for i in range(len(self.noise)):
            self.noise[i] = random.normal()
        self._compute_action(policy)

    def infer_noise(self, policy: GaussianPolicy) -> None:
        """Set `noise` and `log_probability` to those with which `policy` would have produced `action`."""
        for i in range(len(self.noise)):
            clipped = min(max(self.action[i], -_MAX_SQUASHED_ACTION), _MAX_SQUASHED_ACTION)
            self.noise[i] = (math.atanh(clipped) - policy.mean[i]) / policy.std[i]
        self._compute_action(policy)

    def compute_gradient(
        self, policy: GaussianPolicy, action_gradient: Floats, entropy_weight: float, gradient: Floats
    ) -> None:
        """Write to `gradient` that of q(a) − `entropy_weight`·log π(a) with respect to the actor's outputs.

        `action_gradient` is ∂q/∂a.
        """
        size = len(self.noise)
        for i in range(size):
            action = self.action[i]
            gradient[i] = mean_gradient = action_gradient[i] * (1 - action * action) - 2 * entropy_weight * action
            gradient[size + i] = (
                mean_gradient * self.noise[i] + entropy_weight / policy.std[i]
            ) * policy.std_derivative[i]

    def _compute_action(self, policy: GaussianPolicy) -> None:
        """Set `action` and `log_probability` from `noise`."""
        # Each normal's log density is ½ − its entropy − ½·noise².
        total = 0.5 * len(self.noise) - policy.entropy
        for i in range(len(self.noise)):
            pre_tanh = policy.mean[i] + policy.std[i] * self.noise[i]
            self.action[i] = math.tanh(pre_tanh)
            log_tanh_derivative = 2 * (math.log(2) - abs(pre_tanh) - math.log1p(math.exp(-2 * abs(pre_tanh))))
            total -= 0.5 * self.noise[i] * self.noise[i] + log_tanh_derivative
        self.log_probability = total


class EpsilonGreedy(Struct):
    """ε decays linearly, from 1 at step 0 to `final_epsilon` at step `decay_steps`."""

    def __init__(self) -> None:
        self.final_epsilon, self.decay_steps = 0.0, 0

    def get_epsilon(self, step: int) -> float:
        return (
            self.final_epsilon if step >= self.decay_steps else 1 - (1 - self.final_epsilon) * step / self.decay_steps
        )

    def choose_action(self, values: Floats, step: int, random: Random) -> int:
        if random.uniform(0.0, 1.0) < self.get_epsilon(step):
            return int(random.uniform(0.0, len(values)))
        return argmax(values)
