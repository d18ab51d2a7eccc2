"""The compiled, per-step part of the detector: it scores each transition and accumulates the evidence of a change."""

import math
from typing import Any

import numpy as np

from streamx_core.compiled.pointers import get_matrix_view
from streamx_core.compiled.struct import Doubles, Struct
from streamx_core.detection.cusum import MAX_MODELS, ModelScores, NoveltyCusum, RecurrenceCusum, SegmentStatistics
from streamx_core.detection.partition_tree import PartitionTree
from streamx_core.detection.transition import TransitionVector, add_scaled
from streamx_core.learning.task_spec import TaskSpec

# The values of `decision`, other than the model index of a known regime.
NO_CHANGE, NEW_REGIME = -1, -2

# While the evidence is below this, the steps so far are attributed to the believed regime.
_SUSPICION_THRESHOLD = 0.1
# A candidate with no evidence is scored only this often, unless the believed model is new or its surprise is clipped.
_CANDIDATE_INTERVAL = 16


class ChangeMonitor(Struct):
    """`ChangeDetector` owns the models and pending moments, whose number varies, and sets their addresses here.

    Model index 0 is the believed regime's.
    """

    derived_fields = (
        *("scores", "decision", "pending_address", "whitener_addresses", "model_count"),
        *("is_warmed_up", "is_mature", "interval", "max_interval"),
    )

    def __init__(self, task: TaskSpec) -> None:
        self.transition, self.tree = TransitionVector(task), PartitionTree()
        self.scores = ModelScores(len(self.transition.values), self.transition.input_count)
        target_count = self.scores.losses.shape[1]
        self.novelty = NoveltyCusum(target_count)
        self.recurrence = RecurrenceCusum(target_count)
        self.segment = SegmentStatistics(target_count)
        self.whitener_addresses = np.zeros(MAX_MODELS, np.int64)
        self.model_count = self.pending_address = 0
        self.pending_conflict = np.zeros(target_count)
        self.is_warmed_up = False
        """Whether the believed model has enough data for its errors to count as evidence."""
        self.is_mature = False
        """Whether it has enough data to be as accurate as the other models."""
        self.is_episode_start, self.is_below_threshold = False, True
        self.interval = self.max_interval = self.steps_since_update = 0
        self.decision = NO_CHANGE

    def begin_episode(self, observation: Doubles) -> None:
        self.transition.set_observation(observation)
        self.is_episode_start = True

    def process_step(self, action: Doubles, reward: float, observation: Doubles, signals: Any) -> bool:
        """Score the step that led to `observation`. Return whether `ChangeDetector.update` must run before the next."""
        self.transition.set_transition(action, reward, observation)
        values, scores, size = self.transition.values, self.scores, len(self.transition.values)
        cell, evidence, decision = self.tree.find_cell(values), 0.0, NO_CHANGE
        self._accumulate_moments(cell)
        scores_all_models = not self.is_mature or self.steps_since_update % _CANDIDATE_INTERVAL == 0
        for model_index in range(self.model_count):
            if model_index and not (scores_all_models or self.recurrence.log_ratio[model_index] > 0):
                continue
            whitener = get_matrix_view(self.whitener_addresses[model_index], cell, size + 1, size)
            scores.score_transition(model_index, values, whitener)
            if model_index:
                self.segment.add_step(scores, model_index)
                model_evidence = self.recurrence.add_step(scores, model_index, self.is_mature)
            else:
                scores_all_models |= scores.is_surprise_clipped()
                model_evidence = self.novelty.add_step(scores, self.is_episode_start) if self.is_warmed_up else 0.0
            if model_evidence > evidence:
                evidence, decision = model_evidence, model_index if model_index else NEW_REGIME
        for j in range(len(self.pending_conflict)):
            self.pending_conflict[j] += scores.conflicts[0, j] if self.model_count else 0.0
        signals.surprise = scores.get_mean_surprise() if self.model_count else math.nan
        signals.change_evidence = min(evidence, 1.0)
        self.decision = decision if evidence >= 1 else NO_CHANGE
        self.is_episode_start = False
        self.steps_since_update += 1
        self.is_below_threshold = evidence < _SUSPICION_THRESHOLD and not self.novelty.is_rising()
        interval = self.interval if self.is_below_threshold else self.max_interval
        return evidence >= 1 or self.steps_since_update >= interval

    def _accumulate_moments(self, cell: int) -> None:
        values = self.transition.values
        size = len(values)
        moments = get_matrix_view(self.pending_address, cell, size, size)
        for i in range(size):
            add_scaled(values[i], values, moments[i], i)
