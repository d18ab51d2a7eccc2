"""Per-step signals: Parquet parts, plus a tail file of raw rows for the incomplete last part."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from streamx_core.config.signals import SignalInfo
from streamx_core.errors import InputError
from streamx_core.protocol.block import Columns
from streamx_core.store import parquet
from streamx_core.store.errors import RunUnreadable, make_unreadable_error
from streamx_core.store.files import (
    RowFile,
    get_numbered_path,
    link_or_copy,
    list_file_numbers,
    replace_atomically,
    split_range,
)
from streamx_core.store.folder import RunFolder

PART_STEPS = 131_072

WriteTask = Callable[[], None]


def concatenate_columns(chunks: Sequence[Columns]) -> Columns:
    if len(chunks) == 1:
        return chunks[0]
    return {name: np.concatenate([chunk[name] for chunk in chunks]) for name in chunks[0]}


def split_by_part(start: int, stop: int) -> Iterator[tuple[int, int]]:
    """Yield the subranges of steps [`start`, `stop`) that lie in each part."""
    return split_range(start, stop, PART_STEPS)


class Telemetry:
    """Reads any steps below `RunProgress.step`, even while the run is being written."""

    def __init__(self, directory: RunFolder) -> None:
        self.directory = directory
        self.signals = directory.manifest.signals
        self.row_dtype = np.dtype([(signal.name, signal.dtype) for signal in self.signals])
        self._can_grow = directory.manifest.attachment is not None
        self.layout = f"{len(self.signals):03d}-signals" if self._can_grow else ""
        """The subdirectory of tail/ and zoom/. An attached run starts a new one whenever it adds signals."""

    def read(self, start: int, stop: int, signals: Sequence[SignalInfo] | None = None) -> Columns:
        """Return the columns of `signals` (by default, all) for steps [`start`, `stop`)."""
        if (grain := self.directory.manifest.spec.grain) > 1:
            raise InputError(f"{self.directory.path} stores no individual steps (grain={grain}). Export its rows")
        signals = signals or self.signals
        chunks = [self._read_in_part(first, end, signals) for first, end in split_by_part(start, stop)]
        return concatenate_columns(chunks) if chunks else {signal.name: np.empty(0, signal.dtype) for signal in signals}

    def count_flushed_steps(self) -> int:
        """Return the number of steps in the Parquet parts."""
        last = max(list_file_numbers(self.directory.telemetry_dir, ".parquet"), default=None)
        return 0 if last is None else last + parquet.count_rows(self.get_part_path(last))

    def get_tail(self, part_start: int) -> RowFile:
        return RowFile(get_numbered_path(self.directory.tail_dir / self.layout, part_start, ".bin"), self.row_dtype)

    def get_part_path(self, part_start: int) -> Path:
        return get_numbered_path(self.directory.telemetry_dir, part_start, ".parquet")

    def write_part(self, part_start: int, columns: Columns) -> None:
        with replace_atomically(self.get_part_path(part_start)) as temporary_path:
            parquet.write_rows(temporary_path, columns, self.signals)

    def copy_from(self, source: Telemetry, step: int) -> None:
        """Copy the steps before `step` from `source`, which may be active. Complete parts are hard-linked."""
        for start, stop in split_by_part(0, step):
            # A part is complete only after its tail file has been removed.
            if stop % PART_STEPS or source.get_tail(start).path.exists():
                self.write_part(start, source.read(start, stop))
            elif source.get_part_path(start).exists():
                link_or_copy(source.get_part_path(start), self.get_part_path(start))
            else:
                raise make_unreadable_error(source.get_part_path(start), "there is no such file")

    def drop_tail(self, step: int) -> None:
        """Remove the tail file that contains `step`. Call it after the final flush."""
        self.get_tail(step - step % PART_STEPS).path.unlink(missing_ok=True)

    def drop_parts_from(self, step: int) -> None:
        """Remove parts that a crash left at or after `step`, because new commands could invalidate them."""
        for location, suffix in ((self.directory.telemetry_dir, ".parquet"), (self.directory.tail_dir, ".bin")):
            for part_start in list_file_numbers(location, suffix):
                if part_start >= step:
                    get_numbered_path(location, part_start, suffix).unlink()

    def add_missing_columns(self, columns: Columns) -> None:
        """Add NaN for each recorded signal that `columns` lacks: that of an optimizer whose plugin is not loaded."""
        for signal in self.signals:
            if signal.name not in columns:
                columns[signal.name] = np.full(len(columns["step"]), np.nan, signal.dtype)

    def describe_mismatch(self, columns: Columns, recorded_steps: int) -> str | None:
        """Describe the first difference between `columns` and the first `recorded_steps` steps, or return None."""
        first_step = int(columns["step"][0])
        stop = min(first_step + len(columns["step"]), recorded_steps)
        # For a compiled environment, reading every step would cost about as much as computing it. Such a run can differ
        # only in its arithmetic, and that difference persists, so the last step is sufficient.
        start = stop - 1 if self.directory.manifest.environment.compiled else first_step
        for name, old in self.read(start, stop).items():
            new = columns[name][start - first_step : stop - first_step]
            for row in np.flatnonzero((old != new) & ~(np.isnan(old) & np.isnan(new))):
                return f"at step {start + row:,}, {name} was {old[row]} and is now {new[row]}"
        return None

    def _read_in_part(self, start: int, stop: int, signals: Sequence[SignalInfo]) -> Columns:
        part_start = start - start % PART_STEPS
        # Try the tail first: it is newer than the part, and is removed only after the part has been written.
        try:
            rows = self.get_tail(part_start).read(start - part_start, stop - part_start)
        except RunUnreadable:
            path = self.get_part_path(part_start)
            return parquet.read_rows(path, start - part_start, stop - part_start, signals, fill_missing=self._can_grow)
        return {signal.name: rows[signal.name] for signal in signals}


class TelemetryWriter:
    """Appends steps from `step` on. Slow Parquet encoding is passed to `submit`, which must run tasks in order."""

    def __init__(self, telemetry: Telemetry, step: int, submit: Callable[[WriteTask], None]) -> None:
        self._telemetry, self._submit = telemetry, submit
        self.step = self._part_start = step - step % PART_STEPS
        self.write(telemetry.read(self._part_start, step))

    def write(self, columns: Columns) -> None:
        first_step = self.step
        for start, stop in split_by_part(first_step, first_step + len(columns["step"])):
            chunk = {name: values[start - first_step : stop - first_step] for name, values in columns.items()}
            rows = np.empty(stop - start, self._telemetry.row_dtype)
            for signal in self._telemetry.signals:
                rows[signal.name] = chunk[signal.name]
            self._telemetry.get_tail(self._part_start).write(start - self._part_start, rows)
            self.step = stop
            if stop % PART_STEPS == 0:
                self.flush_parquet()
                self._submit(self._telemetry.get_tail(self._part_start).path.unlink)
                self._part_start = stop

    def flush_parquet(self) -> None:
        """Schedule the writing of the current part to Parquet."""
        if self.step > self._part_start:
            self._submit(partial(self._write_part, self._part_start, self.step))

    def sync(self) -> None:
        self._submit(self._telemetry.get_tail(self._part_start).sync)

    def _write_part(self, part_start: int, stop: int) -> None:
        self._telemetry.write_part(part_start, self._telemetry.read(part_start, stop))
