"""The built-in detector. Between steps, its Python part fits models, and acts on the monitor's decisions."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from streamx_core.compiled.struct import Arrays, add_key_prefix, require_same_names, select_by_prefix
from streamx_core.config.signals import SIGNALS
from streamx_core.definitions.declarations import Signal, State
from streamx_core.detection.base import Detector, RegimeChange, register_detector
from streamx_core.detection.monitor import NEW_REGIME, NO_CHANGE, ChangeMonitor
from streamx_core.detection.partition_tree import MAX_CELLS
from streamx_core.detection.transition_model import TransitionModel

# Steps between fits: a quarter of those that the model has been fitted to, within these bounds.
_MIN_INTERVAL, _MAX_INTERVAL = 25, 1_000
# Fits are more frequent early in a segment, which may be short, since regime memory saves its snapshot with each.
_SEGMENT_START_INTERVAL = 100
# After this many intervals above the threshold without a detection, the model is fitted anyway, or it would stay stale.
_MAX_SKIPPED_INTERVALS = 4
# A model's surprise counts as evidence once it has been fitted to this many steps.
_WARMUP_STEPS = 1_000
# Until it has this many steps, a new regime can be merged with a known one.
_MERGE_WINDOW_STEPS = 5_000


@register_detector("transition-model")
class TransitionModelDetector(Detector):
    """Learns a model of each regime's transitions and rewards, and detects when they stop fitting the current one."""

    monitor: ChangeMonitor = State(ChangeMonitor)
    surprise: float = Signal(SIGNALS["surprise"].description)
    change_evidence: float = Signal(SIGNALS["change_evidence"].description)

    def on_packed(self) -> None:
        self._models = ChangeDetector(self.monitor, self.capacity)

    def on_episode_start(self) -> None:
        self.monitor.begin_episode(self.observation)

    def detect_change(self) -> bool:
        return self.monitor.process_step(self.action, self.signals.reward, self.observation, self)

    def update_belief(self) -> RegimeChange | None:
        return self._models.update()

    def get_regimes(self) -> list[int]:
        return self._models.regimes

    def is_below_threshold(self) -> bool:
        return bool(self.monitor.is_below_threshold)

    def get_state(self, name: str = "") -> Arrays:
        return self._models.get_state()

    def load_state(self, arrays: Mapping[str, Any], name: str = "") -> None:
        self._models.load_state(dict(arrays))


