"""The uvicorn server for the API, with access control."""

from collections.abc import Generator
from contextlib import contextmanager

import uvicorn

from streamx_backend.access_control import AccessMiddleware, AccessPolicy
from streamx_backend.api.app import create_api
from streamx_backend.api.request_bodies import MAX_REQUEST_BYTES
from streamx_backend.supervision.experiment_supervisor import ExperimentSupervisor
from streamx_backend.supervision.run_supervisor import RunSupervisor


class WebServer(uvicorn.Server):
    def __init__(self, supervisor: RunSupervisor, experiments: ExperimentSupervisor, access: AccessPolicy) -> None:
        config = uvicorn.Config(
            AccessMiddleware(create_api(supervisor, experiments), access),
            lifespan="off",
            log_level="warning",
            proxy_headers=False,
            timeout_graceful_shutdown=2,
            ws_max_size=MAX_REQUEST_BYTES,
            # Compressing frames costs more time than it saves.
            ws_per_message_deflate=False,
        )
        super().__init__(config)

    @contextmanager
    def capture_signals(self) -> Generator[None]:
        """Leave signal handling to the caller, which also has workers to stop."""
        yield
