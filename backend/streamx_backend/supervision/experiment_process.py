"""The server's handle on the subprocess that runs one experiment."""

import asyncio
import os
import signal
from asyncio.subprocess import Process
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from streamx_backend.supervision import subprocesses
from streamx_backend.worker import experiment

_STOP_TIMEOUT_SECONDS = 6.0
_TAIL_BYTES = 4_096


class ExperimentProcess:
    def __init__(self, process: Process) -> None:
        self._process, self.is_stopping = process, False
        self.error: str | None = None
        """Why the process exited, if it neither finished nor was stopped."""
        self.exit_task = asyncio.create_task(self._wait_for_exit())

    @classmethod
    async def start(cls, directory: Path, plugins: Sequence[str]) -> ExperimentProcess:
        return cls(await subprocesses.start_process_group(experiment.__name__, str(directory), *plugins))

    async def stop(self) -> None:
        """Ask the process to exit, and kill its group after a timeout. Finished seeds are already on disk."""
        assert self._process.stdin
        self.is_stopping = True
        self._process.stdin.close()
        await asyncio.wait([self.exit_task], timeout=_STOP_TIMEOUT_SECONDS)
        if not self.exit_task.done():
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
            await asyncio.wait([self.exit_task], timeout=_STOP_TIMEOUT_SECONDS)

    async def _wait_for_exit(self) -> None:
        assert self._process.stdin
        assert self._process.stdout
        tail = b""
        # Its workers share this pipe, so EOF means that all of them have exited.
        while output := await self._process.stdout.read(2**16):
            tail = (tail + output)[-_TAIL_BYTES:]
        self._process.stdin.close()
        exit_code = await self._process.wait()
        if exit_code not in (0, 128 + signal.SIGINT) and not self.is_stopping:
            last_line = tail.decode(errors="replace").strip().rpartition("\n")[2]
            detail = f": {last_line}" if exit_code > 0 else ""
            self.error = f"its process {subprocesses.describe_exit(exit_code)}{detail}"
            if exit_code > 0 and last_line.startswith(experiment.ERROR_PREFIX):
                self.error = last_line.removeprefix(experiment.ERROR_PREFIX)
