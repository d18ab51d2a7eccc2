"""Allocates a worker process to each run that needs one, and restarts workers that crash."""

import asyncio
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Coroutine, Iterable, Sequence
from contextlib import asynccontextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

from streamx_backend.console import print_message
from streamx_backend.errors import RunNotFound, TooManyRuns, Unavailable
from streamx_backend.repositories.base import remove_entry
from streamx_backend.repositories.runs import RunRepository
from streamx_backend.supervision.attached_runs import AttachedRuns
from streamx_backend.supervision.worker_client import WorkerClient, WorkerExited
from streamx_backend.worker.messages import (
    ApplyCommand,
    CommitFork,
    CreateRun,
    ListDefinitions,
    OpenRun,
    PrepareFork,
    WorkerRequest,
    WorkerResponse,
)
from streamx_core.config.catalog import allow_missing_plugins, get_catalog, set_catalog
from streamx_core.config.command_timing import resolve_exploration_steps
from streamx_core.config.commands import Command, parse_command
from streamx_core.config.events import CommandResult
from streamx_core.config.plugin_usage import resolve_plugin_signals
from streamx_core.config.run_spec import RunSpec
from streamx_core.errors import InputError, quote_value
from streamx_core.protocol.messages import Status
from streamx_core.protocol.upload import DATA_FILE
from streamx_core.store.errors import RunBusy, RunUnreadable, make_unreadable_error
from streamx_core.store.folder import RunFolder
from streamx_core.store.fork_plan import ForkPlan

MAX_CRASHES = 3
RESPONSE_TIMEOUT_SECONDS = 55


