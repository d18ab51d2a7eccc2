"""Builds the API's descriptions of runs from their directories and the state of their workers."""

from contextlib import suppress
from functools import lru_cache

from streamx_backend.errors import RunNotFound
from streamx_backend.supervision.run_supervisor import RunSupervisor
from streamx_core.config.commands import Stop
from streamx_core.protocol.messages import RegimeInfo, RunDetail, RunState
from streamx_core.store.errors import RunUnreadable
from streamx_core.store.folder import RunFolder
from streamx_core.store.schemas import Outlook, RunProgress

# A "stop" is followed only by the commands that were sent while the run stood at that step.
_EVENT_TAIL_BYTES = 2**16


def get_run_state(supervisor: RunSupervisor, run_id: str, directory: RunFolder, progress: RunProgress) -> RunState:
    spec, status, error = directory.manifest.spec, progress.status, progress.error
    is_attached = directory.manifest.attachment is not None
    has_writer = is_attached or run_id in supervisor.workers or (status == "running" and directory.has_writer())
    if is_attached and status in ("running", "paused") and not supervisor.attached_runs.is_script_alive(directory):
        status, error = "finished", "The script stopped reporting, and was probably killed."
    elif status == "running" and not has_writer:
        # The run was interrupted, and a `resume` command continues it.
        error = supervisor.worker_errors.get(run_id)
        status = "failed" if error else "paused"
    titles, origin = supervisor.repository.get_titles(run_id), next(iter(directory.manifest.lineage), None)
    return RunState(
        id=run_id,
        name=spec.name,
        title=titles.get(run_id, spec.env),
        env=spec.env,
        agent=spec.agent,
        seed=spec.seed,
        created=directory.manifest.created,
        status=status,
        attached=is_attached,
        stopped=status == "finished" and _was_stopped(directory, progress.step, progress.event_bytes),
        step=progress.step,
        steps=progress.steps,
        regime=progress.regime,
        pace=progress.pace,
        speed=progress.speed if status == "running" else 0.0,
        compiling=progress.compiling and has_writer,
        error=error,
        paused_for=progress.paused_for,
        exact_until=progress.exact_until,
        origin=origin,
        parent_title=titles.get(origin.parent) if origin else None,
    )


@lru_cache(maxsize=4_096)
def _was_stopped(directory: RunFolder, last_step: int, event_bytes: int) -> bool:
    """Return whether a "stop" ended the finished run in `directory` at `last_step`."""
    if last_step == directory.manifest.spec.steps and not directory.manifest.lineage:
        return False
    with suppress(RunUnreadable):
        events = directory.iter_events(max(event_bytes - _EVENT_TAIL_BYTES, 0), event_bytes)
        return any(isinstance(event.command, Stop) and event.step == last_step for event in events)
    return False


def list_regimes(outlook: Outlook) -> list[RegimeInfo]:
    return [
        RegimeInfo(name=name, summary=regime.format_summary(), definition=regime)
        for name, regime in outlook.regimes.items()
    ]


def get_run_detail(supervisor: RunSupervisor, run_id: str) -> RunDetail:
    directory = supervisor.repository.get_directory(run_id)
    return RunDetail(
        spec=directory.manifest.spec,
        environment=directory.manifest.environment,
        **dict(get_run_state(supervisor, run_id, directory, directory.progress())),
        regimes=list_regimes(directory.read_outlook()),
    )


def list_run_states(supervisor: RunSupervisor) -> list[RunState]:
    """Return every run's state, newest first. An unreadable run is listed as failed, so that it can be deleted."""
    states = []
    # Refreshes the titles, since another process may have added or removed runs.
    supervisor.repository.get_titles()
    for run_id in supervisor.repository.list_ids():
        with suppress(RunNotFound, FileNotFoundError):
            directory = supervisor.repository.get_directory(run_id)
            try:
                progress = directory.progress()
                size = supervisor.repository.get_disk_bytes(run_id, progress.time)
                states.append(
                    get_run_state(supervisor, run_id, directory, progress).model_copy(update={"disk_bytes": size})
                )
            except RunUnreadable as error:
                states.append(_build_unreadable_state(run_id, directory, error))
    return sorted(states, key=lambda state: state.created, reverse=True)


def _build_unreadable_state(run_id: str, directory: RunFolder, error: RunUnreadable) -> RunState:
    return RunState(
        id=run_id,
        name=None,
        title=f"Unreadable directory {run_id}",
        env="unknown",
        agent="unknown",
        seed=0,
        created=directory.manifest_file.stat().st_mtime,
        status="failed",
        step=0,
        steps=0,
        regime="unknown",
        pace=None,
        speed=0.0,
        compiling=False,
        error=str(error),
    )
