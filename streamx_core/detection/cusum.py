"""Scores of a transition under each regime's model, and the CUSUM statistics that turn them into detections.

A model has large errors both when the regime has changed and when a learning agent reaches new states. To separate
the two, errors are discounted by d², the squared Mahalanobis distance of the inputs per dimension, floored at 1.
Model index 0 is the believed regime's. The others are candidates for a recurrence.
"""

import math

import numpy as np

from streamx_core.compiled.lowering import jitable
from streamx_core.compiled.struct import Constant, Doubles, Struct
from streamx_core.config.agent_config import MAX_MEMORY_CAPACITY
from streamx_core.detection.transition import add_scaled

# One extra, since a new regime evicts no model until it can no longer be merged.
MAX_MODELS = MAX_MEMORY_CAPACITY + 1

# Limits the effect of one anomalous step. A model that fits has a mean surprise of 0.5 or less.
_MAX_SURPRISE = 3.0

# An abrupt change has a high conflict for tens of steps. A sustained one exceeds the baseline slightly for hundreds.
_ABRUPT_DRIFT, _ABRUPT_THRESHOLD = 1.5, 60.0
_SUSTAINED_DRIFT, _SUSTAINED_THRESHOLD = 0.35, 600.0
# Inputs are outliers above this log d².
_OUTLIER_LOG_DISTANCE = 2.0
# Above this log d², even an error that the distance would explain counts against the believed model.
_EXTREME_LOG_DISTANCE = 3.0
# An agent can reach outlying states by itself only until its episode ends, so later episodes have a lower threshold.
_OUTLIER_THRESHOLD, _LATER_EPISODE_THRESHOLD = 3_000.0, 150.0

# In nats. The longer-trained of two models is slightly more accurate in every target, regardless of the regime.
_GAIN_DEAD_ZONE = 0.7
_MAX_INCREMENT = 4.0
# A gain in a target that does not surprise the believed model accumulates slowly. This detects the end of noise.
_UNWEIGHTED_RATE, _MAX_UNWEIGHTED_INCREMENT = 0.05, 0.1
_RECURRENCE_DRIFT, _RECURRENCE_THRESHOLD = 0.02, 20.0
# A candidate must fit: its mean surprise over n steps may exceed its baseline conflict by tolerance + noise/√n.
_FIT_TOLERANCE, _FIT_NOISE = 0.35, 1.5

# A known model explains a new regime if its mean excess conflict and loss per target are within these.
_MERGE_CONFLICT_TOLERANCE, _MERGE_LOSS_TOLERANCE = 0.25, 0.3


