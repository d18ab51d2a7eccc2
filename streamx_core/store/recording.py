"""A run and the directory that it is recorded in."""

import shutil
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from types import TracebackType
from typing import Self

from streamx_core.config.commands import Command, Pause
from streamx_core.config.events import CommandResult, InexactContinuation
from streamx_core.config.run_spec import RunSpec
from streamx_core.errors import InputError, NotRestorable
from streamx_core.limits import describe_low_disk_space
from streamx_core.protocol.block import Block
from streamx_core.runtime.run import Run
from streamx_core.store.checkpoints import Checkpoint, RecordPosition, list_checkpoint_steps, save_checkpoint
from streamx_core.store.continuation import StateRestorer
from streamx_core.store.errors import RunUnreadable
from streamx_core.store.files import find_line_end, replace_atomically, sync_path
from streamx_core.store.folder import RunFolder, append_lines, encode_json_lines, write_document
from streamx_core.store.recorder import BackgroundWriter, Recorder
from streamx_core.store.replay import apply_entry, count_recorded_steps
from streamx_core.store.schemas import (
    MAX_PENDING_SHOWN,
    Continuation,
    LogEntry,
    LoggedCommand,
    Outlook,
    RunManifest,
    RunProgress,
    get_first_inexact,
)
from streamx_core.store.series_file import copy_series


