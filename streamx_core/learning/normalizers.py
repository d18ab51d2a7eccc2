"""Running statistics that normalize observations and scale rewards."""

import math
from typing import ClassVar

import numpy as np

from streamx_core.compiled.struct import Doubles, Floats, Struct

EPSILON = 1e-8

# After a reset, the old statistics count as this many samples, and the count then halves every so many steps.
_INITIAL_PRIOR_SAMPLES, _PRIOR_HALF_LIFE = 100.0, 100
_PRIOR_DECAY = 0.5 ** (1 / _PRIOR_HALF_LIFE)
_MIN_PRIOR_SAMPLES = 1e-9


class WelfordMoments(Struct):
    """Welford's running mean and variance of each dimension. The variance is 1 until there are two samples.

    Capping `samples` at `max_samples` turns the same recurrence into an exponentially weighted one.
    """

    derived_fields: ClassVar[tuple[str, ...]] = ("max_samples",)

    def __init__(self, size: int, half_life: float = math.inf) -> None:
        self.samples = 0.0
        self.mean = np.zeros(size)
        self.variance = np.ones(size)
        self.set_half_life(half_life)

    def set_half_life(self, half_life: float) -> None:
        self.max_samples = math.inf if half_life == math.inf else -1 / math.expm1(-math.log(2) / half_life)

    def clear(self) -> None:
        self.samples, self.mean[:], self.variance[:] = 0.0, 0, 1

    def add_sample(self, sample: Doubles) -> None:
        self.samples = samples = min(self.samples + 1, self.max_samples)
        mean_weight = 1.0 / samples
        old_weight, new_weight = ((samples - 2) / (samples - 1), mean_weight) if samples > 1 else (1.0, 0.0)
        for i in range(len(self.mean)):
            deviation = sample[i] - self.mean[i]
            self.mean[i] += mean_weight * deviation
            self.variance[i] = old_weight * self.variance[i] + new_weight * deviation * deviation


class Normalizer(WelfordMoments):
    """Running moments that can be frozen and reset.

    The variance of a few samples can be near zero, and dividing by it would give the learner huge inputs. So `reset`
    keeps the old statistics as a prior, whose mixture weight `prior_share` decays to exactly zero.
    """

    derived_fields = (*WelfordMoments.derived_fields, "frozen")

    def __init__(self, size: int) -> None:
        super().__init__(size)
        self.frozen = False
        self.count = 0
        self.prior_samples = self.prior_share = 0.0
        self.prior_mean, self.prior_variance = np.zeros(size), np.ones(size)

    def update_statistics(self, sample: Doubles) -> None:
        """Add `sample` and decay the prior, unless the statistics are frozen."""
        if self.frozen:
            return
        self.count += 1
        self.add_sample(sample)
        if self.prior_samples > 0:
            self.prior_samples = self.prior_samples * _PRIOR_DECAY if self.prior_samples > _MIN_PRIOR_SAMPLES else 0.0
            self.prior_share = self.prior_samples / (self.prior_samples + self.samples)

    def get_mean(self, i: int) -> float:
        """Return the mean of dimension `i`, including the prior."""
        mean: float = self.mean[i]
        return mean + self.prior_share * (self.prior_mean[i] - mean) if self.prior_share > 0 else mean

    def get_variance(self, i: int) -> float:
        """Return the variance of dimension `i`, including the prior."""
        variance: float = self.variance[i]
        if self.prior_share > 0:
            weight, offset = self.prior_share, self.prior_mean[i] - self.mean[i]
            sample_variance = variance if self.samples > 1 else 0.0
            variance = weight * self.prior_variance[i] + (1 - weight) * (sample_variance + weight * offset * offset)
        return variance

    def get_std(self, i: int) -> float:
        return math.sqrt(self.get_variance(i) + EPSILON)

    def reset(self) -> None:
        dimensions = range(len(self.mean))
        self.prior_mean, self.prior_variance = np.array(
            [[*map(self.get_mean, dimensions)], [*map(self.get_variance, dimensions)]]
        )
        self.prior_samples, self.prior_share = _INITIAL_PRIOR_SAMPLES, 1.0
        self.count = 0
        self.clear()


