"""What the run and experiment repositories share: ids, lookup and deletion."""

import re
import secrets
import shutil
from pathlib import Path
from typing import ClassVar

from filelock import FileLock

from streamx_core.errors import InputError, quote_value
from streamx_core.store.folder import RunFolder

DELETED_PREFIX = ".deleted-"

FileVersion = tuple[int, int]
"""A file's inode and modification time, which change whenever it is rewritten."""


class DirectoryRepository:
    """Entries stored as subdirectories of `path`. An entry has a manifest file, and its id is its directory's name."""

    entry_kind: ClassVar[str]
    manifest_name: ClassVar[str]
    not_found_error: ClassVar[type[InputError]]

    def __init__(self, path: Path) -> None:
        self.path = path

    def list_ids(self) -> list[str]:
        return [entry.name for entry in self.path.glob("*") if self._find_manifest_version(entry.name)]

    def generate_id(self, label: str) -> str:
        """Return an unused id made of the words of `label` and a random suffix."""
        entry_id = "-".join([*re.findall("[a-z0-9]+", label.lower()), secrets.token_hex(4)])
        return self.generate_id(label) if (self.path / entry_id).exists() else entry_id

    def require_entry(self, entry_id: str) -> FileVersion:
        """Return the version of the entry's manifest, or raise `not_found_error`."""
        if version := self._find_manifest_version(entry_id):
            return version
        raise self.not_found_error(f"there is no {self.entry_kind} {quote_value(entry_id)}")

    def acquire_lock(self, entry_id: str, timeout: float = 1.0) -> FileLock:
        """Lock the entry, or raise `RunBusy` if another process still writes it after `timeout` seconds."""
        self.require_entry(entry_id)
        # Runs and experiments use the same lock file.
        return RunFolder(self.path / entry_id).acquire_lock(timeout)

    def mark_deleted(self, entry_id: str, lock: FileLock) -> Path:
        """Rename the entry so that it is no longer listed, release its `lock`, and return its new path."""
        try:
            return (self.path / entry_id).rename(self.path / f"{DELETED_PREFIX}{secrets.token_hex(4)}")
        finally:
            lock.release()

    def _find_manifest_version(self, entry_id: str) -> FileVersion | None:
        # An id comes from a URL, and must resolve only to a direct child of `path`.
        if not entry_id or entry_id.startswith(".") or "/" in entry_id or not entry_id.isprintable():
            return None
        try:
            status = (self.path / entry_id / self.manifest_name).stat()
        except OSError:
            return None
        return status.st_ino, status.st_mtime_ns


def remove_entry(path: Path) -> None:
    """Remove a directory tree, or a link to one. Whatever cannot be removed is retried at the next server start."""
    if path.is_symlink():
        path.unlink(missing_ok=True)
    else:
        shutil.rmtree(path, ignore_errors=True)
