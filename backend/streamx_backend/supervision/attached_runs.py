"""The server's side of runs that a user's script writes, possibly on another machine."""

import asyncio
import time

from streamx_backend.errors import Unavailable
from streamx_core.config.commands import Command
from streamx_core.config.events import CommandResult
from streamx_core.errors import InputError
from streamx_core.store.folder import RunFolder
from streamx_core.store.inbox import Inbox

HEARTBEAT_TIMEOUT_SECONDS = 10
_POLL_INTERVAL_SECONDS = 0.02


class AttachedRuns:
    def __init__(self) -> None:
        self._heartbeats: dict[str, tuple[float, float]] = {}
        """By run id: the last modification time of progress.json, and when it was seen on the monotonic clock."""

    def is_script_alive(self, directory: RunFolder) -> bool:
        """Return whether progress.json has changed recently. Locks and process ids do not carry across machines."""
        try:
            modified_at, now = directory.progress_file.stat().st_mtime, time.monotonic()
        except OSError:
            return False
        # Only the first observation compares the two machines' clocks.
        previous, seen_at = self._heartbeats.get(
            directory.path.name, (modified_at, now - max(time.time() - modified_at, 0))
        )
        seen_at = seen_at if modified_at == previous else now
        self._heartbeats[directory.path.name] = modified_at, seen_at
        return now - seen_at < HEARTBEAT_TIMEOUT_SECONDS

    def is_active(self, directory: RunFolder) -> bool:
        return directory.progress().status in ("running", "paused") and self.is_script_alive(directory)

    async def send_command(self, directory: RunFolder, command: Command) -> CommandResult:
        """Return once the script has applied or scheduled `command`. If cancelled, withdraw it if still possible."""
        inbox, is_active = Inbox(directory), self.is_active(directory)
        if is_active:
            try:
                key = inbox.send_request(command)
            except OSError as error:
                raise Unavailable(f"the server cannot write to {directory.inbox_dir}: {error.strerror}") from None
            try:
                while is_active:
                    await asyncio.sleep(_POLL_INTERVAL_SECONDS)
                    is_active = self.is_active(directory)
                    if reply := inbox.take_reply(key):
                        if reply.result is None:
                            raise InputError(reply.error)
                        return reply.result
            finally:
                inbox.remove_request(key)
        raise Unavailable("the script of this attached run has ended, so it takes no commands")