class Recording:
    """The only writer of a run directory, from `create`, `resume` or a fork.

    Leaving its `with` block flushes the record, closes the run and releases the lock.
    """

    run: Run
    _recorder: Recorder

    def __init__(self, directory: RunFolder, timeout: float) -> None:
        self.directory = directory
        self._background = BackgroundWriter()
        self._cleanup = ExitStack()
        self._cleanup.callback(directory.acquire_lock(timeout).release)
        self._cleanup.callback(self._background.cancel)
        self._command_count = self._event_bytes = self._synced_event_bytes = 0
        self._is_replaying = True
        self.inexact: InexactContinuation | None = None
        """The first inexact continuation in the run's history."""
        self._outlook_version: tuple[int, int] | None = None
        self._flushed_position: RecordPosition | None = None
        self._last_step_time = time.time()
        self.paused_for: str | None = None
        self._checkpoint_start_time = self.last_checkpoint_duration = 0.0
        """The time that the background thread took to write the last checkpoint."""

    @classmethod
    def create(cls, directory: RunFolder, spec: RunSpec, plugins: Sequence[str] = ()) -> Self:
        """Start a run in a new or empty `directory`, without compiling. An invalid `spec` leaves no files."""
        directory.require_unused()
        run = Run(spec)
        manifest = RunManifest.from_spec(run.spec, run.environment, plugins)

        def copy_data() -> RecordPosition:
            if run.spec.series:
                copy_series(run.spec.series, directory.data_file)
            return RecordPosition()

        return cls.from_run(directory, run, manifest, write_history=copy_data)

    @classmethod
    def from_run(
        cls,
        directory: RunFolder,
        run: Run,
        manifest: RunManifest,
        log: Sequence[LogEntry] = (),
        write_history: Callable[[], RecordPosition] = RecordPosition,
        confirm: Callable[[], None] | None = None,
        parent: RunFolder | None = None,
    ) -> Self:
        """Start recording `run` in a new or empty `directory`. Any exception, also from `confirm`, leaves no files.

        `write_history` writes the record that precedes the run's current step, and returns its end. `log` has the
        entries that are already applied, and `parent` the stored events.
        """
        with ExitStack() as on_error:
            on_error.callback(run.close)
            file_cleanup = on_error.enter_context(ExitStack())
            existed = directory.path.exists()
            directory.path.mkdir(parents=True, exist_ok=True)
            self = cls(directory, timeout=0)
            on_error.push(self._cleanup)
            directory.require_unused()
            directory.remove_unstarted(keep_directory=True, keep_lock=True)
            file_cleanup.callback(directory.remove_unstarted, keep_directory=existed)
            # Written first: it marks the other files as safe to delete if this process is killed.
            write_document(directory.pending_manifest_file, manifest, durable=True)
            directory.manifest = manifest
            directory.make_subdirectories()
            self.start_replay(write_history())
            self._attach_run(run, log, parent or directory)
            if confirm:
                confirm()
            # Renamed last: run.json is what identifies the directory as a run.
            directory.pending_manifest_file.rename(directory.manifest_file)
            sync_path(directory.path)
            on_error.pop_all()
        return self

    @classmethod
    def resume(cls, directory: RunFolder, on_compile: Callable[[], None] | None = None, timeout: float = 1.0) -> Self:
        """Resume the run in `directory`, even after a crash, by recomputing the steps after its last checkpoint.

        `timeout` is the number of seconds to wait for the writer lock.
        """
        directory.require_replayable()  # Before locking, which would leave a file in a non-run directory.
        self = cls(directory, timeout)
        with ExitStack() as on_error:
            on_error.push(self._cleanup)
            directory.require_not_failed()
            directory.make_subdirectories()
            directory.remove_temporary_files()
            log = directory.read_log()
            step = max(
                count_recorded_steps(directory), *list_checkpoint_steps(directory), *(entry.step for entry in log), 0
            )
            report_compilation = partial(self._report_compilation, on_compile)
            restored = StateRestorer(directory, step, log, self, report_compilation, for_fork=False).restore_state()
            self._background.wait()
            self._recorder.telemetry.drop_parts_from(step)
            directory.store_migrated_manifest()
            for entry in restored.new_entries:
                apply_entry(restored.run, entry)
            self._attach_run(restored.run, [*log, *restored.new_entries], directory)
            on_error.pop_all()
        return self

    @property
    def position(self) -> RecordPosition:
        return self._recorder.get_position(self._command_count)

    def compile(self, on_compile: Callable[[], None] | None = None) -> None:
        self.run.compile(partial(self._report_compilation, on_compile))
        self.publish()

    def start_replay(self, position: RecordPosition) -> None:
        self._recorder = Recorder(self.directory, position, self._background)

    def write(self, block: Block) -> None:
        """Record what `run.advance` returned. Readers see it after `publish`."""
        if block.steps:
            if self._is_replaying and (disk_warning := describe_low_disk_space(self.directory.path)):
                raise InputError(f"{disk_warning}. Nothing is lost: free some space, and resume the run")
            self._last_step_time = time.time()
        self._recorder.write(block)

    def apply(self, command: Command) -> CommandResult:
        """Apply `command` to the run and log it. The log entry is synced to disk before this returns."""
        entry = LoggedCommand(step=self.run.step, command=command)
        result = self.run.apply(command)
        append_lines(self.directory.commands_file, encode_json_lines([entry]), durable=True)
        self._command_count += 1
        if self.run.status != "paused":
            self.paused_for = None
        self.write(self.run.advance(0))
        return result

    def pause_with_reason(self, reason: str) -> None:
        """Pause the run automatically, and publish `reason` as `paused_for`."""
        self.apply(Pause())
        self.paused_for = reason
        self.publish()

    def publish(self, speed: float = 0.0) -> None:
        """Make everything written so far visible to readers. `speed` is in steps per second."""
        run = self.run
        if run.status in ("finished", "failed"):
            self.flush()
        self._recorder.publish_partial_row()
        self._append_events()
        if self._outlook_version != (self._command_count, run.event_count):
            self._outlook_version = (self._command_count, run.event_count)
            outlook = Outlook(
                regimes=run.regimes, pending=run.get_next_commands(MAX_PENDING_SHOWN), learner=run.learner
            )
            write_document(self.directory.outlook_file, outlook)
        progress = RunProgress(
            status=run.status,
            step=run.step,
            steps=run.controls.budget,
            regime=run.regime,
            pace=run.controls.pace,
            speed=speed if run.status == "running" else 0.0,
            compiling=False,
            error=run.error,
            paused_for=self.paused_for,
            exact_until=self.inexact and self.inexact.exact_until,
            time=self._last_step_time,
            commands=self._command_count,
            event_bytes=self._event_bytes,
            samples=self._recorder.sample_count,
            sample_sizes=self._recorder.samples.sizes,
            picture=None if run.status == "failed" else run.render_picture(),
        )
        write_document(self.directory.progress_file, progress)

    def save_checkpoint(self, *, milestone: bool = False) -> int:
        """Schedule a checkpoint and return its size in bytes, or return 0 if the state is not restorable."""
        if self.run.status == "failed":
            return 0
        self._append_events()
        try:
            snapshot = self.run.take_checkpoint()
        except NotRestorable:
            return 0
        self._background.submit(self._start_checkpoint_timer)
        self._recorder.sync()
        if self._synced_event_bytes != self._event_bytes:
            self._synced_event_bytes = self._event_bytes
            self._background.submit(partial(sync_path, self.directory.events_file))
        self._background.submit(
            partial(save_checkpoint, self.directory, Checkpoint(self.position, snapshot), milestone)
        )
        self._background.submit(self._stop_checkpoint_timer)
        return len(snapshot.record) + sum(array.nbytes for array in snapshot.arrays.values())

    def flush(self) -> None:
        """Write all steps so far to Parquet, save a checkpoint, and wait for both."""
        if self._flushed_position != self.position:
            self._flushed_position = self.position
            self._recorder.flush_parquet()
            self.save_checkpoint()
        self._background.wait()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, error: object, traceback: TracebackType | None) -> None:
        with self._cleanup:
            # An InputError leaves the run unchanged. After any other error the run may be ahead of its record, so the
            # directory is left for crash recovery.
            if error_type in (None, InputError):
                self.flush()
                self.publish()
                self._recorder.telemetry.drop_tail(self.position.step)
            elif isinstance(error, OSError):
                reason = error.strerror or error
                raise OSError(
                    f"{self.directory.path} could not be written: {reason}. Fix the cause, and resume the run"
                ) from None

    def _start_checkpoint_timer(self) -> None:
        self._checkpoint_start_time = time.monotonic()

    def _stop_checkpoint_timer(self) -> None:
        self.last_checkpoint_duration = time.monotonic() - self._checkpoint_start_time

    def _attach_run(self, run: Run, log: Sequence[LogEntry], event_source: RunFolder) -> None:
        """Adopt `run`, and rewrite both logs without truncated lines. `event_source` has the stored events."""
        self.run, self._command_count, self._is_replaying = run, len(log), False
        self._cleanup.callback(run.close)
        self.inexact = get_first_inexact(log)
        with replace_atomically(self.directory.commands_file) as temporary_path:
            temporary_path.write_bytes(encode_json_lines(log))
        with replace_atomically(self.directory.events_file) as temporary_path:
            _, self._event_bytes = find_line_end(event_source.events_file, run.stored_event_count)
            if self._event_bytes:
                shutil.copyfile(event_source.events_file, temporary_path)
            with temporary_path.open("ab") as file:
                file.truncate(self._event_bytes)
                self._event_bytes += file.write(encode_json_lines(run.unstored_events))
        run.release_events(run.event_count, self.directory.read_first_events)
        self.write(run.advance(0))
        self.publish()
        if any(isinstance(entry, Continuation) and entry.inexact and entry.step == run.step for entry in log):
            # No replay reproduces this state, so its checkpoint must never be pruned.
            self.save_checkpoint(milestone=True)
            self._background.wait()

    def _append_events(self) -> None:
        if lines := encode_json_lines(self.run.unstored_events):
            append_lines(self.directory.events_file, lines)
            self._event_bytes += len(lines)
            self.run.release_events(self.run.event_count, self.directory.read_first_events)

    def _report_compilation(self, on_compile: Callable[[], None] | None) -> None:
        if on_compile:
            on_compile()
        try:
            progress = self.directory.progress()
        except RunUnreadable:
            return
        write_document(self.directory.progress_file, progress.model_copy(update={"compiling": True}))
