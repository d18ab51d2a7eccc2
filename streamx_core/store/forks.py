"""Forks of a stored run: a past state restored into a new run directory. The parent is only read."""

from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from streamx_core.errors import InputError, NotRestorable
from streamx_core.limits import describe_low_disk_space
from streamx_core.protocol.block import Block, Columns
from streamx_core.protocol.messages import Origin
from streamx_core.store.aggregates import ZoomReader
from streamx_core.store.checkpoints import RecordPosition, link_checkpoints
from streamx_core.store.continuation import PartialRowCollector, RestoredState, StateRestorer
from streamx_core.store.files import link_or_copy
from streamx_core.store.folder import RunFolder
from streamx_core.store.fork_plan import ForkPlan, parse_fork
from streamx_core.store.recording import Recording
from streamx_core.store.replay import Callback, apply_entry
from streamx_core.store.samples import Samples
from streamx_core.store.schemas import ForkPoint, LogEntry, LoggedCommand, get_logged_commands
from streamx_core.store.summaries import Summaries
from streamx_core.store.telemetry import Telemetry, concatenate_columns


def fork(parent: str | Path, out: str | Path, **request: object) -> Recording:
    """Fork the run in directory `parent` into directory `out`. `request` has the fields of `ForkRequest`."""
    directory = RunFolder(parent)
    return create_fork(ForkPlan.from_request(directory, parse_fork(request)), directory, RunFolder(out))


def create_fork(
    plan: ForkPlan,
    parent: RunFolder,
    out: RunFolder,
    on_compile: Callback | None = None,
    confirm: Callback | None = None,
) -> Recording:
    """Create the fork that `plan` describes in `out`. `confirm` is called last, and can cancel the fork by raising."""
    out.require_unused()
    if out.path.resolve().is_relative_to(parent.path.resolve()):
        raise InputError(f"{out.path} is inside the parent's directory. Choose another directory")
    if disk_warning := describe_low_disk_space(out.path):
        raise InputError(f"{disk_warning}. Free some space, and fork again")
    try:
        history, copier = parent.read_log()[: plan.log_length], _HistoryCopier(parent, out, plan.step)
        restored = StateRestorer(parent, plan.step, history, copier, on_compile, for_fork=True).restore_state()
        with ExitStack() as on_error:
            on_error.callback(restored.run.close)
            log = [
                *(entry for entry in history if entry.step <= plan.step),
                *_apply_fork_entries(restored, plan, history),
            ]
            on_error.pop_all()
        origin = Origin(
            parent=plan.parent, step=plan.step, intervention=[command.format_summary() for command in plan.commands]
        )
        manifest = parent.manifest.derive_for_fork(origin, plan.name)
        copy_history = partial(copier.copy_history, restored.checkpoint_step)
        return Recording.from_run(out, restored.run, manifest, log, copy_history, confirm, parent)
    except InputError, NotRestorable, OSError:
        if not parent.manifest_file.exists():
            raise InputError(f"{parent.path} was deleted or moved while it was being forked") from None
        raise


class _HistoryCopier:
    """Listens to the replay up to the fork's `step`, and then copies the parent's record up to that step."""

    def __init__(self, parent: RunFolder, out: RunFolder, step: int) -> None:
        self._parent, self._out, self._step = parent, out, step
        self._zoom = ZoomReader(Telemetry(parent))
        self.start_replay(RecordPosition())

    def start_replay(self, position: RecordPosition) -> None:
        self._start = position
        self._samples: list[Columns] = []
        self._collector = PartialRowCollector(self._parent, position)

    def write(self, block: Block) -> None:
        self._samples.append(block.samples)
        self._collector.add_block(block)

    def copy_history(self, checkpoint_step: int) -> RecordPosition:
        if self._parent.manifest.spec.series:
            link_or_copy(self._parent.data_file, self._out.data_file)
        parent_zoom, fork_zoom = self._zoom, ZoomReader(Telemetry(self._out))
        fork_zoom.copy_from(parent_zoom, self._step)
        if fork_zoom.grain > 1:
            Summaries(fork_zoom).copy_from(Summaries(parent_zoom), self._step, flushed_step=checkpoint_step)
        else:
            fork_zoom.telemetry.copy_from(parent_zoom.telemetry, self._step)
        link_checkpoints(self._parent, self._out, checkpoint_step)
        # Samples are not taken at fixed steps, so only the replay determines which of them precede the fork.
        replayed, sizes = concatenate_columns(self._samples), self._parent.progress().sample_sizes
        samples = Samples(self._out, sizes)
        samples.copy_from(Samples(self._parent, sizes), self._start.sample_count)
        samples.write(self._start.sample_count, replayed)
        samples.sync()
        return RecordPosition(self._step, 0, self._start.sample_count + len(replayed["step"]), self._collector.values)


def _apply_fork_entries(restored: RestoredState, plan: ForkPlan, history: Sequence[LogEntry]) -> list[LogEntry]:
    """Apply the fork's controls and commands to `restored.run`, and return their log entries."""
    run, logged_commands = restored.run, get_logged_commands(history)
    entries = [*restored.new_entries, ForkPoint(step=plan.step, budget=plan.budget, pace=plan.pace)]
    for entry in entries:
        apply_entry(run, entry)
    for field, command in plan.iter_commands(run.spec, logged_commands):
        entries.append(LoggedCommand(step=plan.step, command=command))
        try:
            apply_entry(run, entries[-1])
        except InputError as error:
            raise InputError(f"{field}: {error}") from None
    return entries
