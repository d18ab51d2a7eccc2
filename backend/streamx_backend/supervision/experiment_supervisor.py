"""Runs each active experiment in a subprocess, up to a limit on their number."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

from streamx_backend.errors import ExperimentNotFound, TooManyRuns, Unavailable
from streamx_backend.repositories.experiments import ExperimentRepository
from streamx_backend.supervision.experiment_process import ExperimentProcess
from streamx_backend.supervision.run_supervisor import RunSupervisor
from streamx_backend.worker.messages import ValidateExperiment
from streamx_core.experiments.definition import Experiment
from streamx_core.protocol.messages import ACTIVE_EXPERIMENT_STATUSES, ExperimentDetail

# Each experiment has one worker per core, so more would only compete for cores and memory.
MAX_EXPERIMENTS = 2


class ExperimentSupervisor:
    def __init__(self, run_supervisor: RunSupervisor, plugins: Sequence[str]) -> None:
        self.repository = ExperimentRepository(run_supervisor.repository.path)
        self._run_supervisor, self._plugins = run_supervisor, plugins
        self._processes: dict[str, ExperimentProcess] = {}
        """The latest process of each experiment, which may have exited."""
        self._lock = asyncio.Lock()

    async def list_details(self) -> list[ExperimentDetail]:
        """Return the detail of every experiment, newest first."""
        details = []
        for experiment_id in await asyncio.to_thread(self.repository.list_ids):
            with suppress(ExperimentNotFound, FileNotFoundError):
                details.append(await self.get_detail(experiment_id))
        return sorted(details, key=lambda detail: -detail.started)

    async def get_detail(self, experiment_id: str) -> ExperimentDetail:
        """Return the stored detail of an experiment, with its status corrected by the state of its process."""
        # Read before the directory, so that a process which exits in between is not reported as stopped.
        is_active, process = self._is_active(experiment_id), self._processes.get(experiment_id)
        detail = await asyncio.to_thread(self.repository.get_detail, experiment_id)
        if is_active and process and not process.is_stopping and detail.status not in ACTIVE_EXPERIMENT_STATUSES:
            # It counts towards the limit from its process's start to its exit.
            return detail.model_copy(update={"status": "starting" if detail.status == "stopped" else "running"})
        if process and process.error and detail.status == "stopped":
            return detail.model_copy(update={"status": "failed", "error": process.error})
        return detail

    async def start(self, experiment: Experiment) -> str:
        """Validate and start `experiment`, and return its id."""
        await self._validate_experiment(experiment)
        async with self._lock:
            self._require_capacity()
            experiment_id = await asyncio.to_thread(self.repository.add, experiment)
            await self._start_process(experiment_id)
        return experiment_id

    async def resume(self, experiment_id: str) -> None:
        """Restart an experiment. This has no effect if it is active, or finished with no failed seed."""
        if await self._can_resume(experiment_id):
            manifest = await asyncio.to_thread(self.repository.get_directory(experiment_id).read_manifest)
            # The upload that a series names may be gone. The experiment's process checks its own copy.
            if not manifest.data:
                await self._validate_experiment(manifest.experiment)
            async with self._lock:
                if await self._can_resume(experiment_id):
                    await self._stop_process(experiment_id)
                    self._require_capacity()
                    await asyncio.to_thread(self.repository.clear_failure, experiment_id)
                    await self._start_process(experiment_id)

    async def stop(self, experiment_id: str) -> None:
        async with self._lock:
            await self._stop_process(experiment_id)
            if (await self.get_detail(experiment_id)).status in ACTIVE_EXPERIMENT_STATUSES:
                raise Unavailable("another process, such as streamx experiment, is running it. Stop it there")

    async def delete(self, experiment_id: str) -> None:
        async with self._lock:
            await self._stop_process(experiment_id)
            await asyncio.to_thread(self.repository.delete, experiment_id)
            self._processes.pop(experiment_id, None)

    async def close(self) -> None:
        await asyncio.gather(*(process.stop() for process in self._processes.values()))

    async def _validate_experiment(self, experiment: Experiment) -> None:
        """Validate `experiment` in a worker, since only workers import the engine and the plugins."""
        await self._run_supervisor.query_worker(ValidateExperiment(experiment=experiment))

    async def _can_resume(self, experiment_id: str) -> bool:
        detail = await self.get_detail(experiment_id)
        return detail.status in ("stopped", "failed") or (detail.status == "finished" and detail.seeds_failed > 0)

    async def _start_process(self, experiment_id: str) -> None:
        path = self.repository.get_directory(experiment_id).path
        self._processes[experiment_id] = await ExperimentProcess.start(path, self._plugins)

    async def _stop_process(self, experiment_id: str) -> None:
        if process := self._processes.get(experiment_id):
            await process.stop()

    def _is_active(self, experiment_id: str) -> bool:
        return experiment_id in self._processes and not self._processes[experiment_id].exit_task.done()

    def _require_capacity(self) -> None:
        if sum(map(self._is_active, self._processes)) >= MAX_EXPERIMENTS:
            raise TooManyRuns(f"active experiment limit reached ({MAX_EXPERIMENTS}); stop one or wait for it to finish")
