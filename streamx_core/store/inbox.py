"""Passes commands to an attached script, and replies back, as files. The two sides share only the directory."""

import secrets
import time
from collections.abc import Iterator
from contextlib import suppress

from pydantic import BaseModel

from streamx_core.config.commands import Command
from streamx_core.config.events import CommandResult
from streamx_core.store.folder import RunFolder, write_document

_REQUEST_SUFFIX, _REPLY_SUFFIX = ".command", ".reply"


class Reply(BaseModel, frozen=True):
    """Has either the `result` of an accepted command, or the `error` of a rejected one."""

    result: CommandResult | None = None
    error: str | None = None


class Inbox:
    """Whoever removes a request's file owns the request, so it is either withdrawn or handled, never both."""

    def __init__(self, directory: RunFolder) -> None:
        self._path = directory.inbox_dir

    def send_request(self, command: Command) -> str:
        """Return the request's key. Keys sort in order of submission."""
        key = f"{time.time_ns():020d}-{secrets.token_hex(4)}"
        write_document(self._path / f"{key}{_REQUEST_SUFFIX}", command)
        return key

    def remove_request(self, key: str) -> bool:
        """Return whether the request was still there."""
        try:
            (self._path / f"{key}{_REQUEST_SUFFIX}").unlink()
        except FileNotFoundError:
            return False
        return True

    def take_requests(self) -> Iterator[tuple[str, bytes]]:
        """Remove each request, and yield its key and JSON. An unreadable file is skipped."""
        for path in sorted(self._path.glob(f"*{_REQUEST_SUFFIX}")):
            with suppress(OSError):
                text = path.read_bytes()
                if self.remove_request(path.stem):
                    yield path.stem, text

    def send_reply(self, key: str, reply: Reply) -> None:
        write_document(self._path / f"{key}{_REPLY_SUFFIX}", reply)

    def take_reply(self, key: str) -> Reply | None:
        path = self._path / f"{key}{_REPLY_SUFFIX}"
        try:
            reply = Reply.model_validate_json(path.read_bytes())
        except FileNotFoundError:
            return None
        path.unlink(missing_ok=True)
        return reply
