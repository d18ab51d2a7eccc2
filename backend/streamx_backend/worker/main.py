"""The worker: a process that computes one run and records it in the run's directory.

The supervisor, in the server process, starts the worker and sends it requests over a socket (see `messages`).
Telemetry does not go over that socket: the server reads it from the directory.

1. `_wait_for_run` handles requests until one gives the worker a run: a new one, a fork or a stored one.
2. `_serve_run` alternates between running steps and applying the user's commands.
3. The worker saves the run and exits when the socket closes, on SIGINT or SIGTERM, or soon after the run has ended.
"""

import math
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from queue import Empty, SimpleQueue

import numpy as np

from streamx_backend.console import announce_compilation, describe_error
from streamx_backend.plugins import load_plugins
from streamx_backend.worker.diagnosis import handle_diagnosis
from streamx_backend.worker.driver import RunDriver
from streamx_backend.worker.inspection import handle_inspection
from streamx_backend.worker.messages import (
    REQUEST_ADAPTER,
    ApplyCommand,
    CommitFork,
    CreateRun,
    DiagnoseRun,
    InspectRun,
    ListDefinitions,
    OpenRun,
    PrepareFork,
    ValidateExperiment,
    WorkerError,
    WorkerRequest,
    WorkerResponse,
)
from streamx_core.config.catalog import allow_missing_plugins, get_catalog
from streamx_core.envs.catalog import list_env_ids
from streamx_core.errors import InputError, NotRestorable
from streamx_core.store.errors import RunBusy, RunUnreadable
from streamx_core.store.folder import RunFolder, encode_json_lines
from streamx_core.store.forks import create_fork
from streamx_core.store.recording import Recording
from streamx_core.watchdog import interrupt_on_hang

# The timeout for acquiring a stored run's lock, which a worker of a terminated server may still hold.
_LOCK_TIMEOUT_SECONDS = 5.0
# The idle time after which buffered steps are written to Parquet.
_FLUSH_DELAY_SECONDS = 0.5
# The further idle time after which the worker of a finished or failed run exits.
_IDLE_TIMEOUT_SECONDS = 3.0
# The time that the main thread gets to save the run once the socket has closed.
_SHUTDOWN_TIMEOUT_SECONDS = 10.0
_NICENESS = 5


class SupervisorConnection:
    """The socket to the supervisor, with a background thread that reads its requests into the queue `requests`.

    None in the queue means "shut down". It is added when the socket closes, and on SIGINT or SIGTERM.
    """

    def __init__(self, supervisor_socket: socket.socket) -> None:
        self._socket = supervisor_socket
        # A subprocess that an environment starts must not keep the socket open.
        supervisor_socket.set_inheritable(False)
        self.requests: SimpleQueue[WorkerRequest | None] = SimpleQueue()
        self.is_compiling = False
        """While True, there are no unsaved steps, so the process exits as soon as the socket closes."""
        for signal_number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(signal_number, lambda *_: self.requests.put(None))
        threading.Thread(target=self._read_requests, daemon=True).start()

    def send_message(self, message: WorkerResponse | WorkerError) -> None:
        with suppress(ConnectionError):
            self._socket.sendall(encode_json_lines([message]))

    def on_compile(self) -> None:
        """Note that the engine has started to compile its kernels, which takes seconds and cannot be interrupted."""
        self.is_compiling = True
        announce_compilation()

    def _read_requests(self) -> None:
        try:
            # The plugins may not be imported yet. The run validates what depends on them.
            with suppress(ConnectionError), allow_missing_plugins():
                for line in self._socket.makefile("rb"):
                    if line.endswith(b"\n"):
                        self.requests.put(REQUEST_ADAPTER.validate_json(line))
        finally:
            self.requests.put(None)
        # The main thread normally exits during this sleep. If it has hung, it must not hold the run's lock forever.
        time.sleep(0 if self.is_compiling else _SHUTDOWN_TIMEOUT_SECONDS)
        os._exit(1)


def main(supervisor_socket: socket.socket, plugins: Sequence[str]) -> int:
    """Run the worker, and return its exit status. `plugins` are the user's modules, which add definitions."""
    connection = SupervisorConnection(supervisor_socket)
    os.dup2(2, 1)  # Sends what plugins and environments print to stderr, to keep it out of the server's stdout.
    # Workers are forked from one process, and inherit its global generator. Without reseeding, an environment that
    # draws from it instead of using its own seed would wrongly appear reproducible.
    np.random.seed()
    try:
        load_plugins(plugins)
        if recording := _wait_for_run(connection, plugins):
            with recording:  # On exit, saves the run and releases its lock.
                _serve_run(connection, recording)
    except (InputError, NotRestorable, OSError) as error:
        connection.send_message(WorkerError(message=describe_error(error), is_run_busy=isinstance(error, RunBusy)))
        return 1
    return 0


