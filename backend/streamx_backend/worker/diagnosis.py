"""Handles `DiagnoseRun` in a worker of its own, which stores each update in the run's directory."""

import os
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path

from streamx_backend.plugins import load_plugins
from streamx_backend.worker.messages import DiagnoseRun, WorkerResponse
from streamx_core.errors import InputError
from streamx_core.experiments.diagnosis.stored_run import iter_stored_updates
from streamx_core.store.diagnoses import DiagnosisStore
from streamx_core.store.errors import RunUnreadable
from streamx_core.store.folder import RunFolder

# Above that of a run's worker, so that training has priority when no core is free.
_NICENESS = 7


def handle_diagnosis(
    request: DiagnoseRun,
    plugins: Sequence[str],
    respond: Callable[[WorkerResponse], None],
    should_stop: Callable[[], bool],
) -> None:
    """Respond as soon as the candidates have been validated, and then run the diagnosis to its end."""
    os.nice(_NICENESS)
    directory = RunFolder(request.path)
    prepare = partial(load_plugins, tuple(plugins), Path.cwd())
    with closing(iter_stored_updates(directory, request.diagnosis, prepare)) as updates:
        try:
            DiagnosisStore(directory).write(next(updates))
        except RunUnreadable:
            raise  # The request is valid but the run's files are not, so the worker reports a fatal error.
        except InputError as error:
            return respond(WorkerResponse(rejection=str(error)))
        respond(WorkerResponse())
        for update in updates:
            DiagnosisStore(directory).write(update)
            if should_stop():
                break
