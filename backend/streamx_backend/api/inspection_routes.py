"""The route that inspects a run's past steps. A temporary worker replays them, so the run's own is not involved."""

import asyncio
from typing import Annotated

from fastapi import APIRouter, Query

from streamx_backend.errors import TooManyRuns
from streamx_backend.supervision.run_supervisor import RunSupervisor
from streamx_backend.worker.messages import InspectRun
from streamx_core.protocol.inspection import Inspection, InspectionQuery

MAX_ACTIVE_INSPECTIONS = 2
MAX_PENDING_INSPECTIONS = 16


def create_inspection_router(supervisor: RunSupervisor) -> APIRouter:
    router, slots = APIRouter(prefix="/api"), asyncio.Semaphore(MAX_ACTIVE_INSPECTIONS)
    pending_count = 0

    @router.get("/runs/{run_id}/inspection")
    async def inspect_run(run_id: str, query: Annotated[InspectionQuery, Query()]) -> Inspection:
        """Replay the run to `step` and `baseline`, and return the agent's maps, transitions and layer norms there."""
        nonlocal pending_count
        request = InspectRun(path=supervisor.repository.get_directory(run_id).path, query=query)
        if pending_count >= MAX_PENDING_INSPECTIONS:
            raise TooManyRuns(f"the limit of {MAX_PENDING_INSPECTIONS} pending inspections is reached; try again later")
        pending_count += 1
        try:
            async with slots:
                response = await supervisor.query_worker(request, "the replay did not finish")
        finally:
            pending_count -= 1
        assert response.inspection
        return response.inspection

    return router
