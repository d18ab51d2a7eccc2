"""Runs each active diagnosis in a worker process, up to a limit on their number."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass

from streamx_backend.errors import TooManyRuns
from streamx_backend.supervision.run_supervisor import RunSupervisor
from streamx_backend.supervision.worker_client import WorkerClient
from streamx_backend.worker.messages import DiagnoseRun
from streamx_core.errors import InputError
from streamx_core.protocol.diagnosis import Diagnosis, DiagnosisRequest
from streamx_core.store.diagnoses import DiagnosisStore

# Each diagnosis uses every core.
MAX_DIAGNOSES = 2
# A request is rejected if its worker finds it invalid within this time. A later error fails the diagnosis instead.
_VALIDATION_TIMEOUT_SECONDS = 3.0


@dataclass
class _ActiveDiagnosis:
    worker: WorkerClient
    monitor_task: asyncio.Task[None]
    is_cancelled: bool = False


class DiagnosisSupervisor:
    """The workers belong to `run_supervisor`, which ends them when the server stops."""

    def __init__(self, run_supervisor: RunSupervisor) -> None:
        self._run_supervisor = run_supervisor
        self._active: dict[tuple[str, str], _ActiveDiagnosis] = {}
        """By run id and diagnosis id."""
        self._lock = asyncio.Lock()

    async def start(self, run_id: str, request: DiagnosisRequest) -> Diagnosis:
        store = self._get_store(run_id)
        store.run_directory.require_replayable()
        diagnosis = store.create(request)
        async with self._lock:
            if len(self._active) >= MAX_DIAGNOSES:
                raise TooManyRuns(f"active diagnosis limit reached ({MAX_DIAGNOSES}); cancel one or wait for it")
            worker = await self._run_supervisor.start_worker()
            try:
                store.write(diagnosis)
            except OSError:
                await worker.kill()
                raise
            message = DiagnoseRun(path=store.run_directory.path, diagnosis=diagnosis)
            response = asyncio.create_task(worker.send_request(message))
            monitor_task = asyncio.create_task(self._monitor_worker(run_id, diagnosis.id, response))
            self._active[run_id, diagnosis.id] = _ActiveDiagnosis(worker, monitor_task)
        await asyncio.wait([response], timeout=_VALIDATION_TIMEOUT_SECONDS)
        if response.done() and (error := response.exception()):
            await self.delete(run_id, diagnosis.id)
            raise error
        return await self.get_diagnosis(run_id, diagnosis.id)

    async def get_diagnosis(self, run_id: str, diagnosis_id: str) -> Diagnosis:
        # Read before the file, so that a worker which finishes in between is not reported as interrupted.
        is_active = (run_id, diagnosis_id) in self._active
        return _correct_status(await asyncio.to_thread(self._get_store(run_id).read, diagnosis_id), is_active)

    async def list_diagnoses(self, run_id: str) -> list[Diagnosis]:
        active_before = set(self._active)
        diagnoses = await asyncio.to_thread(self._get_store(run_id).read_all)
        active = active_before | self._active.keys()
        return [_correct_status(diagnosis, (run_id, diagnosis.id) in active) for diagnosis in diagnoses]

    async def cancel(self, run_id: str, diagnosis_id: str) -> None:
        """End the diagnosis if it is active. Its rows so far are kept."""
        if active := self._active.get((run_id, diagnosis_id)):
            active.is_cancelled = True
            await active.worker.kill()
            await asyncio.shield(active.monitor_task)

    async def delete(self, run_id: str, diagnosis_id: str) -> None:
        await self.cancel(run_id, diagnosis_id)
        self._get_store(run_id).delete(diagnosis_id)

    async def _monitor_worker(self, run_id: str, diagnosis_id: str, response: asyncio.Task[object]) -> None:
        """Wait for the worker to exit, and store why if it did not finish."""
        active, rejection = self._active[run_id, diagnosis_id], None
        try:
            try:
                await response
            except InputError as error:
                rejection = str(error)
            await asyncio.shield(active.worker.exit_task)
            failure = {"status": "failed", "error": rejection or active.worker.exit_reason}
            with suppress(InputError, OSError):  # The run may have been deleted.
                store = self._get_store(run_id)
                if (diagnosis := store.read(diagnosis_id)).status == "running":
                    store.write(
                        diagnosis.model_copy(update={"status": "cancelled"} if active.is_cancelled else failure)
                    )
        finally:
            del self._active[run_id, diagnosis_id]

    def _get_store(self, run_id: str) -> DiagnosisStore:
        return DiagnosisStore(self._run_supervisor.repository.get_directory(run_id))


def _correct_status(diagnosis: Diagnosis, is_active: bool) -> Diagnosis:
    if diagnosis.status == "running" and not is_active:
        return diagnosis.model_copy(update={"status": "failed", "error": "the server stopped before it had finished"})
    return diagnosis
