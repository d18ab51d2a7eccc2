"""Recomputes any step of a stored run: the nearest checkpoint, then the logged commands at their steps."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import Protocol, Self

from streamx_core.config.plugin_usage import describe_missing_plugins, list_command_usages, list_usages
from streamx_core.errors import InputError, NotRestorable, RunFailed
from streamx_core.protocol.block import Block
from streamx_core.runtime.run import Run, warn_of_full_replay
from streamx_core.store.aggregates import ZoomReader
from streamx_core.store.checkpoints import Checkpoint, RecordPosition, iter_checkpoints, list_checkpoint_steps
from streamx_core.store.errors import RunUnreadable, make_unreadable_error
from streamx_core.store.files import find_line_end
from streamx_core.store.folder import RunFolder
from streamx_core.store.schemas import ForkPoint, LogEntry, LoggedCommand, get_logged_commands
from streamx_core.store.summaries import Summaries
from streamx_core.store.telemetry import Telemetry
from streamx_core.watchdog import interrupt_on_hang

# Blocks start small, so that a mismatch with the record is found early.
_MIN_BLOCK_STEPS, _MAX_BLOCK_STEPS = 1_024, 32_768

Callback = Callable[[], None]


class ReplayListener(Protocol):
    """Receives the position at which a replay starts, and then each of its blocks."""

    def start_replay(self, position: RecordPosition) -> None: ...

    def write(self, block: Block) -> None: ...


def count_recorded_steps(directory: RunFolder) -> int:
    try:
        return directory.progress().step
    except RunUnreadable:
        # A replay must still be compared with the steps that are known to be on the disk.
        return max([Telemetry(directory).count_flushed_steps(), *list_checkpoint_steps(directory)])


def apply_entry(run: Run, entry: LogEntry) -> None:
    """Apply one line of the command log to `run`."""
    if isinstance(entry, LoggedCommand):
        run.apply(entry.command)
    elif isinstance(entry, ForkPoint):
        run.reset_controls(entry.budget, entry.pace)
    elif entry.inexact:
        run.mark_inexact(entry.inexact)


def rebuild(directory: RunFolder, step: int) -> Run:
    """Return the run exactly as it was before `step` ran, with the commands logged at that step already applied.

    Only reads the directory. Raises `NotRestorable` if the steps that it recomputes differ from the recorded ones.
    """
    with Replay(directory, directory.read_log(), step) as replay:
        replay.warn_if_from_seed(step)
        replay.advance_to(step)
        return replay.detach_run()


class Replay:
    """A run restored from the last usable checkpoint at or before `max_start_step`, or else from its seed.

    With `exact`, recomputed steps must equal the recorded ones. Leaving the `with` block closes the run.
    """

    run: Run

    def __init__(
        self,
        directory: RunFolder,
        log: Sequence[LogEntry],
        max_start_step: int,
        on_compile: Callback | None = None,
        *,
        exact: bool = True,
    ) -> None:
        directory.require_replayable()
        self._owns_run = True
        self._directory, self._log, self._exact, self._on_compile = directory, log, exact, on_compile
        self.start = RecordPosition()
        self._from_seed_reason: object = None
        try:
            usages = [
                *list_usages(directory.spec),
                *list_command_usages(command for _, command in get_logged_commands(log)),
            ]
            if message := describe_missing_plugins(dict.fromkeys(usages), directory.manifest.definitions):
                raise InputError(message)
            self._restore_start(max_start_step)
        except InputError as error:
            flags = "".join(f" --plugin {plugin}" for plugin in directory.manifest.plugins)
            if flags and not isinstance(error, RunUnreadable):
                raise InputError(f"{error}\nThe run was started with{flags}") from None
            raise
        self._entry_index = self.start.command_count
        self._telemetry = telemetry = Telemetry(directory)
        self._recorded_steps = count_recorded_steps(directory) if exact else 0
        self._record = telemetry if self.run.spec.grain == 1 else Summaries(ZoomReader(telemetry))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._owns_run:
            self.run.close()
        # A trial's state has to be freed before the next replay allocates its own.
        del self.run

    def detach_run(self) -> Run:
        """Return the run, which the caller must then close."""
        self._owns_run = False
        return self.run

    def warn_if_from_seed(self, step: int) -> None:
        if self._from_seed_reason:
            warn_of_full_replay(step, self._from_seed_reason)

    def advance_to(self, step: int, write: Callable[[Block], None] | None = None) -> None:
        """Recompute the steps before `step`, and apply the commands logged up to it. `write` receives each block."""
        self.run.compile(self._on_compile)
        with self._guard_against_hang():
            while self._entry_index < len(self._log) and (entry := self._log[self._entry_index]).step <= step:
                self._run_steps(entry.step, write)
                # In an inexact replay, a command may depend on a detection that has not happened.
                with nullcontext() if self._exact else suppress(InputError):
                    apply_entry(self.run, entry)
                self._entry_index += 1
            self._run_steps(step, write)

    def _guard_against_hang(self) -> AbstractContextManager[None]:
        return interrupt_on_hang(self.run.get_progress_marker)

    def _restore_start(self, max_step: int) -> None:
        directory = self._directory
        for checkpoint in iter_checkpoints(directory, max_step):
            if (command_count := checkpoint.position.command_count) > len(self._log):
                if command_count > (log_length := len(directory.read_log())):
                    raise make_unreadable_error(
                        directory.commands_file, f"it had {command_count} commands, and now has {log_length}"
                    )
                continue  # It includes commands that were logged after `log` was read.
            self.run = Run.allocate(directory.spec)
            try:
                self._load_checkpoint(checkpoint)
            except BaseException as error:
                self.run.close()
                # A replay from the seed can still reach a state that this environment or engine version cannot load.
                if not isinstance(error, NotRestorable | KeyError | ValueError):
                    raise
                self._from_seed_reason = error
                break
            self.start = checkpoint.position
            return
        self.run = Run(directory.spec)

    def _load_checkpoint(self, checkpoint: Checkpoint) -> None:
        directory, logged_commands = (
            self._directory,
            get_logged_commands(self._log[: checkpoint.position.command_count]),
        )
        with self._guard_against_hang():
            self.run.load_checkpoint(
                checkpoint.snapshot, logged_commands, directory.read_first_events, exact=self._exact
            )
        event_count = self.run.stored_event_count
        if self._exact and find_line_end(directory.events_file, event_count)[0] < event_count:
            raise NotRestorable(f"{directory.events_file.name} has lost events")

    def _run_steps(self, stop: int, write: Callable[[Block], None] | None) -> None:
        run = self.run
        while True:
            block_steps = min(max(run.step - self.start.step, _MIN_BLOCK_STEPS), _MAX_BLOCK_STEPS)
            try:
                block = run.advance(min(stop - run.step, block_steps))
            except RunFailed as failure:
                error_type = TimeoutError if isinstance(failure.__cause__, TimeoutError) else NotRestorable
                raise error_type(f"recomputing {self._directory.path} failed at {failure}") from None
            self._telemetry.add_missing_columns(block)
            self._verify_block(block)
            if write:
                write(block)
            if run.step >= stop:
                return

    def _verify_block(self, block: Block) -> None:
        if block.steps == 0 or block["step"][0] >= self._recorded_steps:
            return
        # Unreadable steps were lost in a power failure, and this replay recomputes them.
        with suppress(RunUnreadable):
            if mismatch := self._record.describe_mismatch(block, self._recorded_steps):
                raise NotRestorable(f"{self._directory.path} cannot be recomputed exactly: {mismatch}")
