"""Regime memory: a snapshot of the agent's state for each regime, restored when that regime recurs."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from streamx_core.agents.base import Agent
from streamx_core.agents.interventions import MAX_SAVED_BYTES, Interventions
from streamx_core.compiled.struct import Arrays, add_key_prefix, select_by_prefix
from streamx_core.config.run_spec import AgentSpec
from streamx_core.detection.base import RegimeChange
from streamx_core.errors import InputError
from streamx_core.limits import require_memory


class RegimeMemory:
    """`agent` must be packed. With `memory = "none"` there are no snapshots, and only the detector runs, if enabled."""

    def __init__(self, agent: Agent, interventions: Interventions, spec: AgentSpec) -> None:
        self._agent, self._interventions, self._spec = agent, interventions, spec
        self._detector = interventions.extensions.detector
        self._snapshots: dict[int, Arrays] = {}
        """By regime number, least recently saved first."""
        self._believed_regime = 0
        if spec.memory != "none":
            self._save_snapshot()
            _validate_capacity(self._snapshots[0], spec.memory_capacity)
        self._record_belief()

    @property
    def believed_regime(self) -> int:
        """The run's own index of the regime under the oracle. The detector numbers regimes in order of discovery."""
        return self._believed_regime

    @property
    def regimes(self) -> list[int]:
        return sorted(self._snapshots or (self._detector.get_regimes() if self._detector else ()))

    def set_true_regime(self, regime: int, is_initial: bool = False) -> None:
        """Switch to `regime` if the memory is the oracle. `is_initial` means that no step has run yet."""
        if self._spec.memory == "oracle" and regime != self._believed_regime:
            self._save_snapshot()
            if is_initial:
                self._snapshots.clear()
            self._enter_regime(regime)
            for oldest in list(self._snapshots)[: -self._spec.memory_capacity]:
                del self._snapshots[oldest]

    def update_belief(self) -> RegimeChange | None:
        """Update the detector and act on the change that it returns, if any. Call it on `StepStatus.DETECTOR_DUE`."""
        if self._detector is None:
            return None
        was_below_threshold, change = self._detector.is_below_threshold(), self._detector.update_belief()
        if self._spec.memory == "none" and change:
            self._believed_regime = change.regime
            self._record_belief()
        if self._spec.memory != "detected":
            return change
        # A regime keeps its last snapshot from below the threshold, which has no steps from the next regime.
        if was_below_threshold:
            self._save_snapshot()
        if change:
            if change.is_reversal:
                del self._snapshots[change.regime]
            self._enter_regime(change.regime)
        self._snapshots = {regime: self._snapshots[regime] for regime in reversed(self._detector.get_regimes())}
        return change

    def refresh_snapshot(self) -> None:
        """Save a state that the user has changed as the believed regime's, unless a regime change is suspected."""
        if self._snapshots and (self._detector is None or self._detector.is_below_threshold()):
            self._save_snapshot()

    def get_state(self) -> Arrays:
        arrays = add_key_prefix(self._detector.get_state(), "detector") if self._detector else {}
        for regime, snapshot in self._snapshots.items():
            arrays |= add_key_prefix(snapshot, f"snapshots.{regime}")
        return arrays | {"belief": np.array([self._believed_regime, *self._snapshots])}

    def load_state(self, arrays: Mapping[str, Any]) -> None:
        self._believed_regime, *regimes = arrays["belief"].tolist()
        self._snapshots = {regime: select_by_prefix(arrays, f"snapshots.{regime}") for regime in regimes}
        if self._detector:
            self._detector.load_state(select_by_prefix(arrays, "detector"))
        self._record_belief()

    def _enter_regime(self, regime: int) -> None:
        """Load the snapshot of `regime`. A regime without one starts from the current state."""
        self._believed_regime = regime
        if regime in self._snapshots:
            parts = self._spec.memory_parts
            # A trace of one network's gradients is invalid for other weights.
            self._interventions.reset_parts([f"{part}_trace" for part in parts])
            self._interventions.load_parts(self._snapshots[regime], parts)
        self._save_snapshot()
        self._record_belief()

    def _save_snapshot(self) -> None:
        self._snapshots.pop(self._believed_regime, None)
        self._snapshots[self._believed_regime] = self._interventions.copy_parts(self._spec.memory_parts)

    def _record_belief(self) -> None:
        if not self._spec.get_unsupported_reason("believed_regime"):
            self._agent.signals.believed_regime = self._believed_regime


def _validate_capacity(snapshot: Arrays, capacity: int) -> None:
    state_bytes = sum(array.nbytes for array in snapshot.values())
    max_capacity = MAX_SAVED_BYTES // max(state_bytes, 1)
    if capacity > max_capacity:
        raise InputError(
            f"memory_capacity: {capacity} states of this agent exceed the limit of {MAX_SAVED_BYTES // 2**30} GiB; "
            f"expected at most {max_capacity}"
        )
    require_memory(capacity * state_bytes, f"memory_capacity: keeping {capacity} states of this agent")
