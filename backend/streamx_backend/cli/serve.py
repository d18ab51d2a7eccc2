"""Starts and stops the servers of `streamx up` and `streamx serve`."""

import asyncio
import errno
import os
import signal
import socket
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from streamx_backend.access_control import TOKEN_VARIABLE, AccessPolicy
from streamx_backend.console import print_message
from streamx_backend.errors import TooManyRuns, Unavailable
from streamx_backend.plugins import defer_validation
from streamx_backend.repositories.runs import RunRepository
from streamx_backend.supervision import subprocesses
from streamx_backend.supervision.run_supervisor import RunSupervisor
from streamx_backend.supervision.worker_client import start_fork_server
from streamx_core.config.run_spec import RunSpec, load_scenario
from streamx_core.errors import InputError
from streamx_core.protocol.upload import SERVED_DIRECTORY_VARIABLE
from streamx_core.store.dashboard_address import announce_dashboard

# Slow enough for a person to follow, and long enough for a first visit.
DEMO_SPEC = RunSpec(env="CartPole-v1", pace=2_000, steps=3_000_000, probe_interval=2_000)


@dataclass(frozen=True)
class ServerSettings:
    host: str
    port: int
    data_directory: Path
    plugins: Sequence[str]
    max_runs: int
    scenario: RunSpec | None
    """A run of this scenario is running or paused before the server accepts requests."""
    access: AccessPolicy

    def format_url(self, path: str = "") -> str:
        return self.access.format_url(self.host, self.port, path)


def load_initial_spec(scenario: Path | None, plugins: Sequence[str] | None, *, demo: bool) -> RunSpec | None:
    """Return the scenario of the run that the server starts with, if any."""
    if scenario:
        with defer_validation(plugins):
            return load_scenario(scenario)
    return DEMO_SPEC if demo else None


def serve_dashboard(settings: ServerSettings) -> None:
    """Run the backend in this process and the front end in a subprocess, until a signal arrives."""
    _open_listener(settings.host, settings.port).close()

    async def main() -> None:
        with _open_listener("127.0.0.1", 0) as listener:
            frontend = FrontendProcess(settings, f"http://127.0.0.1:{listener.getsockname()[1]}")
            try:
                await frontend.start()
                async with _run_backend(settings, listener):
                    await frontend.wait_until_listening()
                    print(f"Stream-X Lab is at {settings.format_url()}  (Ctrl-C stops it)", flush=True)
                    with announce_dashboard(
                        settings.data_directory, AccessPolicy().format_url(settings.host, settings.port)
                    ):
                        await frontend.restart_on_exit()
            finally:
                await frontend.stop()

    _run_until_signal(main)


def serve_api(settings: ServerSettings) -> None:
    """Run the backend alone, until a signal arrives."""

    async def main() -> None:
        with _open_listener(settings.host, settings.port) as listener:
            async with _run_backend(settings, listener):
                print(f"The API is at {settings.format_url('/api/docs')}  (Ctrl-C stops it)", flush=True)
                await asyncio.Future()

    _run_until_signal(main)


class FrontendProcess:
    def __init__(self, settings: ServerSettings, backend_url: str) -> None:
        self._host, self._port, self._access = settings.host, settings.port, settings.access
        self._backend_url = backend_url
        self._process: asyncio.subprocess.Process | None = None

    async def start(self) -> None:
        flags = ["--host", self._host, "--port", str(self._port), "--backend", self._backend_url]
        flags += [f"--allow-host={name}" for name in self._access.allowed_hosts]
        if self._access.token:
            # Not a flag, which every user of the machine could read.
            os.environ[TOKEN_VARIABLE] = self._access.token
        else:
            flags.append("--no-token")
        self._process = await subprocesses.start_module("streamx_frontend", *flags)

    async def wait_until_listening(self) -> None:
        assert self._process
        while self._process.returncode is None:
            with suppress(OSError):
                socket.create_connection((self._host, self._port), timeout=1).close()
                return
            await asyncio.sleep(0.03)
        raise Unavailable(f"the front end could not start: it {subprocesses.describe_exit(self._process.returncode)}")

    async def restart_on_exit(self) -> None:
        while self._process:
            print_message(f"Restarting the front end: it {subprocesses.describe_exit(await self._process.wait())}")
            await self.start()
            await self.wait_until_listening()

    async def stop(self) -> None:
        # The front end has no state to save.
        if self._process:
            await subprocesses.kill_process(self._process)


@asynccontextmanager
async def _run_backend(settings: ServerSettings, listener: socket.socket) -> AsyncIterator[None]:
    """Resume the stored runs and serve the API on `listener`. On exit, stop the server and then the workers."""
    if settings.data_directory.exists() and not settings.data_directory.is_dir():
        raise InputError(f"--data {settings.data_directory}: this is a file, not a directory")
    settings.data_directory.mkdir(parents=True, exist_ok=True)
    supervisor = RunSupervisor(RunRepository(settings.data_directory), settings.plugins, settings.max_runs)
    scenario = settings.scenario and supervisor.repository.uploads.import_series(settings.scenario)
    os.environ[SERVED_DIRECTORY_VARIABLE] = str(supervisor.repository.path)
    try:
        # Each worker re-imports the `streamx` script, which imports `cli.app`.
        start_fork_server(["streamx_backend.cli.app"])
        # Imported here, so that these slow imports overlap with those of the subprocesses.
        from streamx_backend.api.server import WebServer
        from streamx_backend.supervision.experiment_supervisor import ExperimentSupervisor

        experiments = ExperimentSupervisor(supervisor, settings.plugins)
        server = WebServer(supervisor, experiments, settings.access)
        await supervisor.load_catalog()
        await supervisor.resume_runs()
        if scenario:
            await _start_initial_run(supervisor, scenario)
        server_task = asyncio.create_task(server.serve([listener]))
        try:
            yield
        finally:
            server.should_exit = True
            await server_task
            await experiments.close()
    finally:
        await supervisor.close()


async def _start_initial_run(supervisor: RunSupervisor, scenario: RunSpec) -> None:
    if (run_id := supervisor.find_unfinished_run(scenario)) is None:
        try:
            await supervisor.create(scenario)
        except TooManyRuns as error:
            print_message(f"No new run was started: {error}")
    elif run_id not in supervisor.workers:
        print_message(f"No new run was started: {run_id} has the same scenario, and is paused")


def _run_until_signal(main: Callable[[], Awaitable[None]]) -> None:
    """Run `main`, and cancel it on SIGINT, SIGTERM or SIGHUP."""

    async def run_cancellable() -> None:
        task = asyncio.ensure_future(main())
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup ignores it.
                # Later signals are ignored, so that they cannot interrupt the saving of runs.
                asyncio.get_running_loop().add_signal_handler(number, lambda: task.cancelling() or task.cancel())
        with suppress(asyncio.CancelledError):
            await task

    asyncio.run(run_cancellable())


def _open_listener(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise InputError(f"port {port} is in use. Stop what is using it, or choose another with --port") from None
        reason = os.strerror(error.errno) if error.errno and error.errno > 0 else "the host is not known"
        raise InputError(f"cannot listen on {host}, port {port}: {reason}") from None
    # Connections inherit this. Without it, a short reply that follows a frame waits 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
