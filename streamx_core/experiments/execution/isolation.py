"""Runs tasks in a child process, so that a crash or a hang fails one task and not the experiment.

The parent enforces the hang timeout, because a child that hangs in native code cannot interrupt itself.
"""

import math
import os
import signal
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection, Pipe
from typing import Any, Literal

import cloudpickle  # type: ignore[import-untyped]
import psutil

from streamx_core.errors import InputError
from streamx_core.limits import HANG_SECONDS

# Added to the hang timeout while a worker imports libraries, or reads a series for the first time.
STARTUP_TIMEOUT_SECONDS = 60
_TICK_SECONDS = 0.25
_EXIT_TIMEOUT_SECONDS = 2
# The child leaves Ctrl-C to its parent, and imports the engine while it has no task yet.
_PROGRAM = (
    "import signal; signal.signal(signal.SIGINT, signal.SIG_IGN); "
    "from streamx_core.experiments.execution import isolation, trial; isolation.serve_tasks()"
)
# There is one worker per core, and each thread of a pool reserves memory.
_THREAD_LIMITS = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")

MessageKind = Literal["heartbeat", "timeout_extension", "item", "done", "error"]


class WorkerFailure(OSError):
    """The worker process crashed, or was killed for exceeding the hang timeout."""


class IsolatedWorker:
    """A child process that runs one task at a time. After a failure, the next task starts a new process."""

    def __init__(self, hang_seconds: int) -> None:
        self._hang_seconds = hang_seconds
        self._child: tuple[subprocess.Popen[bytes], Connection] | None = None
        self._lock, self._is_closed = threading.Lock(), False

    def start(self) -> tuple[subprocess.Popen[bytes], Connection]:
        """Start the process, unless it is running."""
        with self._lock:
            if self._is_closed:
                raise RuntimeError("the worker is closed")
            if self._child is None or self._child[0].poll() is not None:
                connection, child_end = Pipe()
                with child_end:
                    process = subprocess.Popen(
                        [sys.executable, "-P", "-c", _PROGRAM, str(child_end.fileno()), str(os.getpid())],
                        stdin=subprocess.DEVNULL,
                        pass_fds=[child_end.fileno()],
                        env=_THREAD_LIMITS | os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
                    )
                self._child = process, connection
            return self._child

    def stream[T](self, task: Callable[[], Iterable[T]]) -> Iterator[T]:
        """Yield the items of `task()` as the child produces them, and raise what it raises, or `WorkerFailure`."""
        process, connection = self.start()
        try:
            connection.send_bytes(cloudpickle.dumps(task))
            error = yield from self._receive_items(process, connection)
        except EOFError, ConnectionError:
            with suppress(subprocess.TimeoutExpired):
                process.wait(_EXIT_TIMEOUT_SECONDS)
            _kill_tree(process)
            raise WorkerFailure(_describe_exit(process.returncode)) from None
        except BaseException:
            _kill_tree(process)
            raise
        if error:
            raise error

    def close(self) -> None:
        """Kill the process. It may be called from another thread than `stream`."""
        with self._lock:
            self._is_closed = True
            if self._child:
                _kill_tree(self._child[0])

    def _receive_items(self, process: subprocess.Popen[bytes], connection: Connection) -> Any:
        """Yield the task's items, and return its exception or None."""
        timeout, remaining = self._hang_seconds or math.inf, math.inf
        while True:
            # Counts ticks rather than elapsed time, so that a suspended machine is not treated as a hang.
            while not connection.poll(_TICK_SECONDS):
                if process.poll() is not None:
                    raise EOFError  # A process that the child forked can keep the pipe open.
                if (remaining := remaining - _TICK_SECONDS) <= 0:
                    raise WorkerFailure(f"its process hung: no progress for {timeout} s ({HANG_SECONDS.variable})")
            kind, content = cloudpickle.loads(connection.recv_bytes())
            if kind in ("done", "error"):
                return content
            remaining = timeout + content if kind == "timeout_extension" else max(remaining, timeout)
            if kind == "item":
                yield content


def _kill_tree(process: subprocess.Popen[bytes]) -> None:
    """Kill `process` and its descendants, such as an environment's simulator."""
    descendants = list[psutil.Process]()
    with suppress(psutil.Error):
        descendants = psutil.Process(process.pid).children(recursive=True) if process.poll() is None else []
    process.kill()
    for descendant in descendants:
        with suppress(psutil.Error):
            descendant.kill()
    process.wait()


def _describe_exit(code: int) -> str:
    if code >= 0:
        return f"its process exited with status {code}"
    hint = ", possibly for lack of memory" if -code == signal.SIGKILL else ""
    return f"its process crashed with signal {-code} ({signal.strsignal(-code)}){hint}"


# The rest runs in the child. In any other process, `watch_progress` and `extend_timeout` have no effect.
_parent: Connection | None = None
_send_lock = threading.Lock()
_get_progress: Callable[[], object] | None = None


@contextmanager
def watch_progress(get_progress: Callable[[], object]) -> Iterator[None]:
    """Within the block, restart the hang timeout whenever `get_progress()` changes."""
    global _get_progress
    previous, _get_progress = _get_progress, get_progress
    try:
        yield
    finally:
        _get_progress = previous


@contextmanager
def extend_timeout(seconds: float) -> Iterator[None]:
    """Add `seconds` to the hang timeout of a block that reports no progress."""
    _send_message("timeout_extension", seconds)
    try:
        yield
    finally:
        _send_message("timeout_extension", 0)


def serve_tasks() -> None:
    global _parent
    descriptor, parent_pid = map(int, sys.argv[1:])
    del sys.argv[1:]
    os.set_inheritable(descriptor, False)
    _parent = Connection(descriptor)
    threading.Thread(target=_send_heartbeats, args=[parent_pid], daemon=True).start()
    with suppress(EOFError, ConnectionError):
        while True:
            _run_task(_parent.recv_bytes())


def _run_task(pickled_task: bytes) -> None:
    try:
        # Unpickling imports the task's modules.
        with extend_timeout(STARTUP_TIMEOUT_SECONDS):
            task = cloudpickle.loads(pickled_task)
        for item in task():
            _send_message("item", item)
    except Exception as error:
        if not isinstance(error, InputError):
            error.add_note(f"In the worker:\n{traceback.format_exc()}")
        try:
            cloudpickle.loads(cloudpickle.dumps(error))
        except Exception:
            error = RuntimeError(traceback.format_exc())
        _send_message("error", error)
    else:
        _send_message("done")


def _send_heartbeats(parent_pid: int) -> None:
    """Send a heartbeat whenever the task makes progress, and exit the process when `parent_pid` has exited."""
    previous = None
    while os.getppid() == parent_pid:
        time.sleep(_TICK_SECONDS)
        if (get_progress := _get_progress) and (progress := get_progress()) != previous:
            previous = progress
            with suppress(ConnectionError):
                _send_message("heartbeat")
    os._exit(1)


def _send_message(kind: MessageKind, content: object = None) -> None:
    if _parent is None:
        return
    if kind in ("done", "error"):
        # An idle worker is killed, which would lose what an environment has printed.
        with suppress(OSError, ValueError):
            sys.stdout.flush()
    message = cloudpickle.dumps((kind, content))
    with _send_lock:
        _parent.send_bytes(message)
