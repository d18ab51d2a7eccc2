"""Starts a worker process, and exchanges messages with it over a socket."""

import asyncio
import multiprocessing
import multiprocessing.forkserver
import os
import signal
import socket
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from multiprocessing.process import BaseProcess

from streamx_backend.errors import Unavailable
from streamx_backend.supervision import subprocesses
from streamx_backend.worker.messages import WORKER_MESSAGE_ADAPTER, WorkerError, WorkerRequest, WorkerResponse
from streamx_core.config.catalog import allow_missing_plugins
from streamx_core.errors import InputError
from streamx_core.store.folder import encode_json_lines

_SHUTDOWN_TIMEOUT_SECONDS = 6.0
_MAX_MESSAGE_BYTES = 2**24


class WorkerExited(Unavailable):
    """The worker exited without responding."""


def start_fork_server(extra_modules: Sequence[str]) -> None:
    """Start the process that workers are forked from. It imports the engine and `extra_modules` in the background."""
    # Stops files in the working directory from shadowing libraries.
    os.environ["PYTHONSAFEPATH"] = "1"
    multiprocessing.set_forkserver_preload(["streamx_backend.worker.preload", *extra_modules])
    multiprocessing.forkserver.ensure_running()


def _run_worker(connection: socket.socket, plugins: Sequence[str]) -> None:
    from streamx_backend.worker.main import main

    raise SystemExit(main(connection, plugins))


class WorkerClient:
    """The supervisor's handle on one worker. `exit_task` completes once the process has exited."""

    def __init__(self, process: BaseProcess, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._process, self._reader, self._writer = process, reader, writer
        self.exit_code: int | None = None
        self.fatal_error: WorkerError | None = None
        self._pending_responses: deque[asyncio.Future[WorkerResponse | None]] = deque()
        self._is_shutting_down = False
        self.exit_task = asyncio.create_task(self._read_messages())

    @classmethod
    async def start(cls, plugins: Sequence[str]) -> WorkerClient:
        server_socket, worker_socket = socket.socketpair()
        with worker_socket:
            process = multiprocessing.get_context("forkserver").Process(
                target=_run_worker, args=(worker_socket, plugins)
            )
            process.start()
        return cls(process, *await asyncio.open_unix_connection(sock=server_socket, limit=_MAX_MESSAGE_BYTES))

    @property
    def has_pending_request(self) -> bool:
        return bool(self._pending_responses)

    @property
    def exit_reason(self) -> str:
        if self.fatal_error:
            return self.fatal_error.message
        return f"the worker process {subprocesses.describe_exit(self.exit_code or 0)}"

    def send_message(self, request: WorkerRequest) -> None:
        """Send `request` without waiting for a response."""
        if not self._is_shutting_down and not self._writer.is_closing():
            self._writer.write(encode_json_lines([request]))

    async def send_request(self, request: WorkerRequest) -> WorkerResponse:
        """Send `request` and return the response. Raise `InputError` if it is rejected, or `WorkerExited`."""
        response = None
        if not self.exit_task.done():
            self._pending_responses.append(asyncio.get_running_loop().create_future())
            self.send_message(request)
            response = await asyncio.shield(self._pending_responses[-1])
        if response is None:
            raise WorkerExited(self.exit_reason)
        if response.rejection is not None:
            raise InputError(response.rejection)
        return response

    async def shut_down(self) -> None:
        """Ask the worker to save its run and exit, and kill it after a timeout."""
        self._is_shutting_down = True
        if not self._writer.is_closing():
            with suppress(OSError):
                self._writer.write_eof()
        await asyncio.wait([self.exit_task], timeout=_SHUTDOWN_TIMEOUT_SECONDS)
        await self.kill()

    async def kill(self) -> None:
        # Not `Process.kill`, which does nothing once the fork server has died.
        if self._process.pid and not self.exit_task.done():
            with suppress(ProcessLookupError):
                os.kill(self._process.pid, signal.SIGKILL)
        await asyncio.shield(self.exit_task)

    async def _read_messages(self) -> None:
        """Match responses to requests in order until the worker exits, then resolve the remaining ones with None."""
        with suppress(ConnectionError):
            while (line := await self._reader.readline()).endswith(b"\n"):
                with allow_missing_plugins():
                    message = WORKER_MESSAGE_ADAPTER.validate_json(line)
                if isinstance(message, WorkerError):
                    self.fatal_error = message
                else:
                    self._pending_responses.popleft().set_result(message)
        self._writer.close()
        self.exit_code = await self._wait_for_exit()
        while self._pending_responses:
            self._pending_responses.popleft().set_result(None)

    async def _wait_for_exit(self) -> int | None:
        loop, exited = asyncio.get_running_loop(), asyncio.Event()
        loop.add_reader(self._process.sentinel, exited.set)
        try:
            await exited.wait()
        finally:
            loop.remove_reader(self._process.sentinel)
        return self._process.exitcode
