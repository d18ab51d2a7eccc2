"""Zoom levels: buckets stored at increasing widths, so that the cost of a view is independent of the run's length."""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from streamx_core.protocol.block import Columns
from streamx_core.store.buckets import (
    FIELD_COUNT,
    Buckets,
    compute_buckets,
    compute_series_values,
    get_series,
    merge_buckets,
)
from streamx_core.store.files import split_range
from streamx_core.store.segments import SEGMENT_ROWS, Segments
from streamx_core.store.telemetry import Telemetry, split_by_part

MIN_WIDTH = 64
FAN_OUT = 8
WIDTHS = [MIN_WIDTH * FAN_OUT**level for level in range(10)]


class ZoomReader:
    """Reads buckets for any steps below `RunProgress.step`.

    With `grain` > 1, individual steps are not stored, so the finest level also holds its incomplete last bucket.
    """

    def __init__(self, telemetry: Telemetry) -> None:
        self.telemetry, self.grain = telemetry, telemetry.directory.manifest.spec.grain
        self.series, self.finest_width = get_series(telemetry.signals), max(MIN_WIDTH, self.grain)
        row_shape, directory = (len(self.series), FIELD_COUNT), telemetry.directory.zoom_dir / telemetry.layout
        self.levels = {
            width: Segments(directory / str(width), "f4", row_shape) for width in WIDTHS if width >= self.finest_width
        }

    def read_buckets(self, start: int, stop: int, width: int) -> Buckets:
        """Return buckets of `width` steps that cover [`start`, `stop`).

        `width` must be a power of two, at least `grain`, and a divisor of `start`. The last bucket may be incomplete.
        With `grain` > 1, it includes the whole stored row that contains `stop`.
        """
        if width < MIN_WIDTH:
            values = compute_series_values(self.telemetry.read(start, stop), self.telemetry.signals)
            return compute_buckets(values, width, self.series)
        level_width = max(candidate for candidate in self.levels if candidate <= width)
        if level_width == self.grain:
            return merge_buckets(
                self.levels[level_width].read(start // level_width, -(-stop // level_width)), width // level_width
            )
        buckets = self.levels[level_width].read(start // level_width, stop // level_width)
        if stop % level_width:
            remainder = self.read_buckets(stop - stop % level_width, stop, level_width // FAN_OUT)
            buckets = np.concatenate([buckets, merge_buckets(remainder, FAN_OUT)])
        return merge_buckets(buckets, width // level_width)

    def copy_from(self, source: ZoomReader, step: int) -> None:
        """Copy the buckets of `source` that end at or before `step`. `ZoomWriter` rebuilds any that are missing."""
        for width, level in source.levels.items():
            if width == self.grain:
                level.require_rows(step // width)
            self.levels[width].copy_from(level, min(step // width, len(level)))


class ZoomWriter:
    """Appends each completed bucket from `step` on, after rebuilding missing levels from finer data."""

    def __init__(self, zoom: ZoomReader, step: int, partial_row: NDArray[np.float32] | None) -> None:
        self._zoom, self._width, self._finest_level = zoom, zoom.finest_width, zoom.levels[zoom.finest_width]
        self.partial_row = np.empty((len(zoom.series), 0), np.float32) if partial_row is None else partial_row
        """The values of the incomplete last bucket, with shape (series, steps)."""
        self._row_count = step // self._width
        if zoom.grain == 1:
            self._row_count = min(self._row_count, len(self._finest_level))
        self._finest_level.require_rows(self._row_count)
        self._merged_counts = {width: min(len(level), step // width) for width, level in zoom.levels.items()}
        self._update_coarser_levels()
        for start, stop in split_by_part(self._row_count * self._width + self.partial_row.shape[1], step):
            self.write(zoom.telemetry.read(start, stop))

    def write(self, columns: Columns) -> None:
        values = np.concatenate(
            [self.partial_row, compute_series_values(columns, self._zoom.telemetry.signals)], axis=1
        )
        complete_steps = values.shape[1] - values.shape[1] % self._width
        self.partial_row = values[:, complete_steps:]
        if complete_steps:
            self._finest_level.write(
                self._row_count, compute_buckets(values[:, :complete_steps], self._width, self._zoom.series)
            )
            self._row_count += complete_steps // self._width
            self._update_coarser_levels()

    def write_partial_row(self) -> None:
        self._finest_level.write(self._row_count, compute_buckets(self.partial_row, self._width, self._zoom.series))

    def sync(self) -> None:
        for level in self._zoom.levels.values():
            level.sync()

    def _update_coarser_levels(self) -> None:
        for (_, finer), (width, level) in pairwise(self._zoom.levels.items()):
            for first, end in split_range(
                self._merged_counts[width], self._row_count * self._width // width, SEGMENT_ROWS
            ):
                level.write(first, merge_buckets(finer.read(first * FAN_OUT, end * FAN_OUT), FAN_OUT))
                self._merged_counts[width] = end
