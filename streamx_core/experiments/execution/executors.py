"""Pools that run an experiment's jobs on local cores or on Ray. Every job runs in an `IsolatedWorker`."""

import logging
import os
import uuid
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, closing, contextmanager
from importlib import import_module
from itertools import islice
from typing import Any, Literal, Protocol
from unittest.mock import patch

import joblib

from streamx_core.errors import InputError
from streamx_core.experiments.execution.isolation import IsolatedWorker
from streamx_core.extras import require_extra
from streamx_core.limits import HANG_SECONDS, get_available_memory

Backend = Literal["local", "ray"]
type Job[T] = Callable[[IsolatedWorker], T]

# The private parts of Ray that are patched.
RAY_CLUSTER_FLAG = "ray._private.ray_constants.ENABLE_RAY_CLUSTER"
RAY_API_SERVER_HOOK = "ray._private.node.Node.start_api_server"

_IDLE_WORKER_BYTES = 400 * 2**20
# Enough queued tasks for an autoscaler to see demand.
_MIN_PENDING_RAY_TASKS = 256


class Pool(Protocol):
    def run_on_each_machine[T](self, job: Job[T]) -> list[T]: ...

    def run_jobs[T](self, jobs: Iterable[Job[T]], job_bytes: int) -> Iterator[T]:
        """Yield results in order of completion. `job_bytes` is the estimated memory of a worker that runs one."""

    def close(self) -> None:
        """Free the workers' memory on this machine. No job can follow."""


@contextmanager
def open_pool(backend: Backend) -> Iterator[Pool]:
    if backend not in ("local", "ray"):
        raise InputError(f'backend: should be "local" or "ray", not "{backend}"')
    with _open_ray_pool() if backend == "ray" else closing(_LocalPool()) as pool:
        yield pool


class _LocalPool:
    def __init__(self) -> None:
        self._available_bytes, hang_seconds = get_available_memory(), HANG_SECONDS.read_value()
        self._workers = [IsolatedWorker(hang_seconds) for _ in range(self._count_workers(_IDLE_WORKER_BYTES))]
        self._threads = ThreadPoolExecutor(len(self._workers))

    def run_on_each_machine[T](self, job: Job[T]) -> list[T]:
        # Start every worker, so that the others import the engine while the first runs the job.
        for worker in self._workers:
            worker.start()
        return [job(self._workers[0])]

    def run_jobs[T](self, jobs: Iterable[Job[T]], job_bytes: int) -> Iterator[T]:
        while len(self._workers) > self._count_workers(job_bytes):
            self._workers.pop().close()
        queued, active = iter(jobs), dict[Future[T], IsolatedWorker]()

        def submit_next_job(worker: IsolatedWorker) -> None:
            if job := next(queued, None):
                active[self._threads.submit(job, worker)] = worker

        for worker in self._workers:
            submit_next_job(worker)
        while active:
            for future in wait(active, return_when=FIRST_COMPLETED).done:
                submit_next_job(active.pop(future))
                yield future.result()

    def close(self) -> None:
        for worker in self._workers:
            worker.close()
        self._threads.shutdown()

    def _count_workers(self, worker_bytes: int) -> int:
        return max(min(int(joblib.cpu_count()), self._available_bytes // worker_bytes), 1)


class _RayPool:
    def __init__(self, ray: Any) -> None:
        self._ray, self._remote = ray, ray.remote(_run_in_ray_worker)
        self._arguments = uuid.uuid4().hex, HANG_SECONDS.read_value()

    def run_on_each_machine[T](self, job: Job[T]) -> list[T]:
        node_affinity = self._ray.util.scheduling_strategies.NodeAffinitySchedulingStrategy
        nodes = [node["NodeID"] for node in self._ray.nodes() if node["Alive"] and node["Resources"].get("CPU")]
        remotes = [self._remote.options(scheduling_strategy=node_affinity(node, soft=True)) for node in nodes]
        # A cluster that scales from zero has no such node yet.
        return list(self._gather(remote.remote(job, *self._arguments) for remote in remotes or [self._remote]))

    def run_jobs[T](self, jobs: Iterable[Job[T]], job_bytes: int) -> Iterator[T]:
        return self._gather(self._remote.remote(job, *self._arguments) for job in jobs)

    def close(self) -> None:
        """Ray manages its workers."""

    def _gather(self, submissions: Iterator[Any]) -> Iterator[Any]:
        ray, pending = self._ray, list[Any]()
        max_pending = max(2 * int(ray.cluster_resources().get("CPU", 0)), _MIN_PENDING_RAY_TASKS)
        try:
            while pending := [*pending, *islice(submissions, max_pending - len(pending))]:
                (ready,), pending = ray.wait(pending)
                yield ray.get(ready)
        except ray.exceptions.RayTaskError as error:
            raise error.cause from None
        except ray.exceptions.RayError as error:
            # A seed's crash ends only its `IsolatedWorker`, so this is a cluster failure.
            raise OSError(f"Ray could not run a task: {error}") from None
        finally:
            for call in pending:
                ray.cancel(call)


# By pool id, in a Ray worker. A later pool gets a new process, which imports the user's code again.
_ray_workers: dict[str, IsolatedWorker] = {}


def _run_in_ray_worker[T](job: Job[T], pool_id: str, hang_seconds: int) -> T:
    # Imported by name, because Ray sends this function with a copy of its globals.
    workers: dict[str, IsolatedWorker] = import_module(__name__)._ray_workers
    if pool_id not in workers:
        while workers:
            workers.popitem()[1].close()
        workers[pool_id] = IsolatedWorker(hang_seconds)
    return job(workers[pool_id])


@contextmanager
def _open_ray_pool() -> Iterator[Pool]:
    """Use the Ray that this program has joined, or the cluster at RAY_ADDRESS, or else a private one."""
    require_extra("ray", "ray", needed_by="--backend ray")
    ray = import_module("ray")
    with ExitStack() as stack:
        if not ray.is_initialized():
            stack.callback(ray.shutdown)
            if os.environ.get("RAY_ADDRESS", "local") in ("", "local"):
                _start_private_ray(ray, stack)
            else:
                ray.init(logging_level=logging.ERROR)
        yield _RayPool(ray)


def _start_private_ray(ray: Any, stack: ExitStack) -> None:
    """Start Ray on loopback, with no outbound traffic. Fails before starting if Ray renames a patched name."""
    variables = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
    stack.enter_context(patch.dict(os.environ, variables))
    stack.enter_context(patch(RAY_CLUSTER_FLAG, False))
    # Even with the dashboard and usage statistics off, Ray's API server would query cloud metadata addresses. So would
    # TPU detection, on a machine that has TPUs.
    with patch(RAY_API_SERVER_HOOK):
        options = {"include_dashboard": False, "resources": {"TPU": 0}, "logging_level": logging.ERROR}
        ray.init("local", num_cpus=joblib.cpu_count(), num_gpus=0, **options)
