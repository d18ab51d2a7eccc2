"""The routes under /api/runs/{run_id}/diagnoses."""

import asyncio
from collections.abc import Sequence

from fastapi import APIRouter, Request
from pydantic import TypeAdapter

from streamx_backend.api.experiment_requests import build_replica_request, build_row_experiment
from streamx_backend.api.request_bodies import document_inline_model, document_models, read_json_body
from streamx_backend.supervision.diagnosis_supervisor import DiagnosisSupervisor
from streamx_backend.supervision.experiment_supervisor import ExperimentSupervisor
from streamx_backend.supervision.run_supervisor import RunSupervisor
from streamx_core.config.validation import validate_input
from streamx_core.protocol.diagnosis import (
    Diagnosis,
    DiagnosisRequest,
    DiagnosisSummary,
    RepeatRowRequest,
    parse_diagnosis_request,
)
from streamx_core.protocol.messages import ExperimentDetail


def create_diagnosis_router(runs: RunSupervisor, experiments: ExperimentSupervisor) -> APIRouter:
    router, diagnoses = APIRouter(prefix="/api/runs/{run_id}", tags=["diagnoses"]), DiagnosisSupervisor(runs)

    @router.post("/diagnoses", openapi_extra=document_models(DiagnosisRequest))
    async def start_diagnosis(run_id: str, request: Request) -> Diagnosis:
        """Start a diagnosis. Poll it until its status is no longer "running"."""
        return await diagnoses.start(
            run_id, await asyncio.to_thread(parse_diagnosis_request, await read_json_body(request))
        )

    @router.get("/diagnoses", response_model=list[DiagnosisSummary])
    async def list_diagnoses(run_id: str) -> Sequence[DiagnosisSummary]:
        """List the run's diagnoses, newest first."""
        return await diagnoses.list_diagnoses(run_id)

    @router.get("/diagnoses/{diagnosis_id}")
    async def get_diagnosis(run_id: str, diagnosis_id: str) -> Diagnosis:
        return await diagnoses.get_diagnosis(run_id, diagnosis_id)

    @router.delete("/diagnoses/{diagnosis_id}", status_code=204)
    async def delete_diagnosis(run_id: str, diagnosis_id: str) -> None:
        await diagnoses.delete(run_id, diagnosis_id)

    @router.post("/diagnoses/{diagnosis_id}/cancel")
    async def cancel_diagnosis(run_id: str, diagnosis_id: str) -> Diagnosis:
        """End the diagnosis if it is active. Its rows so far are kept, with no verdicts."""
        await diagnoses.cancel(run_id, diagnosis_id)
        return await diagnoses.get_diagnosis(run_id, diagnosis_id)

    @router.post("/diagnoses/{diagnosis_id}/experiments", openapi_extra=document_inline_model(RepeatRowRequest))
    async def repeat_row(run_id: str, diagnosis_id: str, request: Request) -> ExperimentDetail:
        """Start an experiment that retrains up to the diagnosed step with many seeds, and tries `commands` there."""
        repeat = validate_input(TypeAdapter(RepeatRowRequest), await read_json_body(request))
        diagnosis, directory = (
            await diagnoses.get_diagnosis(run_id, diagnosis_id),
            runs.repository.get_directory(run_id),
        )
        experiment = await asyncio.to_thread(build_row_experiment, directory, diagnosis, repeat)
        return await experiments.get_detail(await experiments.start(experiment))

    @router.get("/replica-request")
    async def get_replica_request(run_id: str, treated: str) -> DiagnosisRequest:
        """Return the diagnosis of this control fork that measures the what-if `treated` over replicas."""
        return await asyncio.to_thread(build_replica_request, *map(runs.repository.get_directory, (run_id, treated)))

    return router
