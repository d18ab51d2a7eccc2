"""Replicas: copies of one moment of a run, each with a candidate's commands and its own random streams."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import numpy as np

from streamx_core.config.commands import Command, EditState, Evaluate, Reseed
from streamx_core.config.validation import MAX_STEP
from streamx_core.errors import NotRestorable, RunFailed
from streamx_core.experiments.diagnosis.measures import MEASURED_SIGNALS, FloatArray, Signals, Window
from streamx_core.experiments.execution.isolation import watch_progress
from streamx_core.protocol.block import Block
from streamx_core.runtime.run import Run
from streamx_core.runtime.snapshot import Snapshot, SnapshotRecord

_MAX_BLOCK_STEPS = 16_384
_TAIL_BLOCK_STEPS = 500


@dataclass(frozen=True)
class Replica:
    commands: tuple[Command, ...]
    seed: int
    """Replicas with the same seed are a pair: they draw the same random numbers."""


@dataclass(frozen=True)
class ReplicaOutput:
    first_block: Block
    signals: Signals
    """`MEASURED_SIGNALS` on every step."""
    has_failed: bool


class ReplicaFactory:
    """Makes replicas of `run` as it is now. It keeps no reference to `run`, and can be sent to another process.

    `commands` must include any command that a replica is given for a later step.
    """

    def __init__(self, run: Run, commands: Iterable[Command] = ()) -> None:
        self.step, self._spec = run.step, run.spec
        # Plasticity probes can take a third of a replica's time, and only a later state edit reads their states.
        if not any(isinstance(command, EditState) for command in (*run.pending, *commands)):
            self._spec = run.spec.model_copy(update={"probe_interval": MAX_STEP})
        # Allocating a run takes a third as long as 10,000 steps. Other environments cannot be loaded twice.
        self._reuses_runs = run.environment.compiled and not run.spec.is_detection_enabled
        self._idle_runs: list[Run] = []
        self._replays_from_seed = False
        try:
            self._checkpoint, self._log = _take_checkpoint(run)
            self._restore_run().close()
        except NotRestorable:
            run.fork().close()  # Raises if a replay from the seed is not exact either.
            self._spec, self._replays_from_seed = run.scenario(), True

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_idle_runs": []}

    @contextmanager
    def open_run(self) -> Iterator[Run]:
        """Yield an exact copy of the run. Several threads may call this at once."""
        run = self._replay_run() if self._replays_from_seed else self._restore_run()
        try:
            yield run
        finally:
            if self._reuses_runs and run.error is None:
                self._idle_runs.append(run)
            else:
                run.close()

    def run_replica(self, replica: Replica, window: Window) -> ReplicaOutput:
        blocks: list[Block] = []
        chunks: list[list[FloatArray]] = []

        def add_block(block: Block) -> None:
            blocks[:] = blocks or [block]
            chunks.append([block[name].astype(float) for name in MEASURED_SIGNALS])

        end, has_failed = self.step + window.horizon, False
        with self.open_run() as run, watch_progress(run.get_progress_marker):
            run.apply(Reseed(seed=replica.seed))
            for command in replica.commands:
                run.apply(_derive_seed(command, replica.seed))
            try:
                while run.step < end:
                    add_block(run.advance(min(end - run.step, _MAX_BLOCK_STEPS)))
                while (remaining_steps := end + window.tail_steps - run.step) > 0:
                    add_block(block := run.advance(min(remaining_steps, _TAIL_BLOCK_STEPS)))
                    if not np.isnan(block["episode_return"]).all():
                        break
            except RunFailed as failure:
                add_block(failure.block)
                has_failed = failure.step < end
        signals = dict(zip(MEASURED_SIGNALS, np.concatenate(chunks, axis=1), strict=True))
        return ReplicaOutput(blocks[0], signals, has_failed)

    def _restore_run(self) -> Run:
        run = None
        with suppress(IndexError):
            run = self._idle_runs.pop()
        run = run or Run.allocate(self._spec)
        try:
            run.load_checkpoint(self._checkpoint, self._log, lambda _: [], exact=True)
        except NotRestorable:
            run.close()
            raise
        return run

    def _replay_run(self) -> Run:
        run = Run(self._spec)
        with watch_progress(run.get_progress_marker):
            while run.step < self.step:
                run.advance(min(self.step - run.step, _MAX_BLOCK_STEPS))
        return run


def _take_checkpoint(run: Run) -> tuple[Snapshot, Sequence[tuple[int, Command]]]:
    """Return the state and the command log of `run`, without the past events and the evaluations, which cost time."""
    snapshot = run.snapshot()
    record = SnapshotRecord.model_validate_json(snapshot.record)
    scheduler, log = record.scheduler, [(0, command) for command in record.scheduler.submitted]
    scheduler.events, scheduler.submitted, scheduler.results = [], [], {}
    scheduler.scheduled = deque(command for command in scheduler.scheduled if not isinstance(command, Evaluate))
    scheduler.awaiting_trigger = [each for each in scheduler.awaiting_trigger if not isinstance(each, Evaluate)]
    return Snapshot(snapshot.arrays, record.model_dump_json()), log


def _derive_seed(command: Command, replica_seed: int) -> Command:
    """Make a candidate's own `reseed` depend on the replica. Otherwise all of its replicas would be one sample."""
    if not isinstance(command, Reseed):
        return command
    return command.model_copy(update={"seed": int(np.random.default_rng([replica_seed, command.seed]).integers(2**53))})
