"""Exports a run as one table, in chunks, so that memory use is independent of the run's length."""

import codecs
import io
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Literal, get_args

import pyarrow as pa
import pyarrow.csv

from streamx_core.config.signals import SIGNALS
from streamx_core.errors import InputError
from streamx_core.store import parquet
from streamx_core.store.aggregates import ZoomReader
from streamx_core.store.files import replace_atomically, require_outside_record
from streamx_core.store.folder import RunFolder
from streamx_core.store.samples import Samples
from streamx_core.store.schemas import RunProgress
from streamx_core.store.summaries import Summaries
from streamx_core.store.telemetry import Telemetry, split_by_part

FileFormat = Literal["parquet", "csv"]

_SAMPLE_VALUES_PER_CHUNK = 2**21


class Export:
    """Iterates over the bytes of a file with the run's steps so far: one row per `grain` steps, or per sample."""

    def __init__(self, directory: RunFolder, file_format: FileFormat, *, samples: bool = False) -> None:
        telemetry, progress = Telemetry(directory), directory.progress()
        self._format, self._prefix = file_format, b""
        if samples:
            self.row_count, self._tables = progress.samples, _iter_sample_tables(directory, progress)
            return
        names = list(directory.read_outlook().regimes)
        if file_format == "csv":
            names = [escape_spreadsheet_text(name) for name in names]
            # Without a byte order mark, Excel reads UTF-8 in a legacy encoding.
            self._prefix = b"" if "".join(names).isascii() else codecs.BOM_UTF8
        zoom = ZoomReader(telemetry)
        self.row_count = -(-progress.step // zoom.grain)
        # Detect most damage before streaming starts, while a download can still return an error message.
        if zoom.grain == 1:
            for _, stop in split_by_part(0, progress.step):
                telemetry.read(stop - 1, stop, [SIGNALS["step"]])
            self._tables = _iter_step_tables(telemetry, progress.step, names)
        else:
            zoom.levels[zoom.grain].require_rows(self.row_count)
            self._tables = _iter_summary_tables(Summaries(zoom), progress.step, names)

    def __iter__(self) -> Iterator[bytes]:
        buffer, first = _ChunkBuffer(), next(self._tables)
        buffer.write(self._prefix)
        open_writer = pyarrow.csv.CSVWriter if self._format == "csv" else parquet.open_writer
        with open_writer(buffer, first.schema) as writer:
            for table in chain([first], self._tables):
                writer.write_table(table)
                yield buffer.drain()
        yield buffer.drain()


def export_file(directory: RunFolder, target: Path, *, samples: bool = False) -> int:
    """Export the run to `target`, in the format that its suffix names, and return the number of rows."""
    formats: dict[str, FileFormat] = {f".{name}": name for name in get_args(FileFormat)}
    if target.suffix.lower() not in formats:
        raise InputError(f"{target}: the file name must end in {' or '.join(formats)}")
    require_outside_record(target)
    if target.is_dir():
        raise InputError(f"{target} is a directory")
    export = Export(directory, formats[target.suffix.lower()], samples=samples)
    target.parent.mkdir(parents=True, exist_ok=True)
    with replace_atomically(target) as temporary_path, temporary_path.open("wb") as file:
        file.writelines(export)
    return export.row_count


def _iter_step_tables(telemetry: Telemetry, step_count: int, regime_names: list[str]) -> Iterator[pa.Table]:
    names = pa.array(regime_names, pa.string())
    for start, stop in list(split_by_part(0, step_count)) or [(0, 0)]:
        table = parquet.to_table(telemetry.read(start, stop), telemetry.signals)
        yield table.add_column(table.column_names.index("regime") + 1, "regime_name", names.take(table["regime"]))


def _iter_summary_tables(summaries: Summaries, step_count: int, regime_names: list[str]) -> Iterator[pa.Table]:
    names = pa.array(regime_names, pa.string())
    for start, stop in list(summaries.split_by_part(0, step_count)) or [(0, 0)]:
        columns, signals = summaries.read(start, stop)
        table, low, high = parquet.to_table(columns, signals), columns["regime_min"], columns["regime_max"]
        regimes = names.take(pa.array(low.astype(int), mask=low != high))
        yield table.add_column(table.column_names.index("regime_max") + 1, "regime_name", regimes)


def _iter_sample_tables(directory: RunFolder, progress: RunProgress) -> Iterator[pa.Table]:
    samples = Samples(directory, progress.sample_sizes)
    rows_per_chunk = _SAMPLE_VALUES_PER_CHUNK // (sum(samples.sizes.values()) + 1) + 1
    for start in range(0, max(progress.samples, 1), rows_per_chunk):
        chunk = samples.read(start, min(start + rows_per_chunk, progress.samples))
        values = {f"{name}_{i}": chunk[name][:, i] for name, size in samples.sizes.items() for i in range(size)}
        yield pa.table({"step": chunk["step"], **values})


def escape_spreadsheet_text(text: str) -> str:
    """Prefix `text` with an apostrophe if it starts like a formula. Spreadsheets evaluate those even in quotes."""
    return f"'{text}" if text.startswith(("=", "+", "-", "@")) else text


class _ChunkBuffer(io.BytesIO):
    def drain(self) -> bytes:
        """Return and clear the buffered bytes. Arrow's writers track their own file offset."""
        written = self.getvalue()
        self.seek(0)
        self.truncate()
        return written
