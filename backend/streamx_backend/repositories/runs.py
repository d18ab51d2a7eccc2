"""The runs in the data directory: one subdirectory per run, named by its id."""

import os
import time
from contextlib import ExitStack, suppress
from pathlib import Path

from filelock import FileLock

from streamx_backend.errors import RunNotFound
from streamx_backend.repositories.base import DELETED_PREFIX, DirectoryRepository, FileVersion, remove_entry
from streamx_backend.repositories.experiments import EXPERIMENTS_DIRECTORY
from streamx_backend.repositories.run_titles import assign_titles
from streamx_backend.repositories.uploads import UploadRepository
from streamx_core.errors import InputError
from streamx_core.store.errors import RunBusy
from streamx_core.store.folder import RunFolder

_SIZE_CACHE_SECONDS = 10.0


class RunRepository(DirectoryRepository):
    entry_kind, manifest_name, not_found_error = "run", "run.json", RunNotFound

    def __init__(self, path: Path) -> None:
        super().__init__(path.resolve())
        self.uploads = UploadRepository(self.path)
        self._directory_cache: dict[str, tuple[FileVersion, RunFolder]] = {}
        self._size_cache: dict[str, tuple[float, int]] = {}
        self._titles: dict[str, str] = {}

    def get_directory(self, run_id: str) -> RunFolder:
        """Return the run's directory. The object is cached until the manifest changes, so that it is parsed once."""
        try:
            version = self.require_entry(run_id)
        except RunNotFound:
            self._directory_cache.pop(run_id, None)
            raise
        cached = self._directory_cache.get(run_id)
        if cached is None or cached[0] != version:
            cached = self._directory_cache[run_id] = version, RunFolder(self.path / run_id)
        return cached[1]

    def get_titles(self, required_id: str | None = None) -> dict[str, str]:
        """Return the readable runs' titles by id. The previous result is reused if it has `required_id`."""
        if required_id in (titles := self._titles):
            return titles
        manifests = {}
        for run_id in self.list_ids():
            with suppress(InputError, OSError):
                manifests[run_id] = self.get_directory(run_id).manifest
        titles = self._titles = assign_titles(manifests)
        return titles

    def get_disk_bytes(self, run_id: str, last_write_time: float) -> int:
        """Return the size of the run's files. It is cached, since a long run has thousands of them.

        The size is measured at most every `_SIZE_CACHE_SECONDS`, and is final once it has been measured that long after
        `last_write_time`.
        """
        measured_at, size = self._size_cache.get(run_id, (0.0, 0))
        if measured_at < last_write_time + _SIZE_CACHE_SECONDS and measured_at < time.time() - _SIZE_CACHE_SECONDS:
            size = 0
            for directory, _, names in os.walk(self.path / run_id):
                for name in names:
                    with suppress(FileNotFoundError):
                        size += Path(directory, name).stat().st_size
            self._size_cache[run_id] = time.time(), size
        return size

    def mark_deleted(self, entry_id: str, lock: FileLock) -> Path:
        deleted_path = super().mark_deleted(entry_id, lock)
        self._directory_cache.pop(entry_id, None)
        self._size_cache.pop(entry_id, None)
        self._titles = {}
        return deleted_path

    def remove_incomplete_entries(self) -> None:
        """Remove what killed processes have left: interrupted deletions, and runs that were never fully created."""
        for parent in (self.path, self.path / EXPERIMENTS_DIRECTORY):
            for deleted_path in parent.glob(f"{DELETED_PREFIX}*"):
                remove_entry(deleted_path)
        for directory in map(RunFolder, self.path.glob("*/")):
            with suppress(RunBusy, OSError), ExitStack() as stack:
                if directory.is_unstarted():
                    stack.callback(directory.acquire_lock(timeout=0).release)
                    # Its creator may have finished in the meantime.
                    if directory.is_unstarted():
                        directory.remove_unstarted()