class ChangeDetector:
    """Keeps a transition model for each of up to `capacity` regimes.

    Pending steps are fitted once the evidence is below the threshold, and discarded on a detection. So those between a
    change and its detection enter no model.
    """

    def __init__(self, monitor: ChangeMonitor, capacity: int) -> None:
        self._monitor, self._capacity = monitor, capacity
        self._vector_size = len(monitor.transition.values)
        self._pending_moments = np.zeros((MAX_CELLS, self._vector_size, self._vector_size))
        self._models = {0: self._make_model()}
        """By regime number, most recently believed first."""
        self._regime_count = 1
        self._is_new_regime, self._segment_steps = False, 0
        self._sync_monitor()

    @property
    def regimes(self) -> list[int]:
        """The regimes that have a model, the believed one first."""
        return list(self._models)

    def update(self) -> RegimeChange | None:
        """Fit the pending steps, or apply and return a change. Call it when `monitor.process_step` returns True."""
        monitor, change = self._monitor, None
        decision = monitor.decision
        if decision == NO_CHANGE and monitor.is_warmed_up:
            decision = next(filter(self._is_duplicate_of, range(1, len(self._models))), NO_CHANGE)
        if decision == NO_CHANGE:
            self._fit_model()
            self._segment_steps += monitor.steps_since_update
        else:
            change = self._add_regime() if decision == NEW_REGIME else self._recall_regime(decision)
            self._is_new_regime, self._segment_steps = change.kind == "new", 0
            monitor.is_below_threshold = True
            for sums in (monitor.novelty, monitor.recurrence, monitor.segment):
                sums.clear()
        can_merge = self._is_new_regime and self._models[self.regimes[0]].steps < _MERGE_WINDOW_STEPS
        self._models = dict(list(self._models.items())[: self._capacity + can_merge])
        self._pending_moments[: monitor.tree.cell_count] = 0
        monitor.steps_since_update, monitor.pending_conflict[:] = 0, 0
        self._sync_monitor()
        return change

    def get_state(self) -> Arrays:
        cell_count = self._monitor.tree.cell_count
        arrays = self._monitor.get_state("monitor") | {
            "regimes": np.array(self.regimes),
            "counts": np.array([self._regime_count, self._is_new_regime, self._segment_steps]),
            "pending": self._pending_moments[:cell_count].copy(),
        }
        for regime, model in self._models.items():
            arrays |= add_key_prefix(model.get_state(cell_count), str(regime))
        return arrays

    def load_state(self, arrays: Arrays) -> None:
        self._monitor.load_state(arrays, "monitor")
        self._models = {regime: self._make_model() for regime in arrays["regimes"].tolist()}
        for regime, model in self._models.items():
            model.load_state(select_by_prefix(arrays, str(regime)))
        self._regime_count, self._is_new_regime, self._segment_steps = arrays["counts"].tolist()
        self._pending_moments[:] = 0
        self._pending_moments[: len(arrays["pending"])] = arrays["pending"]
        require_same_names(self.get_state(), arrays)
        self._sync_monitor()

    def _fit_model(self) -> None:
        tree, transition, model = self._monitor.tree, self._monitor.transition, self._models[self.regimes[0]]
        moments = self._pending_moments[: tree.cell_count]
        model.add_moments(moments, self._monitor.pending_conflict)
        tree.add_visits(moments[:, 0, 0])
        cell = tree.find_cell_to_split(transition.input_count)
        if cell is not None and moments[cell, 0, 0]:
            new_cell = tree.split_cell(cell, *model.choose_split(cell, len(transition.last_observation)))
            for regime_model in self._models.values():
                regime_model.split_cell(cell, new_cell)

    def _add_regime(self) -> RegimeChange:
        self._models = {self._regime_count: self._make_model()} | self._models
        self._regime_count += 1
        return RegimeChange("new", self.regimes[0])

    def _recall_regime(self, model_index: int) -> RegimeChange:
        previous_regime = self.regimes[0]
        regime = self.regimes[model_index]
        is_duplicate = self._is_duplicate_of(model_index)
        self._models = {regime: self._models[regime]} | self._models
        if not is_duplicate:
            return RegimeChange("known", regime)
        del self._models[previous_regime]
        self._regime_count -= 1
        return RegimeChange("merged", regime, is_reversal=model_index == 1)

    def _is_duplicate_of(self, model_index: int) -> bool:
        return (
            self._is_new_regime and not self._monitor.is_mature and self._monitor.segment.is_explained_by(model_index)
        )

    def _make_model(self) -> TransitionModel:
        return TransitionModel(self._vector_size, self._monitor.transition.input_count)

    def _sync_monitor(self) -> None:
        """Give the monitor the models' addresses and baselines, and schedule the next update."""
        monitor, models = self._monitor, list(self._models.values())
        fitted_steps = models[0].steps
        monitor.pending_address = self._pending_moments.ctypes.data
        monitor.scores.baseline_conflicts[: len(models)] = [model.baseline_conflict for model in models]
        monitor.whitener_addresses[: len(models)] = [model.whiteners.ctypes.data for model in models]
        monitor.model_count, monitor.is_warmed_up = len(models) if fitted_steps else 0, fitted_steps >= _WARMUP_STEPS
        monitor.is_mature = fitted_steps >= _MERGE_WINDOW_STEPS
        interval = min(max(fitted_steps // 4, _MIN_INTERVAL), _MAX_INTERVAL)
        monitor.interval = min(interval, max(self._segment_steps // 4, _SEGMENT_START_INTERVAL))
        monitor.max_interval = _MAX_SKIPPED_INTERVALS * interval
