"""`streamx predict`: runs Stream TD over a CSV file and writes its predictions to another. Both are streamed."""

import codecs
import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from tempfile import NamedTemporaryFile, TemporaryFile
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from streamx_backend.console import announce_compilation
from streamx_core.config.run_spec import RunSpec
from streamx_core.envs.series_env import MAX_TAIL_WEIGHT, SeriesContext
from streamx_core.errors import InputError, RunFailed
from streamx_core.runtime.run import Run
from streamx_core.series.cells import MAX_BYTES
from streamx_core.series.numbers import NUMBER_LIKE, Doubles, StringArray
from streamx_core.series.table import SeriesTable
from streamx_core.store.export import escape_spreadsheet_text
from streamx_core.store.files import replace_atomically, require_outside_record, split_range

_BLOCK_STEPS = 32_768
_RESULT_COLUMNS = ("prediction", "realised")


def predict_series(spec: RunSpec, output_file: Path) -> None:
    """Write a prediction for each row of `spec.series` to `output_file`, and print the RMSE."""
    assert spec.series
    source = Path(spec.series.file)
    _validate_output_path(output_file, source)
    with NamedTemporaryFile(suffix=".csv") as pipe_copy, TemporaryFile() as spool:
        if source.is_fifo():
            _copy_pipe(source, pipe_copy)
            spec = spec.with_series(file=pipe_copy.name)
        run = Run(spec)
        assert run.series_context
        series = run.series_context.series
        table, skipped_rows = series.table, series.table.row_count - len(series.rows)
        print(f"Read {table.row_count:,} rows from {source}.", *table.notes, sep="\n  ", flush=True)
        if skipped_rows:
            print(f"  The first {skipped_rows:,} of them come before any value of the target, and get no prediction.")
        time_columns = sorted({*table.order.columns, *(i for i, reason in table.unused.items() if reason == "time")})
        read_times = _spool_times(table, time_columns, spool)
        run.compile(announce_compilation)
        errors = _ErrorAccumulator(run.series_context, spec.gamma, max(table.row_count // 2 - skipped_rows, 0))
        names = [table.file.names[index] for index in (*time_columns, table.columns[series.target])]
        with _open_writer(output_file, names) as write:
            for start, stop in split_range(0, skipped_rows, _BLOCK_STEPS):
                write(read_times(start, stop), [np.full(stop - start, np.nan)] * 3)
            for start, stop in split_range(0, len(series.rows), _BLOCK_STEPS):
                try:
                    block = run.advance(stop - start)
                except RunFailed as failure:
                    raise InputError(
                        f"{source}: data row {skipped_rows + failure.step + 1:,}: {failure.cause}"
                    ) from None
                last_values = series.rows[start:stop, series.target]
                target_values = np.where(
                    series.has_target[skipped_rows + start : skipped_rows + stop], last_values, np.nan
                )
                write(
                    read_times(skipped_rows + start, skipped_rows + stop),
                    [target_values, *(block[name] for name in _RESULT_COLUMNS)],
                )
                errors.add(start, {"Stream TD": block["prediction"], "last value": last_values})
    print(f"Wrote {table.row_count:,} rows to {output_file}")
    errors.print_report()


class _ErrorAccumulator:
    """Sums of squared errors over the steps from `start_step` on."""

    def __init__(self, context: SeriesContext, gamma: float, start_step: int) -> None:
        self._gamma, self._sums = gamma, defaultdict[str, float](float)
        self._is_short = bool(np.isnan(context.compute_realised(gamma, MAX_TAIL_WEIGHT)[start_step]))
        self._realised = context.compute_realised(gamma, 1.0 if self._is_short else MAX_TAIL_WEIGHT).copy()
        self._realised[:start_step] = np.nan

    def add(self, start: int, estimates: dict[str, Doubles]) -> None:
        for name, values in estimates.items():
            self._sums[name] += np.nansum((values - self._realised[start : start + len(values)]) ** 2)

    def print_report(self) -> None:
        gamma, row_count = self._gamma, int(np.isfinite(self._realised).sum())
        if self._is_short:
            print(f"The series is short for gamma {gamma:g}, so errors are against as much future as each row has.")
        if row_count == 0:
            print("There is no RMSE, since no row of the second half has a row after it.")
            return
        print(f"RMSE over the second half ({row_count:,} rows with a realised value), at gamma {gamma:g}:")
        for name, total in self._sums.items():
            print(f"  {name:<12}{math.sqrt(total / row_count):.4g}")


def _validate_output_path(output_file: Path, data_file: Path) -> None:
    if output_file.exists() and data_file.exists() and output_file.samefile(data_file):
        raise InputError(f"--out {output_file}: that is the data file itself. Choose another")
    if output_file.suffix.lower() != ".csv":
        raise InputError(f"--out {output_file}: the file name must end in .csv")
    if output_file.is_dir():
        raise InputError(f"--out {output_file}: that is a directory")
    require_outside_record(output_file)


def _copy_pipe(source: Path, file: IO[bytes]) -> None:
    """Copy the pipe `source` to `file`, since the reader makes several passes."""
    with source.open("rb") as pipe:
        while file.tell() <= MAX_BYTES and (chunk := pipe.read(2**20)):
            file.write(chunk)
    file.flush()


def _spool_times(table: SeriesTable, columns: list[int], file: IO[bytes]) -> Callable[[int, int], list[StringArray]]:
    """Write `columns` to `file`, and return a function that reads a range of their rows, oldest first."""
    if not columns:
        return lambda start, stop: []
    schema, starts = pa.schema((str(index), pa.string()) for index in columns), []
    with pa.ipc.new_file(file, schema) as writer:
        for start, batch in table.file.iter_batches(columns):
            starts.append(start)
            writer.write_batch(pa.record_batch([_escape_formulas(texts) for texts in batch], schema))
    get_batch = lru_cache(2)(pa.ipc.open_file(file).get_batch)
    file_rows = np.arange(table.row_count, dtype=np.int32)[table.order.rows]

    def read_times(start: int, stop: int) -> list[StringArray]:
        rows = file_rows[start:stop]
        batches = []
        for batch_rows in np.split(rows, np.flatnonzero(np.diff(np.searchsorted(starts, rows, "right"))) + 1):
            index = bisect_right(starts, batch_rows[0]) - 1
            batches.append(get_batch(index).take(batch_rows - starts[index]))
        return list(pa.Table.from_batches(batches).columns)

    return read_times


def _escape_formulas(texts: StringArray) -> StringArray:
    """Prefix an apostrophe to each text that a spreadsheet would evaluate as a formula."""
    is_formula = pc.match_substring_regex(texts, "^[-=+@]")
    if not is_formula.true_count:
        return texts
    is_formula = pc.and_not(is_formula, pc.match_substring_regex(texts, NUMBER_LIKE))
    return pc.if_else(is_formula, pc.utf8_replace_slice(texts, 0, 0, "'"), texts)


@contextmanager
def _open_writer(output_file: Path, names: list[str]) -> Iterator[Callable[[list[StringArray], list[Doubles]], None]]:
    """Yield a function that appends rows to `output_file`.

    `names` are those of the time columns and the target. The function takes the time columns, and the numeric ones: the
    target, then `_RESULT_COLUMNS`.
    """
    names = [
        f"{name} (given)" if name.casefold() in _RESULT_COLUMNS else escape_spreadsheet_text(name) for name in names
    ]
    schema = pa.schema(
        zip([*names, *_RESULT_COLUMNS], [pa.string()] * (len(names) - 1) + [pa.float64()] * 3, strict=True)
    )
    output_file.parent.mkdir(parents=True, exist_ok=True)
    # Arrow gets an open file, since it would read a path such as kappa:3.csv as a URI.
    with replace_atomically(output_file) as temporary_file, temporary_file.open("wb") as file:
        # Without a byte order mark, Excel reads UTF-8 in a legacy encoding.
        file.write(b"" if "".join(names).isascii() else codecs.BOM_UTF8)
        with pyarrow.csv.CSVWriter(file, schema) as writer:
            yield lambda times, numbers: writer.write_table(
                pa.table([*times, *(pa.array(values, mask=np.isnan(values)) for values in numbers)], schema=schema)
            )
