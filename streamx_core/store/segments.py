"""An array split into segment files, so that a fork can hard-link the complete ones."""

import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from streamx_core.store.files import RowFile, get_numbered_path, link_or_copy, replace_atomically, split_range

SEGMENT_ROWS = 4_096


class Segments:
    """An array with the interface of `RowFile`. Each file is named after the index of its first row."""

    def __init__(self, directory: Path, dtype: DTypeLike, row_shape: tuple[int, ...]) -> None:
        self._directory, self._dtype, self._row_shape = directory, dtype, row_shape
        self._unsynced: set[int] = set()

    def __len__(self) -> int:
        """Return the number of rows before the first gap."""
        rows = 0
        while (segment_rows := len(self._get_segment(rows))) >= SEGMENT_ROWS:
            rows += SEGMENT_ROWS
        return rows + segment_rows

    def read(self, start: int, stop: int) -> NDArray[Any]:
        chunks = [self._get_segment(base).read(low, high) for base, low, high in _iter_segment_ranges(start, stop)]
        return np.concatenate(chunks) if chunks else np.empty((0, *self._row_shape), self._dtype)

    def require_rows(self, count: int) -> None:
        """Raise `RunUnreadable`, naming the incomplete file, if there are fewer than `count` rows."""
        if (row_count := len(self)) < count:
            self.read(row_count, row_count + 1)

    def write(self, start_row: int, rows: NDArray[Any]) -> None:
        for base, low, high in _iter_segment_ranges(start_row, start_row + len(rows)):
            segment = self._get_segment(base)
            self._prepare_for_write(segment.path)
            segment.write(low, rows[base + low - start_row : base + high - start_row])
            self._unsynced.add(base)

    def copy_from(self, source: Segments, count: int) -> None:
        """Copy the first `count` rows of `source`. Complete segments are hard-linked."""
        self._directory.mkdir(exist_ok=True)
        for base, _, high in _iter_segment_ranges(0, count):
            if high == SEGMENT_ROWS:
                link_or_copy(source._get_segment(base).path, self._get_segment(base).path)
            else:
                self.write(base, source.read(base, base + high))

    def sync(self) -> None:
        # Another thread may be adding to the set.
        for base in self._unsynced.copy():
            self._unsynced.discard(base)
            self._get_segment(base).sync()

    def _get_segment(self, base: int) -> RowFile:
        return RowFile(get_numbered_path(self._directory, base, ".bin"), self._dtype, self._row_shape)

    def _prepare_for_write(self, path: Path) -> None:
        """Create the directory, or copy a hard-linked `path`, so that crash recovery cannot modify a fork's file."""
        if not path.exists():
            self._directory.mkdir(exist_ok=True)
        elif path.stat().st_nlink > 1:
            with replace_atomically(path) as temporary_path:
                shutil.copyfile(path, temporary_path)


def _iter_segment_ranges(start: int, stop: int) -> Iterator[tuple[int, int, int]]:
    """Yield (first row, local start, local stop) for each segment that overlaps rows [`start`, `stop`)."""
    for low, high in split_range(start, stop, SEGMENT_ROWS):
        base = low - low % SEGMENT_ROWS
        yield base, low - base, high - base
