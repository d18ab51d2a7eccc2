"""Handles `InspectRun` in a temporary worker."""

import os

from streamx_backend.worker.messages import InspectRun, WorkerResponse
from streamx_core.errors import InputError, NetworkFailed
from streamx_core.store.errors import RunUnreadable
from streamx_core.store.inspection import inspect_run
from streamx_core.store.run_record import load_run

# Above that of a run's worker, so that training has priority when no core is free.
_NICENESS = 7


def handle_inspection(request: InspectRun) -> WorkerResponse:
    os.nice(_NICENESS)
    try:
        return WorkerResponse(inspection=inspect_run(load_run(request.path), request.query))
    except RunUnreadable:
        raise  # The request is valid but the run's files are not, so the worker reports a fatal error.
    except (InputError, NetworkFailed) as error:
        return WorkerResponse(rejection=str(error))