def _wait_for_run(connection: SupervisorConnection, plugins: Sequence[str]) -> Recording | None:
    """Handle requests until one opens or creates a run, and return its recording. Return None on shutdown."""
    while request := connection.requests.get():
        match request:
            case ListDefinitions():
                connection.send_message(_list_definitions(plugins))
            case ValidateExperiment():
                connection.send_message(_validate_experiment(request))
            case InspectRun():
                connection.send_message(handle_inspection(request))
            case DiagnoseRun():
                connection.is_compiling = True  # It has no steps to save either.
                handle_diagnosis(request, plugins, connection.send_message, lambda: not connection.requests.empty())
                return None
            case OpenRun():
                return Recording.resume(RunFolder(request.path), connection.on_compile, _LOCK_TIMEOUT_SECONDS)
            case CreateRun() | PrepareFork():
                try:
                    if isinstance(request, CreateRun):
                        recording = Recording.create(RunFolder(request.path), request.spec, plugins)
                    else:
                        recording = _prepare_and_commit_fork(connection, request)
                except RunUnreadable:
                    raise  # The request is valid but the parent's files are not, so `main` reports a fatal error.
                except InputError as error:
                    connection.send_message(WorkerResponse(rejection=str(error)))
                else:
                    connection.send_message(WorkerResponse())
                    return recording
    return None


def _list_definitions(plugins: Sequence[str]) -> WorkerResponse:
    catalog = get_catalog()
    modules = {*plugins, *(str(info.module) for _, info in catalog.select_plugins().iter_entries())}
    files = {getattr(sys.modules.get(name), "__file__", None) or name for name in modules}
    return WorkerResponse(
        environments=list_env_ids(with_extras=True), catalog=catalog, plugin_files=[*map(Path, files)]
    )


def _validate_experiment(request: ValidateExperiment) -> WorkerResponse:
    from streamx_core.experiments.runner import check_experiment  # Slow to import, and rarely needed.

    try:
        check_experiment(request.experiment)
    except InputError as error:
        return WorkerResponse(rejection=str(error))
    return WorkerResponse()


def _prepare_and_commit_fork(connection: SupervisorConnection, request: PrepareFork) -> Recording:
    """Create a fork in two phases, so that the supervisor can start several forks together, or none of them.

    This restores the parent's state, responds to `PrepareFork`, and waits for `CommitFork`, to which `_wait_for_run`
    responds. Any other request, or a shutdown, removes the fork's files and exits the process.
    """

    def wait_for_commit() -> None:
        connection.is_compiling = False
        connection.send_message(WorkerResponse())
        if not isinstance(connection.requests.get(), CommitFork):
            raise SystemExit

    parent, target = RunFolder(request.parent), RunFolder(request.path)
    return create_fork(request.plan, parent, target, connection.on_compile, wait_for_commit)


def _serve_run(connection: SupervisorConnection, recording: Recording) -> None:
    """Run steps and apply commands until shutdown. A waiting command is always handled before more steps."""
    recording.compile(connection.on_compile)
    connection.is_compiling = False
    # The run can use a whole core for hours, so it gets a lower priority than the server and runs that are starting.
    os.nice(_NICENESS)
    driver = RunDriver(recording, has_pending_request=lambda: not connection.requests.empty())
    wait_seconds = 0.0  # Until steps are due. Infinite while the run is paused or has ended.
    with interrupt_on_hang(driver.get_progress_marker):
        while True:
            try:
                if wait_seconds == math.inf:
                    request = _wait_while_idle(connection, recording)
                else:
                    request = connection.requests.get(timeout=wait_seconds)
            except Empty:
                wait_seconds = driver.run_iteration()
                continue
            if not isinstance(request, ApplyCommand):
                return  # None, for shutdown. A worker that has a run is sent no other request.
            connection.send_message(_apply_command(request, recording, driver))
            wait_seconds = 0.0


def _apply_command(request: ApplyCommand, recording: Recording, driver: RunDriver) -> WorkerResponse:
    try:
        with driver.monitor_for_hangs():  # An `evaluate` command steps the environment.
            response = WorkerResponse(result=recording.apply(request.command))
    except InputError as error:
        response = WorkerResponse(rejection=str(error))
    # Before the response is sent, so that a client which then reads the run's state sees the command's effect.
    recording.publish(driver.speed)
    return response


def _wait_while_idle(connection: SupervisorConnection, recording: Recording) -> WorkerRequest | None:
    """Return the next request while the run has no steps to run, or None if the worker should exit.

    A paused run keeps its worker. One that has finished or failed keeps it only for `_IDLE_TIMEOUT_SECONDS`.
    """
    with suppress(Empty):
        return connection.requests.get(timeout=_FLUSH_DELAY_SECONDS)
    recording.flush()
    with suppress(Empty):
        return connection.requests.get(timeout=None if recording.run.status == "paused" else _IDLE_TIMEOUT_SECONDS)
    return None