class ModelScores(Struct):
    """The scores of the latest transition for each model and target, from its whitened prediction error z."""

    input_count: Constant

    def __init__(self, size: int, input_count: int) -> None:
        self.input_count = input_count
        self.whitened = np.zeros(size)
        self.log_distances = np.zeros(MAX_MODELS)
        self.surprises = np.zeros((MAX_MODELS, size - input_count))
        """log(1 + z²/d²)"""
        self.conflicts = np.zeros_like(self.surprises)
        """log(1 + z²/d⁴), which is small unless the model is wrong on familiar inputs."""
        self.baseline_conflicts = np.zeros_like(self.surprises)
        self.losses = np.zeros_like(self.surprises)
        """The negative log-likelihood under a Cauchy distribution."""

    def score_transition(self, model_index: int, values: Doubles, whitener: Doubles) -> None:
        """Score the transition vector `values` with `whitener`, which is that model's for the current cell."""
        whitened, size, input_count = self.whitened, len(values), self.input_count
        whitened.fill(0)
        for i in range(size):
            add_scaled(values[i], whitener[i], whitened, i)
        sum_of_squares = 0.0
        for i in range(1, input_count):
            sum_of_squares += whitened[i] ** 2
        mahalanobis_sq = max(sum_of_squares / (input_count - 1), 1.0)
        self.log_distances[model_index] = log_distance = math.log(mahalanobis_sq)
        for j in range(size - input_count):
            scaled_error_sq = whitened[input_count + j] ** 2 / mahalanobis_sq
            surprise = math.log(1 + scaled_error_sq)
            conflict = surprise if mahalanobis_sq == 1 else math.log(1 + scaled_error_sq / mahalanobis_sq)
            self.losses[model_index, j] = whitener[size, input_count + j] + log_distance / 2 + surprise
            self.surprises[model_index, j] = _clip_above(surprise, _MAX_SURPRISE)
            self.conflicts[model_index, j] = _clip_above(conflict, _MAX_SURPRISE)

    def get_outlier_score(self, model_index: int) -> float:
        """Return a score that is positive if the inputs are outside the distribution that the model was fitted to."""
        return _clip_above(self.log_distances[model_index] - _OUTLIER_LOG_DISTANCE, _OUTLIER_LOG_DISTANCE)

    def get_mean_surprise(self) -> float:
        total, target_count = 0.0, self.surprises.shape[1]
        for j in range(target_count):
            total += self.surprises[0, j]
        return total / target_count

    def is_surprise_clipped(self) -> bool:
        """Return whether any target's surprise under the believed model is at its maximum."""
        is_clipped = False
        for j in range(self.surprises.shape[1]):
            is_clipped |= self.surprises[0, j] >= _MAX_SURPRISE
        return is_clipped


class NoveltyCusum(Struct):
    """Evidence that the believed regime has ended. Each target has its own sums, since a change may affect only one."""

    def __init__(self, target_count: int) -> None:
        self.abrupt, self.sustained = np.zeros((2, target_count))
        self.outlier = 0.0
        self.outlier_in_first_episode = math.inf

    def clear(self) -> None:
        self.abrupt = self.sustained = np.zeros_like(self.abrupt)
        self.outlier = 0.0

    def add_step(self, scores: ModelScores, is_episode_start: bool) -> float:
        """Update the sums, and return the largest as a fraction of its threshold."""
        evidence = self._add_outlier_score(scores.get_outlier_score(0), is_episode_start)
        for j in range(len(self.abrupt)):
            conflict, baseline = scores.conflicts[0, j], scores.baseline_conflicts[0, j]
            self.abrupt[j] = max(self.abrupt[j] + conflict - _ABRUPT_DRIFT, 0.0)
            self.sustained[j] = max(self.sustained[j] + conflict - baseline - _SUSTAINED_DRIFT, 0.0)
            evidence = max(evidence, self.abrupt[j] / _ABRUPT_THRESHOLD, self.sustained[j] / _SUSTAINED_THRESHOLD)
        return evidence

    def is_rising(self) -> bool:
        """Return whether a change may have begun in the last few steps."""
        is_rising = self.outlier > 0
        for j in range(len(self.abrupt)):
            is_rising |= self.abrupt[j] > 0
        return is_rising

    def _add_outlier_score(self, outlier_score: float, is_episode_start: bool) -> float:
        if self.outlier == 0:
            self.outlier_in_first_episode = math.inf
        elif is_episode_start:
            self.outlier_in_first_episode = min(self.outlier_in_first_episode, self.outlier)
        self.outlier = 0.0 if is_episode_start and outlier_score < 0 else max(self.outlier + outlier_score, 0.0)
        in_later_episodes = self.outlier - self.outlier_in_first_episode
        return max(self.outlier / _OUTLIER_THRESHOLD, in_later_episodes / _LATER_EPISODE_THRESHOLD)


