"""The routes under /api/experiments."""

import asyncio
from collections.abc import Sequence
from pathlib import Path

from fastapi import APIRouter, Request
from fastapi.responses import FileResponse, Response, StreamingResponse
from pydantic import TypeAdapter

from streamx_backend.api.experiment_requests import (
    build_branch_spec,
    build_experiment,
    build_what_if_experiment,
    list_built_ins,
)
from streamx_backend.api.request_bodies import (
    PARQUET_MEDIA_TYPE,
    build_download_headers,
    document_inline_model,
    read_json_body,
)
from streamx_backend.api.run_views import get_run_detail
from streamx_backend.errors import Unavailable
from streamx_backend.supervision.experiment_supervisor import ExperimentSupervisor
from streamx_backend.supervision.run_supervisor import RunSupervisor
from streamx_core.config.validation import InputModel, validate_input
from streamx_core.experiments.findings import Findings
from streamx_core.protocol.messages import (
    BuiltInExperiment,
    ExperimentDetail,
    ExperimentRequest,
    ExperimentState,
    OpenBranchRequest,
    RepeatRequest,
    RunDetail,
)


async def _read_model[Body: InputModel](model: type[Body], request: Request) -> Body:
    return validate_input(TypeAdapter(model), await read_json_body(request))


def _serve_output(file: Path, experiment_id: str, media_type: str) -> FileResponse:
    if not file.is_file():
        raise Unavailable(f"there is no {file.name} until the experiment has finished")
    return FileResponse(
        file, media_type=media_type, headers=build_download_headers(f"{experiment_id}-{file.stem}", file.suffix[1:])
    )


def create_experiment_router(experiments: ExperimentSupervisor, runs: RunSupervisor) -> APIRouter:
    router, repository = APIRouter(prefix="/api/experiments", tags=["experiments"]), experiments.repository

    @router.get("/built-ins")
    async def list_built_in_experiments() -> list[BuiltInExperiment]:
        return await asyncio.to_thread(list_built_ins)

    @router.get("", response_model=list[ExperimentState])
    async def list_experiments() -> Sequence[ExperimentState]:
        """List the experiments in the data directory, newest first."""
        return await experiments.list_details()

    @router.post("", openapi_extra=document_inline_model(ExperimentRequest))
    async def start_experiment(request: Request) -> ExperimentDetail:
        """Validate and start a built-in experiment, or the text of an experiment file."""
        await runs.refresh_catalog()
        experiment = await asyncio.to_thread(
            build_experiment, await _read_model(ExperimentRequest, request), runs.repository.uploads
        )
        return await experiments.get_detail(await experiments.start(experiment))

    @router.post("/what-if", openapi_extra=document_inline_model(RepeatRequest))
    async def repeat_what_if(request: Request) -> ExperimentDetail:
        """Repeat the two forks of a what-if over many seeds."""
        repeat = await _read_model(RepeatRequest, request)
        control, treated = runs.repository.get_directory(repeat.control), runs.repository.get_directory(repeat.treated)
        experiment = await asyncio.to_thread(build_what_if_experiment, control, treated, repeat.seeds)
        return await experiments.get_detail(await experiments.start(experiment))

    @router.get("/{experiment_id}")
    async def get_experiment(experiment_id: str) -> ExperimentDetail:
        return await experiments.get_detail(experiment_id)

    @router.delete("/{experiment_id}", status_code=204)
    async def delete_experiment(experiment_id: str) -> None:
        """Stop the experiment if it is active, and remove its directory."""
        await experiments.delete(experiment_id)

    @router.get("/{experiment_id}/findings", response_model=Findings)
    async def get_findings(experiment_id: str) -> Response:
        """Return the curves, effects and verdicts of the seeds that have finished so far."""
        return StreamingResponse(
            await asyncio.to_thread(repository.get_findings_json, experiment_id), media_type="application/json"
        )

    @router.post("/{experiment_id}/stop")
    async def stop_experiment(experiment_id: str) -> ExperimentDetail:
        """Stop the experiment. The seeds that have finished are kept."""
        await experiments.stop(experiment_id)
        return await experiments.get_detail(experiment_id)

    @router.post("/{experiment_id}/resume")
    async def resume_experiment(experiment_id: str) -> ExperimentDetail:
        """Run the seeds that are missing or failed."""
        await experiments.resume(experiment_id)
        return await experiments.get_detail(experiment_id)

    @router.get("/{experiment_id}/report", response_class=FileResponse, responses={200: {"content": {"text/html": {}}}})
    async def download_report(experiment_id: str) -> FileResponse:
        """Download a finished experiment's report.html."""
        return _serve_output(repository.get_directory(experiment_id).report_file, experiment_id, "text/html")

    @router.get(
        "/{experiment_id}/results", response_class=FileResponse, responses={200: {"content": {PARQUET_MEDIA_TYPE: {}}}}
    )
    async def download_results(experiment_id: str) -> FileResponse:
        """Download a finished experiment's results.parquet."""
        return _serve_output(repository.get_directory(experiment_id).table_file, experiment_id, PARQUET_MEDIA_TYPE)

    @router.post("/{experiment_id}/runs", openapi_extra=document_inline_model(OpenBranchRequest))
    async def open_as_run(experiment_id: str, request: Request) -> RunDetail:
        """Start a run that repeats one seed of one branch, bit for bit."""
        spec = await asyncio.to_thread(
            build_branch_spec, repository.get_directory(experiment_id), await _read_model(OpenBranchRequest, request)
        )
        return get_run_detail(runs, await runs.create(spec))

    return router
