"""Runs replicas on every core: in threads where the compiled loop releases the GIL, and otherwise in processes."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from threadpoolctl import threadpool_limits

from streamx_core.config.agent_config import MLP
from streamx_core.experiments.execution.isolation import IsolatedWorker, extend_timeout
from streamx_core.runtime.run import Run

# Restoring a replica holds the GIL for about a tenth of its time, so more threads would only wait.
_MAX_THREADS = 8
_WORKER_BASE_BYTES = 500 * 2**20
# A worker holds the checkpoint, its pickle, the run and the run's work arrays.
_STATE_COPIES = 8
_PREPARE_TIMEOUT_SECONDS = 60

type TaskRunner = Callable[[Sequence[Callable[[], Any]]], Iterator[Any]]
"""Runs tasks, starting them in order, and yields their results in order of completion."""

_is_prepared = False


@contextmanager
def open_task_runner(run: Run, prepare: Callable[[], None] | None) -> Iterator[TaskRunner]:
    """Yield a runner for replicas of `run`. Processes need `prepare`, which registers the user's code in each."""
    networks = {run.learner.design.actor_network, run.learner.design.critic_network}
    with ExitStack() as stack:
        if run.environment.compiled and networks == {MLP}:
            # Each replica's probe sets and restores this limit, which is not thread-safe unless it is already 1.
            stack.enter_context(threadpool_limits(1))
            threads = ThreadPoolExecutor(min(os.process_cpu_count() or 1, _MAX_THREADS))
            stack.callback(threads.shutdown, cancel_futures=True)
            yield lambda tasks: (future.result() for future in as_completed([threads.submit(task) for task in tasks]))
        elif prepare is None:
            yield lambda tasks: (task() for task in tasks)
        else:
            from streamx_core.experiments.execution.executors import open_pool  # Slow to import.

            pool = stack.enter_context(open_pool("local"))
            job_bytes = _WORKER_BASE_BYTES + _STATE_COPIES * sum(array.nbytes for array in run.state_dict().values())
            pool.run_on_each_machine(partial(_send_task, prepare, bool))
            yield lambda tasks: pool.run_jobs((partial(_send_task, prepare, task) for task in tasks), job_bytes)


def _send_task(prepare: Callable[[], None], task: Callable[[], Any], worker: IsolatedWorker) -> Any:
    # The task is unpickled only after `prepare`, since its commands may be a plugin's.
    list(worker.stream(partial(_prepare_worker, prepare)))
    (result,) = worker.stream(lambda: [task()])
    return result


def _prepare_worker(prepare: Callable[[], None]) -> tuple[()]:
    global _is_prepared
    if not _is_prepared:
        with extend_timeout(_PREPARE_TIMEOUT_SECONDS):
            prepare()
        _is_prepared = True
    return ()
