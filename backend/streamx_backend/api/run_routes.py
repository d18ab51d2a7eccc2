"""The routes for runs, and for the environments and uploads that they use."""

import asyncio
from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Query, Request, WebSocket
from fastapi.responses import FileResponse, Response, StreamingResponse

from streamx_backend.api.request_bodies import (
    PARQUET_MEDIA_TYPE,
    build_download_headers,
    document_body,
    document_inline_model,
    document_models,
    iter_body,
    read_json_body,
    sanitize_file_name,
)
from streamx_backend.api.run_comparison import build_comparison
from streamx_backend.api.run_views import get_run_detail, list_run_states
from streamx_backend.api.websocket import ViewerConnection
from streamx_backend.errors import Unavailable
from streamx_backend.repositories.uploads import UploadQuery
from streamx_backend.supervision.run_supervisor import RunSupervisor
from streamx_core.config.catalog import Catalog, get_catalog
from streamx_core.config.commands import COMMANDS, EditState
from streamx_core.config.events import CommandResult
from streamx_core.config.run_spec import RunSpec, parse_spec
from streamx_core.errors import InputError
from streamx_core.protocol.messages import ForkRequest, RunComparison, RunDetail, RunState, WhatIf
from streamx_core.protocol.upload import MAX_UPLOAD_BYTES, Upload
from streamx_core.store.export import Export, FileFormat
from streamx_core.store.fork_plan import DEFAULT_FORK_STEPS, ForkPlan, parse_fork
from streamx_core.store.scenario import format_run_scenario

_MEDIA_TYPES: dict[FileFormat, str] = {"parquet": PARQUET_MEDIA_TYPE, "csv": "text/csv"}
_TOML_MEDIA_TYPE = "application/toml"


def create_run_router(supervisor: RunSupervisor) -> APIRouter:
    router = APIRouter(prefix="/api")

    @router.get("/envs")
    async def list_environments() -> list[str]:
        """List the ids that a scenario's `env` can have on this server."""
        return supervisor.environments

    @router.get("/catalog")
    async def describe_definitions() -> Catalog:
        """Describe the optimizers, agents, commands, detectors and signals of this server, including its plugins'."""
        # While a plugin has an error, its last descriptions stand. Starting a run reports the error.
        with suppress(InputError, Unavailable):
            await supervisor.refresh_catalog()
        return get_catalog()

    @router.get("/runs")
    async def list_runs() -> list[RunState]:
        """List the runs in the data directory, newest first."""
        return await asyncio.to_thread(list_run_states, supervisor)

    @router.post("/runs", openapi_extra=document_models(RunSpec))
    async def start_run(request: Request) -> RunDetail:
        """Start a run from a scenario."""
        await supervisor.refresh_catalog()
        spec = await asyncio.to_thread(parse_spec, await read_json_body(request))
        return get_run_detail(supervisor, await supervisor.create(supervisor.repository.uploads.resolve_upload(spec)))

    @router.post("/uploads", openapi_extra=document_body({"type": "string", "format": "binary"}, _MEDIA_TYPES["csv"]))
    async def upload_series(request: Request, query: Annotated[UploadQuery, Query()]) -> Upload:
        """Send a CSV file of at most 200 MiB as the body, for a scenario's `series`."""
        return await supervisor.repository.uploads.add(iter_body(request, MAX_UPLOAD_BYTES), query)

    @router.get("/runs/{run_id}")
    async def get_run(run_id: str) -> RunDetail:
        return get_run_detail(supervisor, run_id)

    @router.delete("/runs/{run_id}", status_code=204)
    async def delete_run(run_id: str) -> None:
        """Stop the run if it is active, and remove its directory."""
        await supervisor.delete(run_id)

    @router.post("/runs/{run_id}/commands", openapi_extra=document_models(*COMMANDS.values(), EditState))
    async def send_command(run_id: str, request: Request) -> CommandResult:
        """Apply a command. The reply is sent once the command is on disk, and has the step at which it takes effect."""
        return await supervisor.send_command(run_id, supervisor.parse_command(run_id, await read_json_body(request)))

    @router.get(
        "/runs/{run_id}/export",
        response_class=StreamingResponse,
        responses={200: {"content": {media_type: {} for media_type in _MEDIA_TYPES.values()}}},
    )
    async def export_run(run_id: str, format: FileFormat = "parquet", samples: bool = False) -> StreamingResponse:
        """Export one row per step so far, or with `samples`, one row per sample of the per-dimension statistics."""
        export = await asyncio.to_thread(Export, supervisor.repository.get_directory(run_id), format, samples=samples)
        headers = build_download_headers(run_id + ("-samples" if samples else ""), format)
        return StreamingResponse(iter(export), media_type=_MEDIA_TYPES[format], headers=headers)

    @router.get(
        "/runs/{run_id}/scenario", response_class=Response, responses={200: {"content": {_TOML_MEDIA_TYPE: {}}}}
    )
    async def download_scenario(run_id: str) -> Response:
        """Download a scenario file that reproduces the run so far."""
        data_name = sanitize_file_name(f"{run_id}-data", "csv")
        text = await asyncio.to_thread(format_run_scenario, supervisor.repository.get_directory(run_id), data_name)
        return Response(text, media_type=_TOML_MEDIA_TYPE, headers=build_download_headers(run_id, "toml"))

    @router.get("/runs/{run_id}/data", response_class=FileResponse, responses={200: {"content": {"text/csv": {}}}})
    async def download_data(run_id: str) -> FileResponse:
        """Download the CSV file of a run on a series, under the name that its scenario file gives it."""
        file = supervisor.repository.get_directory(run_id).data_file
        if not file.is_file():
            raise InputError("this run has no data file: only a run on a series has one")
        return FileResponse(file, media_type="text/csv", headers=build_download_headers(f"{run_id}-data", "csv"))

    @router.post("/runs/{run_id}/forks", openapi_extra=document_inline_model(ForkRequest))
    async def fork_run(run_id: str, request: Request) -> RunDetail:
        """Start a run from any past step of this one."""
        parent = supervisor.repository.get_directory(run_id)
        (fork_id,) = await supervisor.fork(
            parent, [ForkPlan.from_request(parent, parse_fork(await read_json_body(request)))]
        )
        return get_run_detail(supervisor, fork_id)

    @router.post("/runs/{run_id}/what-if", openapi_extra=document_inline_model(ForkRequest))
    async def start_what_if(run_id: str, request: Request) -> WhatIf:
        """Start two forks at the same step: a control, and one that is given `commands`."""
        parent = supervisor.repository.get_directory(run_id)
        fork_request = parse_fork(await read_json_body(request))
        # Short by default: users start many what-ifs, and pairs that ran to the end of a long budget would accumulate.
        plan = ForkPlan.from_request(
            parent, fork_request.model_copy(update={"steps": fork_request.steps or DEFAULT_FORK_STEPS})
        )
        if not plan.commands:
            raise InputError("commands: a what-if needs at least one command, or its two forks would be the same")
        control, treated = await supervisor.fork(parent, [plan.make_control(), plan])
        return WhatIf(control=get_run_detail(supervisor, control), treated=get_run_detail(supervisor, treated))

    @router.get("/comparison")
    async def compare_runs(run: Annotated[list[str], Query(default_factory=list)]) -> RunComparison:
        """Return the lineage of up to eight runs, and how they differ."""
        return await asyncio.to_thread(build_comparison, supervisor, run)

    @router.websocket("/runs/{run_id}/stream")
    async def stream_run(socket: WebSocket, run_id: str) -> None:
        await ViewerConnection(socket, supervisor, run_id).serve()

    return router
