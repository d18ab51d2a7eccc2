"""Restores the state from which a run is resumed or forked: exactly if possible, and otherwise marked as inexact."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import takewhile

import numpy as np

from streamx_core.config.events import InexactContinuation
from streamx_core.errors import NotRestorable, RunFailed
from streamx_core.protocol.block import Block
from streamx_core.runtime.run import Run, warn_of_full_replay
from streamx_core.runtime.snapshot import update_checksum
from streamx_core.store.aggregates import ZoomReader
from streamx_core.store.buckets import compute_series_values
from streamx_core.store.checkpoints import RecordPosition
from streamx_core.store.errors import RunUnreadable
from streamx_core.store.files import find_line_end
from streamx_core.store.folder import RunFolder
from streamx_core.store.fork_plan import get_last_forkable_step
from streamx_core.store.replay import Callback, Replay, ReplayListener, count_recorded_steps
from streamx_core.store.samples import Samples
from streamx_core.store.schemas import Continuation, ForkPoint, LogEntry, get_versions
from streamx_core.store.telemetry import Telemetry

# How many recomputed steps must match the record, to detect different arithmetic or an environment's hidden state.
_ARITHMETIC_TRIAL_STEPS, _HIDDEN_STATE_TRIAL_STEPS = 256, 1_000


@dataclass(frozen=True)
class RestoredState:
    run: Run
    checkpoint_step: int
    new_entries: list[LogEntry]
    """Entries that the caller must log, and apply to `run`, before the run continues."""


class PartialRowCollector:
    """With `grain` > 1, collects the values of the incomplete last row during a replay."""

    def __init__(self, directory: RunFolder, start: RecordPosition) -> None:
        self._manifest, self.values = directory.manifest, start.partial_row

    def add_block(self, block: Block) -> None:
        if (grain := self._manifest.spec.grain) > 1:
            values = compute_series_values(block, self._manifest.signals)
            if self.values is not None:
                values = np.concatenate([self.values, values], axis=1)
            self.values = values[:, values.shape[1] - values.shape[1] % grain :]


class StateRestorer:
    """Restores the run in `directory` to its state before `step`. `listener` receives the steps to be rewritten."""

    def __init__(
        self,
        directory: RunFolder,
        step: int,
        log: Sequence[LogEntry],
        listener: ReplayListener,
        on_compile: Callback | None,
        *,
        for_fork: bool,
    ) -> None:
        self._directory, self._step, self._log, self._listener, self._on_compile = (
            directory,
            step,
            log,
            listener,
            on_compile,
        )
        # A non-compiled environment may have state that checkpoints omit, and that affects only later steps.
        self._checks_hidden_state = for_fork and not directory.manifest.environment.compiled

    def restore_state(self) -> RestoredState:
        changes = self._describe_version_changes()
        try:
            restored = self._restore_exactly()
        except NotRestorable as mismatch:
            if self._checks_hidden_state and self._compute_trial_checksum() != self._compute_trial_checksum():
                raise NotRestorable(
                    f"{self._directory.manifest.spec.env} cannot be restored exactly, so it cannot be forked: "
                    f"{mismatch}. Two replays on this machine differ too, "
                    "so the environment is not determined by its seed"
                ) from None
            return self._restore_inexactly(
                changes or "the processor or the code has changed, or the environment ignores its seed"
            )
        if changes:
            restored.new_entries.append(Continuation(step=self._step, versions=get_versions(), inexact=None))
        return restored

    def _describe_version_changes(self) -> str:
        # A fork's manifest has the versions at the fork point. Earlier log entries belong to its parent.
        own_entries = takewhile(lambda entry: not isinstance(entry, ForkPoint), reversed(self._log))
        continuations = (
            entry.versions for entry in own_entries if isinstance(entry, Continuation) and entry.step <= self._step
        )
        old, new = next(continuations, self._directory.manifest.versions), get_versions()
        return ", and ".join(
            f"{name} was {old[name]} and is {new[name]}" for name in old if new.get(name, old[name]) != old[name]
        )

    def _restore_exactly(self) -> RestoredState:
        directory, step = self._directory, self._step
        last_step = count_recorded_steps(directory)
        with suppress(RunUnreadable):
            last_step = get_last_forkable_step(directory.progress())
        # Read after `last_step`, so that it has every command up to there.
        full_log, first_step = directory.read_log(), 0
        # No replay can be exact across an earlier inexact continuation.
        for entry in full_log:
            if isinstance(entry, Continuation) and entry.inexact:
                if entry.step <= step:
                    first_step = entry.step
                else:
                    last_step = min(last_step, entry.inexact.exact_until)
        trial_steps = _HIDDEN_STATE_TRIAL_STEPS if self._checks_hidden_state else _ARITHMETIC_TRIAL_STEPS
        trial_steps += 2 * (directory.manifest.spec.grain - 1)  # Covers one complete row when grain > 1.

        def replay_after_trial(trial_start: int, start: int, seed_reason: object = None) -> RestoredState:
            # The trial writes nothing, so a mismatch leaves the record unchanged.
            with Replay(directory, full_log, trial_start, self._on_compile) as trial:
                trial.advance_to(min(trial.run.step + trial_steps, last_step))
                if self._checks_hidden_state or seed_reason:
                    self._warn_if_from_seed(trial, seed_reason)
                    trial.advance_to(min(step + trial_steps, last_step))
            with Replay(directory, self._log, start, self._on_compile) as replay:
                if not (self._checks_hidden_state or seed_reason):
                    replay.warn_if_from_seed(step)
                self._listener.start_replay(replay.start)
                replay.advance_to(step, self._listener.write)
                return RestoredState(replay.detach_run(), replay.start.step, [])

        trial_start = max(min(step, last_step - trial_steps), first_step)
        try:
            return replay_after_trial(trial_start, trial_start if self._checks_hidden_state else step)
        except NotRestorable as mismatch:
            if directory.manifest.environment.compiled or first_step > 0:
                raise
            return replay_after_trial(-1, -1, mismatch)

    def _warn_if_from_seed(self, trial: Replay, reason: object) -> None:
        if reason:
            warn_of_full_replay(self._step, reason)
        else:
            trial.warn_if_from_seed(self._step)

    def _compute_trial_checksum(self) -> int:
        with Replay(self._directory, self._log, self._step, self._on_compile, exact=False) as trial:
            with suppress(RunFailed):
                trial.run.advance(_HIDDEN_STATE_TRIAL_STEPS)
            return update_checksum(0, trial.run.state_dict())

    def _restore_inexactly(self, cause: str) -> RestoredState:
        """Recompute the state from the nearest checkpoint, and keep the recorded steps and events unchanged."""
        directory, step = self._directory, self._step
        with Replay(directory, self._log, step, self._on_compile, exact=False) as replay:
            replay.warn_if_from_seed(step)
            recorded_end, collector = (
                self._find_recorded_end(replay.start),
                PartialRowCollector(directory, replay.start),
            )
            event_count = self._count_recorded_events(replay.run.stored_event_count, recorded_end.step)
            replay.advance_to(recorded_end.step, collector.add_block)
            replay.run.release_events(event_count, directory.read_first_events)
            self._listener.start_replay(replace(recorded_end, partial_row=collector.values))
            replay.advance_to(step, self._listener.write)
            inexact = InexactContinuation(exact_until=recorded_end.step, checkpoint_step=replay.start.step, cause=cause)
            entry = Continuation(step=step, versions=get_versions(), inexact=inexact)
            return RestoredState(replay.detach_run(), replay.start.step, [entry])

    def _find_recorded_end(self, checkpoint: RecordPosition) -> RecordPosition:
        """Return the position up to which the record is kept: the target step, or less after a power failure."""
        directory, grain = self._directory, self._directory.manifest.spec.grain
        samples, recorded_steps = Samples(directory, {}), count_recorded_steps(directory)
        step, sample_count = min(self._step, recorded_steps), samples.count_stored()
        with suppress(RunUnreadable):
            sample_count = min(sample_count, directory.progress().samples)
        if step > checkpoint.step:
            with suppress(RunUnreadable):
                ZoomReader(Telemetry(directory)).read_buckets((step - 1) // grain * grain, step, grain)
                if step < recorded_steps:
                    sample_steps = samples.read(checkpoint.sample_count, sample_count)["step"]
                    sample_count = checkpoint.sample_count + int(np.searchsorted(sample_steps, step))
                return RecordPosition(step, sample_count=sample_count)
        return checkpoint

    def _count_recorded_events(self, min_count: int, step: int) -> int:
        """Return the number of events at or before `step`, which is known to be at least `min_count`."""
        count, offset = find_line_end(self._directory.events_file, min_count)
        with suppress(RunUnreadable):
            for _ in takewhile(lambda event: event.step <= step, self._directory.iter_events(offset)):
                count += 1
        return count