class ObservationNormalizer(Normalizer):
    """Maps an observation x to (x − μ)/σ if `is_enabled`. The statistics are updated either way."""

    derived_fields = (*Normalizer.derived_fields, "is_enabled")

    def __init__(self, size: int, is_enabled: bool) -> None:
        super().__init__(size)
        self.is_enabled = is_enabled

    def update_and_normalize(self, observation: Doubles, features: Floats) -> float:
        """Add `observation` to the statistics, normalize it into `features`, and return the root mean square."""
        self.update_statistics(observation)
        size, sum_of_squares = len(self.mean), 0.0
        if self.is_enabled:
            for i in range(size):
                features[i] = (observation[i] - self.get_mean(i)) / self.get_std(i)
        else:
            for i in range(size):
                features[i] = observation[i]
        for i in range(size):
            sum_of_squares += features[i] * features[i]
        return math.sqrt(sum_of_squares / size)


class RewardScaler(Normalizer):
    """Tracks the standard deviation of the discounted reward sum u ← γ·u + r, by which rewards are divided.

    u restarts with an episode's last reward if `restarts_on_last_step`, and otherwise after it.
    """

    derived_fields: ClassVar[tuple[str, ...]] = (*Normalizer.derived_fields, "is_enabled", "restarts_on_last_step")

    def __init__(self, is_enabled: bool, restarts_on_last_step: bool) -> None:
        super().__init__(size=1)
        self.is_enabled, self.restarts_on_last_step = is_enabled, restarts_on_last_step
        self.discounted_sum = np.zeros(1)

    def add_reward(self, reward: float, gamma: float, done: bool) -> None:
        discount = 0.0 if done and self.restarts_on_last_step else gamma
        self.discounted_sum[0] = discount * self.discounted_sum[0] + reward
        self.update_statistics(self.discounted_sum)

    def get_divisor(self) -> float:
        return self.get_std(0) if self.is_enabled else 1.0

    def end_episode(self) -> None:
        if not self.restarts_on_last_step:
            self.discounted_sum[0] = 0

    def reset(self) -> None:
        super().reset()
        # Otherwise the old rewards in the sum would enter the new statistics.
        self.discounted_sum[0] = 0


class TdErrorScaler(RewardScaler):
    """A reward scaler that also estimates σ, the standard deviation of the TD error, as AVG does.

        σ² = Var r + Var γ′·mean G²

    `steps` has the moments of (r, γ′), and `squared_returns` those of G², where G is the sum of r between terminations.
    """

    derived_fields = (*RewardScaler.derived_fields, "scratch")

    def __init__(self, is_enabled: bool, restarts_on_last_step: bool) -> None:
        super().__init__(is_enabled, restarts_on_last_step)
        self.steps, self.squared_returns = WelfordMoments(size=2), WelfordMoments(size=1)
        self.scratch = np.zeros(2)
        self.running_return, self.returns_seen = 0.0, 0

    def add_transition(self, reward: float, discount: float, terminated: bool) -> None:
        steps, returns = self.steps, self.squared_returns
        self.running_return += reward
        if not self.frozen:
            steps.max_samples = self.max_samples
            self.scratch[0], self.scratch[1] = reward, discount
            steps.add_sample(self.scratch)
            if terminated:
                # The fraction of steps that terminate converts a window in steps to one in returns.
                returns.max_samples = max(self.max_samples * (self.returns_seen + 1) / (self.count + 1), 2.0)
                self.scratch[0] = self.running_return**2
                self.returns_seen += 1
                returns.add_sample(self.scratch)
        if terminated:
            self.running_return = 0.0

    def compute_error_scale(self) -> float:
        """Return σ, at least 0.01. It is 1 while σ² ≤ 0.01 and no episode has terminated."""
        steps, returns = self.steps, self.squared_returns
        population_factor = (steps.samples - 1) / steps.samples if steps.samples > 1 else 0.0
        variance = max(population_factor * (steps.variance[0] + steps.variance[1] * returns.mean[0]), 1e-4)
        return 1.0 if variance <= 0.01 and returns.samples == 0 else math.sqrt(variance)

    def reset(self) -> None:
        super().reset()
        self.steps.clear()
        self.squared_returns.clear()
        self.running_return, self.returns_seen = 0.0, 0
