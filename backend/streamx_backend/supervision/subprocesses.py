"""Starts and kills the server's subprocesses. Each exits when its stdin closes, so none outlives the server."""

import asyncio
import signal
import sys
from asyncio.subprocess import PIPE, STDOUT, Process
from contextlib import suppress

# -P stops files in the working directory from shadowing libraries.
_PYTHON_COMMAND = (sys.executable, "-P", "-m", "streamx_backend.supervision.exit_with_parent")


async def start_module(module: str, *arguments: str) -> Process:
    """Run `module` with `arguments` in a new session."""
    # The child does not receive the terminal's Ctrl-C, so the server controls the order of shutdown.
    return await asyncio.create_subprocess_exec(
        *_PYTHON_COMMAND, module, *arguments, stdin=PIPE, start_new_session=True
    )


async def start_process_group(module: str, *arguments: str) -> Process:
    """Run `module`, which has workers of its own, in a new process group. Their output is merged into `stdout`."""
    # Not a new session: Linux divides CPU time between sessions, which would cancel the group's niceness.
    return await asyncio.create_subprocess_exec(
        *_PYTHON_COMMAND, module, *arguments, process_group=0, stdin=PIPE, stdout=PIPE, stderr=STDOUT
    )


async def kill_process(process: Process) -> None:
    assert process.stdin
    with suppress(ProcessLookupError):
        process.kill()
    process.stdin.close()
    await process.wait()


def describe_exit(exit_code: int) -> str:
    """Return a phrase such as "exited with status 1". A negative `exit_code` is a signal number."""
    return (
        f"was ended by signal {-exit_code} ({signal.strsignal(-exit_code)})"
        if exit_code < 0
        else f"exited with status {exit_code}"
    )