class RunSupervisor:
    def __init__(self, repository: RunRepository, plugins: Sequence[str], max_runs: int) -> None:
        self.repository, self._plugins, self._max_runs = repository, plugins, max_runs
        self.environments: list[str] = []
        self._plugin_files: list[Path] = []
        self._catalog_time = 0.0
        self.workers: dict[str, WorkerClient] = {}
        self.worker_errors: dict[str, str] = {}
        """Why a run's worker exited, by run id. Unlike a failed run, this is temporary: the next command retries."""
        self.attached_runs = AttachedRuns()
        self._all_workers: set[WorkerClient] = set()
        self._allocation_lock = asyncio.Lock()
        self._command_locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._crash_counts: dict[str, tuple[int, int]] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    async def resume_runs(self) -> None:
        """Start a worker for each run that was running when the previous server stopped."""
        self._run_in_background(asyncio.to_thread(self.repository.remove_incomplete_entries))
        for run_id in self.repository.list_ids():
            with suppress(InputError):
                self.repository.get_directory(run_id).require_replayable()
                # A power failure can leave a run without a status, which its worker then recomputes.
                if self._read_status(run_id) in ("running", None):
                    await self._ensure_worker(run_id)

    async def load_catalog(self) -> None:
        """Get the catalog and the environment ids from a worker. A plugin that cannot be imported raises here."""
        start_time, worker = time.time(), await self.start_worker()
        response = await worker.send_request(ListDefinitions())
        await worker.shut_down()
        self.environments, self._plugin_files = response.environments, response.plugin_files
        self._catalog_time = start_time
        set_catalog(response.catalog or get_catalog())

    async def refresh_catalog(self) -> None:
        """Load the catalog again if a plugin has been edited, since every new worker imports the edited file."""
        # A file's timestamp can lag the clock by a tick of the kernel.
        if any(file.exists() and file.stat().st_mtime > self._catalog_time - 0.05 for file in self._plugin_files):
            await self.load_catalog()

    async def query_worker(
        self, request: WorkerRequest, timeout_message: str = "the environment did not respond"
    ) -> WorkerResponse:
        """Send `request` to a temporary worker that has no run, and return its response."""
        worker = await self.start_worker()
        try:
            async with asyncio.timeout(RESPONSE_TIMEOUT_SECONDS):
                return await worker.send_request(request)
        except TimeoutError:
            raise Unavailable(f"{timeout_message} within {RESPONSE_TIMEOUT_SECONDS} s") from None
        finally:
            self._run_in_background(worker.shut_down())

    def find_unfinished_run(self, spec: RunSpec) -> str | None:
        """Return the id of a running or else a paused run of `spec` that is not a fork, or None."""
        expected = resolve_exploration_steps(resolve_plugin_signals(spec)).with_series(file=DATA_FILE)
        for run_id in dict.fromkeys([*self.workers, *self.repository.list_ids()]):
            with suppress(InputError):
                manifest = self.repository.get_directory(run_id).manifest
                is_match = resolve_exploration_steps(manifest.spec) == expected and not manifest.lineage
                if is_match and (run_id in self.workers or self._read_status(run_id) == "paused"):
                    return run_id
        return None

    async def create(self, spec: RunSpec) -> str:
        """Start a run of `spec`, and return its id."""
        run_id = self.repository.generate_id(spec.env)
        timeout_message = f"env: {spec.env} did not start within {RESPONSE_TIMEOUT_SECONDS} s"
        async with self._allocate_new_runs([run_id], timeout_message) as workers:
            await workers[0].send_request(CreateRun(path=self.repository.path / run_id, spec=spec))
        return run_id

    async def fork(self, parent: RunFolder, plans: Sequence[ForkPlan]) -> list[str]:
        """Start a fork of `parent` for each of `plans`, and return their ids. If one is rejected, none is created."""
        run_ids = [self.repository.generate_id(parent.manifest.spec.env) for _ in plans]
        requests = [
            PrepareFork(path=self.repository.path / run_id, parent=parent.path, plan=plan)
            for run_id, plan in zip(run_ids, plans, strict=True)
        ]
        timeout_message = f"the fork was not ready within {RESPONSE_TIMEOUT_SECONDS} s. streamx fork has no timeout"
        try:
            async with self._allocate_new_runs(run_ids, timeout_message) as workers:
                await _send_requests(workers, requests)
                await _send_requests(workers, [CommitFork() for _ in workers])
        except InputError:
            if not parent.manifest_file.exists():
                raise RunNotFound(
                    f"the run {quote_value(parent.path.name)} was deleted while it was being forked"
                ) from None
            raise
        return run_ids

    def parse_command(self, run_id: str, data: object) -> Command:
        """Validate `data` as a command. An attached run's script checks the names of its own actions and parameters."""
        with allow_missing_plugins() if self.repository.get_directory(run_id).manifest.attachment else nullcontext():
            return parse_command(data)

    async def send_command(self, run_id: str, command: Command) -> CommandResult:
        """Apply `command` to a run, starting a worker if it has none. A run's commands are handled one at a time."""
        self.repository.require_entry(run_id)
        try:
            async with asyncio.timeout(RESPONSE_TIMEOUT_SECONDS), self._command_locks[run_id]:
                return await self._deliver_command(run_id, command)
        except TimeoutError:
            raise Unavailable(
                f"the run did not respond within {RESPONSE_TIMEOUT_SECONDS} s. The command may still take effect later"
            ) from None

    async def delete(self, run_id: str) -> None:
        directory = self.repository.get_directory(run_id)
        with suppress(RunUnreadable):
            # The lock of a script on another machine may not be visible here.
            if directory.manifest.attachment and self.attached_runs.is_active(directory):
                raise RunBusy(f"{run_id} is being written by its script. End the script first")
        async with self._allocation_lock:
            if worker := self.workers.pop(run_id, None):
                await worker.kill()
            lock = await asyncio.to_thread(self.repository.acquire_lock, run_id)
            # Not in a thread, so that no handler on the event loop sees the directory vanish while it reads it.
            deleted_path = self.repository.mark_deleted(run_id, lock)
        for table in (self.worker_errors, self._crash_counts, self._command_locks):
            table.pop(run_id, None)
        await asyncio.to_thread(remove_entry, deleted_path)

    async def close(self) -> None:
        """Shut down every worker, which saves its run. The next server resumes the runs that were running."""
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*(worker.shut_down() for worker in self._all_workers))

    @asynccontextmanager
    async def _allocate_new_runs(
        self, run_ids: Sequence[str], timeout_message: str
    ) -> AsyncIterator[list[WorkerClient]]:
        """Yield a worker for each of `run_ids`. If the block raises, kill them and remove what they wrote."""
        workers: list[WorkerClient] = []
        try:
            async with self._allocation_lock:
                for run_id in run_ids:
                    workers.append(await self._allocate_worker(run_id))
            async with asyncio.timeout(RESPONSE_TIMEOUT_SECONDS):
                yield workers
        except Exception as error:
            for run_id, worker in zip(run_ids, workers, strict=False):
                self.workers.pop(run_id, None)
                await worker.kill()
                await asyncio.to_thread(remove_entry, self.repository.path / run_id)
            if isinstance(error, TimeoutError):
                raise Unavailable(timeout_message) from None
            raise
        for run_id, worker in zip(run_ids, workers, strict=True):
            self._run_in_background(self._monitor_worker(run_id, worker))

    async def _deliver_command(self, run_id: str, command: Command) -> CommandResult:
        """Send `command` to the run's worker, and retry with a new worker if that one crashes."""
        attempts_left = MAX_CRASHES
        while True:
            directory = self.repository.get_directory(run_id)
            if directory.manifest.attachment:
                return await self.attached_runs.send_command(directory, command)
            directory.require_not_failed()
            try:
                log_size = directory.commands_file.stat().st_size
            except OSError as error:
                raise make_unreadable_error(directory.commands_file, error) from None
            worker = await self._ensure_worker(run_id)
            try:
                result = (await worker.send_request(ApplyCommand(command=command))).result
                assert result
                return result
            except WorkerExited as error:
                self.repository.require_entry(run_id)
                attempts_left -= 1
                if worker.fatal_error or not attempts_left:
                    raise
                # A retry is safe if the command never reached the log, or if it has an id to deduplicate by.
                if command.id is None and directory.commands_file.stat().st_size != log_size:
                    raise Unavailable(f"{error} while it handled the command. See the run's events") from None

    async def _ensure_worker(self, run_id: str) -> WorkerClient:
        """Return the worker of a stored run, and start one if it has none."""
        async with self._allocation_lock:
            worker = self.workers.get(run_id)
            if worker is None or worker.exit_task.done():
                path = self.repository.get_directory(run_id).path
                self.workers.pop(run_id, None)
                worker = await self._allocate_worker(run_id)
                worker.send_message(OpenRun(path=path))
                self.worker_errors.pop(run_id, None)
                self._run_in_background(self._monitor_worker(run_id, worker))
            return worker

    async def _allocate_worker(self, run_id: str) -> WorkerClient:
        if len(self.workers) >= self._max_runs:
            self._evict_idle_worker()
        self.workers[run_id] = await self.start_worker()
        return self.workers[run_id]

    def _evict_idle_worker(self) -> None:
        """Shut down the worker of one run that is not running, or raise `TooManyRuns`."""
        for run_id, worker in self.workers.items():
            if not worker.has_pending_request and self._read_status(run_id) not in ("running", None):
                self._run_in_background(self.workers.pop(run_id).shut_down())
                return
        raise TooManyRuns(f"active run limit reached (max_runs={self._max_runs}); pause a run or raise --max-runs")

    async def start_worker(self) -> WorkerClient:
        """Start a worker that has no run yet. `close` shuts it down."""
        worker = await WorkerClient.start(self._plugins)
        self._all_workers.add(worker)
        worker.exit_task.add_done_callback(lambda _: self._all_workers.discard(worker))
        return worker

    async def _monitor_worker(self, run_id: str, worker: WorkerClient) -> None:
        """Wait for `worker` to exit. If it crashed, restart it, or record why the run has stopped."""
        await asyncio.shield(worker.exit_task)
        if self.workers.get(run_id) is not worker:
            return
        del self.workers[run_id]
        if worker.exit_code == 0 or (worker.fatal_error and worker.fatal_error.is_run_busy):
            return
        if worker.fatal_error or self._record_crash(run_id):
            self.worker_errors[run_id] = worker.exit_reason
            print_message(f"Run {run_id} has stopped: {worker.exit_reason}")
        elif self._read_status(run_id) == "running":
            print_message(f"Resuming run {run_id}: {worker.exit_reason}")
            with suppress(TooManyRuns, RunNotFound):
                await self._ensure_worker(run_id)

    def _record_crash(self, run_id: str) -> bool:
        """Count a crash, and return whether to give up: after `MAX_CRASHES` crashes with no new maximum step."""
        try:
            step = self.repository.get_directory(run_id).progress().step
        except InputError:
            return True
        max_step, count = self._crash_counts.get(run_id, (-1, 0))
        self._crash_counts[run_id] = (step, 1) if step > max_step else (max_step, count + 1)
        return self._crash_counts[run_id][1] >= MAX_CRASHES

    def _read_status(self, run_id: str) -> Status | None:
        try:
            return self.repository.get_directory(run_id).progress().status
        except InputError:
            return None

    def _run_in_background(self, coroutine: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(coroutine)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)


async def _send_requests(workers: Iterable[WorkerClient], requests: Iterable[WorkerRequest]) -> None:
    await asyncio.gather(*map(WorkerClient.send_request, workers, requests, strict=True))
