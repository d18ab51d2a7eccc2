"""Crash-safe file primitives: atomic replacement, and arrays that are written by row index."""

import mmap
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from streamx_core.errors import InputError
from streamx_core.protocol.upload import is_data_file
from streamx_core.store.errors import make_unreadable_error

_MIN_MMAP_BYTES = _CHUNK_BYTES = 2**18
# By manifest name: the entries of its directory that an exported table or scenario must not overwrite.
_RECORD_ENTRIES = {
    "run.json": {"telemetry", "tail", "samples", "zoom", "checkpoints", "milestones", "inbox"},
    "experiment.json": {"results.parquet", "seeds"},
}


def sync_path(path: Path) -> None:
    """Flush the file or directory at `path` to disk with fsync."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def replace_atomically(path: Path, *, durable: bool = True) -> Iterator[Path]:
    """Yield a temporary path to write, then rename it to `path`. With `durable`, fsync the file and its directory."""
    temporary_path = path.with_name(f".{path.name}.draft")
    try:
        yield temporary_path
        if durable:
            sync_path(temporary_path)
        temporary_path.replace(path)
    except BaseException:
        temporary_path.unlink(missing_ok=True)
        raise
    if durable:
        sync_path(path.parent)


def is_temporary_file(path: Path) -> bool:
    """Return whether `path` is a temporary file of `replace_atomically` or of safetensors."""
    return (
        path.name.startswith(".") and (path.name.endswith(".draft") or path.name.startswith(".tmp")) and path.is_file()
    )


def find_line_end(path: Path, line_count: int) -> tuple[int, int]:
    """Return the number of complete lines in `path`, up to `line_count`, and the offset of the byte after them."""
    count = offset = end = 0
    with suppress(FileNotFoundError), path.open("rb") as file:
        while count < line_count and (chunk := file.read(_CHUNK_BYTES)):
            newlines = np.flatnonzero(np.frombuffer(chunk, np.uint8) == ord("\n"))[: line_count - count]
            if len(newlines):
                count, end = count + len(newlines), offset + int(newlines[-1]) + 1
            offset += len(chunk)
    return count, end


def require_outside_record(path: Path) -> None:
    """Raise `InputError` if writing `path` would replace, or add to, the record of a stored run or experiment."""
    target = path.parent.resolve() / path.name
    for directory in target.parents:
        for manifest_name, entries in _RECORD_ENTRIES.items():
            entry = target.relative_to(directory).parts[0].casefold()
            if (entry in entries or is_data_file(entry)) and (directory / manifest_name).is_file():
                raise InputError(f"{path}: this path is part of the record in {directory}. Choose another path")


def link_or_copy(source: Path, target: Path) -> None:
    """Hard-link `source` to `target`, or copy it if linking fails. Neither may be modified in place afterwards."""
    try:
        target.hardlink_to(source)
    except OSError:
        with replace_atomically(target) as temporary_path:
            shutil.copyfile(source, temporary_path)


def split_range(start: int, stop: int, size: int) -> Iterator[tuple[int, int]]:
    """Yield the subranges of [`start`, `stop`) that result from splitting it at each multiple of `size`."""
    while start < stop:
        end = min(stop, (start // size + 1) * size)
        yield start, end
        start = end


def get_numbered_path(directory: Path, number: int, suffix: str) -> Path:
    """Return the path of the file for `number`, zero-padded so that names sort numerically."""
    return directory / f"{number:013d}{suffix}"


def list_file_numbers(directory: Path, suffix: str) -> list[int]:
    """Return the sorted numbers of the files in `directory` that `get_numbered_path` named with `suffix`."""
    try:
        stems = [name.removesuffix(suffix) for name in os.listdir(directory) if name.endswith(suffix)]  # noqa: PTH208
    except FileNotFoundError:
        return []
    return sorted(int(stem) for stem in stems if stem.isdecimal())


class RowFile:
    """A headerless array on disk, which grows by rows and is never truncated.

    Rows are written by index, so steps that are recomputed after a crash overwrite their earlier copies without
    affecting readers.
    """

    def __init__(self, path: Path, dtype: DTypeLike, row_shape: tuple[int, ...] = ()) -> None:
        self.path, self.dtype, self.row_shape = path, np.dtype(dtype), row_shape
        self._row_bytes = self.dtype.itemsize * prod(row_shape)

    def __len__(self) -> int:
        return self.path.stat().st_size // self._row_bytes if self.path.exists() else 0

    def write(self, start_row: int, rows: NDArray[Any]) -> None:
        with os.fdopen(os.open(self.path, os.O_WRONLY | os.O_CREAT, 0o666), "wb") as file:
            file.seek(start_row * self._row_bytes)
            file.write(np.ascontiguousarray(rows, self.dtype).reshape(-1).view(np.uint8).data)

    def read(self, start: int, stop: int) -> NDArray[Any]:
        rows = np.empty((stop - start, *self.row_shape), self.dtype)
        if start < stop:
            try:
                with self.path.open("rb") as file:
                    file.seek(start * self._row_bytes)
                    size = file.readinto(rows.reshape(-1).view(np.uint8).data)
            except OSError as error:
                raise make_unreadable_error(self.path, error) from None
            if size < rows.nbytes:
                raise make_unreadable_error(self.path, f"it ends before row {stop:,}")
        return rows

    def read_indices(self, indices: NDArray[np.intp]) -> NDArray[Any]:
        """Return the rows at `indices`, which must be sorted."""
        start, stop = (int(indices[0]), int(indices[-1]) + 1) if len(indices) else (0, 0)
        if (stop - start) * self._row_bytes > _MIN_MMAP_BYTES:
            return self.map_rows(stop)[indices]
        return self.read(start, stop)[indices - start]

    def copy_from(self, source: RowFile, count: int) -> None:
        """Copy the first `count` rows of `source`."""
        rows = source.map_rows(count)
        if rows.size:
            self.write(0, rows)

    def map_rows(self, count: int) -> NDArray[Any]:
        """Return the first `count` rows as a read-only memory map."""
        if count == 0 or self._row_bytes == 0:
            return np.empty((count, *self.row_shape), self.dtype)
        try:
            # np.memmap resolves the path on each call, which would dominate the cost of a live frame.
            with self.path.open("rb", buffering=0) as file:
                memory = mmap.mmap(file.fileno(), count * self._row_bytes, access=mmap.ACCESS_READ)
        except (OSError, ValueError) as error:
            raise make_unreadable_error(self.path, error) from None
        return np.frombuffer(memory, self.dtype).reshape(count, *self.row_shape)

    def sync(self) -> None:
        if self.path.exists():
            sync_path(self.path)