class RecurrenceCusum(Struct):
    """Evidence that a known regime has recurred: a weighted log-likelihood ratio of its model to the believed one."""

    def __init__(self, target_count: int) -> None:
        self.log_ratio, self.steps = np.zeros((2, MAX_MODELS))
        self.surprises = np.zeros((MAX_MODELS, target_count))

    def clear(self) -> None:
        self.log_ratio[:] = 0

    def add_step(self, scores: ModelScores, model_index: int, is_mature: bool) -> float:
        """Update the sums of the candidate at `model_index`, and return its ratio as a fraction of the threshold."""
        increment = unweighted_increment = misfit = 0.0
        is_accumulating = self.log_ratio[model_index] > 0
        self.steps[model_index] = steps = self.steps[model_index] * is_accumulating + 1
        for j in range(self.surprises.shape[1]):
            gain = scores.losses[0, j] - scores.losses[model_index, j]
            if abs(gain) > _GAIN_DEAD_ZONE:
                gain -= math.copysign(_GAIN_DEAD_ZONE, gain)
                # Weighted so that the believed model is not replaced merely because it has not seen these states.
                uses_surprise = gain < 0 or scores.log_distances[0] > _EXTREME_LOG_DISTANCE
                weights = scores.surprises if uses_surprise else scores.conflicts
                increment += gain * (weights[0 if gain > 0 else model_index, j] / _MAX_SURPRISE) ** 2
                unweighted_increment += _UNWEIGHTED_RATE * _clip_magnitude(gain, 1.0)
            surprise_sum = self.surprises[model_index, j] * is_accumulating + scores.surprises[model_index, j]
            self.surprises[model_index, j] = surprise_sum
            misfit = max(misfit, surprise_sum / steps - scores.baseline_conflicts[model_index, j])
        increment += is_mature * _clip_magnitude(unweighted_increment, _MAX_UNWEIGHTED_INCREMENT)
        increment = _clip_magnitude(increment, _MAX_INCREMENT)
        self.log_ratio[model_index] = max(self.log_ratio[model_index] + increment - _RECURRENCE_DRIFT, 0.0)
        is_over_threshold = self.log_ratio[model_index] >= _RECURRENCE_THRESHOLD
        if is_over_threshold and misfit > _FIT_TOLERANCE + _FIT_NOISE / math.sqrt(steps):
            self.log_ratio[model_index] = 0.0
        return float(self.log_ratio[model_index] / _RECURRENCE_THRESHOLD)


class SegmentStatistics(Struct):
    """Sums over the steps since the last detection, for deciding whether a new regime duplicates a known one."""

    def __init__(self, target_count: int) -> None:
        self.steps, self.outlier_score, self.gain = np.zeros((3, MAX_MODELS))
        self.excess_conflict = np.zeros((MAX_MODELS, target_count))

    def clear(self) -> None:
        for sums in (self.steps, self.outlier_score, self.gain, self.excess_conflict):
            sums[:] = 0

    def add_step(self, scores: ModelScores, model_index: int) -> None:
        target_count = self.excess_conflict.shape[1]
        self.steps[model_index] += 1
        self.outlier_score[model_index] += scores.get_outlier_score(model_index)
        for j in range(target_count):
            self.gain[model_index] += (
                _clip_magnitude(scores.losses[0, j] - scores.losses[model_index, j], 1.0) / target_count
            )
            self.excess_conflict[model_index, j] += (
                scores.conflicts[model_index, j] - scores.baseline_conflicts[model_index, j]
            )

    def is_explained_by(self, model_index: int) -> bool:
        """Return whether that model would have raised no alarm, and not merely because it predicts large errors."""
        steps = self.steps[model_index]
        is_below_threshold = (
            self.excess_conflict[model_index].max() < _MERGE_CONFLICT_TOLERANCE * steps
            and self.outlier_score[model_index] < -_OUTLIER_LOG_DISTANCE / 2 * steps
        )
        return bool(is_below_threshold and self.gain[model_index] > -_MERGE_LOSS_TOLERANCE * steps)


@jitable
def _clip_above(value: float, limit: float) -> float:
    """Return min(`value`, `limit`). NaN, which an overflow can produce, becomes `limit`."""
    return value if value < limit else limit


@jitable
def _clip_magnitude(value: float, limit: float) -> float:
    return _clip_above(value, limit) if value > -limit else -limit
