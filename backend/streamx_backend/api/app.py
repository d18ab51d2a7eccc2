"""The FastAPI application: its routers and error handling. docs/reference/api.md describes the API."""

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse

from streamx_backend.api.diagnosis_routes import create_diagnosis_router
from streamx_backend.api.experiment_routes import create_experiment_router
from streamx_backend.api.histogram_routes import create_histogram_router
from streamx_backend.api.inspection_routes import create_inspection_router
from streamx_backend.api.run_routes import create_run_router
from streamx_backend.console import describe_error
from streamx_backend.errors import get_http_status
from streamx_backend.supervision.experiment_supervisor import ExperimentSupervisor
from streamx_backend.supervision.run_supervisor import RunSupervisor
from streamx_core.config.validation import format_validation_errors
from streamx_core.errors import InputError
from streamx_core.protocol.messages import ErrorResponse


async def _handle_error(_: Request, error: Exception) -> JSONResponse:
    if isinstance(error, RequestValidationError):
        detail = format_validation_errors({**problem, "loc": problem["loc"][1:]} for problem in error.errors())
    else:
        detail = describe_error(error).encode(errors="backslashreplace").decode()
    return JSONResponse({"detail": detail}, 409 if isinstance(error, OSError) else get_http_status(error))


def create_api(supervisor: RunSupervisor, experiments: ExperimentSupervisor) -> FastAPI:
    api = FastAPI(
        title="Stream-X Lab",
        description="Start, steer and export runs, and run experiments. "
        "Live telemetry is on the websocket `/api/runs/{run_id}/stream`.",
        docs_url="/api/docs",
        redoc_url=None,
        openapi_url="/api/openapi.json",
        separate_input_output_schemas=False,
        responses={"4XX": {"model": ErrorResponse, "description": "Rejected"}},
        exception_handlers={InputError: _handle_error, RequestValidationError: _handle_error, OSError: _handle_error},
    )

    @api.get("/api/health")
    async def get_health() -> dict[str, str]:
        return {"status": "ok"}

    api.include_router(create_run_router(supervisor))
    api.include_router(create_histogram_router(supervisor.repository))
    api.include_router(create_inspection_router(supervisor))
    api.include_router(create_diagnosis_router(supervisor, experiments))
    api.include_router(create_experiment_router(experiments, supervisor))
    return api
