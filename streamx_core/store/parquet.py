"""Reads and writes signals as Parquet columns.

Arrays pass between NumPy and Arrow as raw buffers, because Arrow's converters import pandas, which would dominate the
time to start a run.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from streamx_core.config.signals import SignalInfo
from streamx_core.protocol.block import Columns
from streamx_core.store.errors import make_unreadable_error

ROW_GROUP_SIZE = 16_384


def to_table(columns: Columns, signals: Sequence[SignalInfo]) -> pa.Table:
    """Convert `columns` to a table. NaN becomes null for signals that can be missing, and stays NaN otherwise."""
    return pa.table({signal.name: _to_arrow(columns[signal.name], signal) for signal in signals})


def open_writer(target: object, schema: pa.Schema) -> pq.ParquetWriter:
    # Delta encoding shrinks the integer counters to almost nothing. The floats are incompressible.
    return pq.ParquetWriter(
        target,
        schema,
        compression="snappy",
        use_dictionary=[field.name for field in schema if pa.types.is_string(field.type)],
        column_encoding={field.name: "DELTA_BINARY_PACKED" for field in schema if pa.types.is_integer(field.type)},
        write_statistics=["step"],
        write_page_checksum=True,
    )


def write_rows(path: Path, columns: Columns, signals: Sequence[SignalInfo]) -> None:
    table = to_table(columns, signals)
    # Arrow would read a path such as kappa:3/run as a URI.
    with path.open("wb") as file, open_writer(file, table.schema) as writer:
        writer.write_table(table, row_group_size=ROW_GROUP_SIZE)


def count_rows(path: Path) -> int:
    """Return the number of rows in the Parquet file at `path`, or 0 if it is unreadable."""
    try:
        with path.open("rb") as file:
            return int(pq.read_metadata(file).num_rows)
    except OSError, pa.ArrowException:
        return 0


def read_rows(
    path: Path, start: int, stop: int, signals: Sequence[SignalInfo], *, fill_missing: bool = False
) -> Columns:
    """Return rows [`start`, `stop`) of a file from `write_rows`. Only the row groups that contain them are decoded.

    With `fill_missing`, a signal that the file lacks is NaN.
    """
    groups = range(start // ROW_GROUP_SIZE, (stop - 1) // ROW_GROUP_SIZE + 1)
    rows = slice(start - groups.start * ROW_GROUP_SIZE, stop - groups.start * ROW_GROUP_SIZE)
    try:
        # Pre-buffering uses Arrow's threads, which abort the process if they still hold the file at exit.
        with (
            path.open("rb") as source,
            pq.ParquetFile(source, page_checksum_verification=True, pre_buffer=False) as file,
        ):
            if file.metadata.num_rows < stop:
                raise make_unreadable_error(path, f"it ends before row {stop:,}")
            table = file.read_row_groups(groups, [signal.name for signal in signals], use_threads=False)
        stored_names = set(table.column_names)
        return {
            signal.name: np.full(stop - start, np.nan, signal.dtype)
            if fill_missing and signal.name not in stored_names
            else _to_numpy(table[signal.name], signal)[rows]
            for signal in signals
        }
    except (OSError, KeyError, pa.ArrowException) as error:
        raise make_unreadable_error(path, error) from None


def _to_arrow(values: NDArray[Any], signal: SignalInfo) -> pa.Array:
    values = np.ascontiguousarray(values, signal.dtype)
    validity = pa.py_buffer(np.packbits(~np.isnan(values), bitorder="little")) if signal.nan_condition else None
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [validity, pa.py_buffer(values)])


def _to_numpy(column: pa.ChunkedArray, signal: SignalInfo) -> NDArray[Any]:
    array = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    bitmap, data = array.buffers()
    values: NDArray[Any] = np.frombuffer(data, signal.dtype, len(array))
    if array.null_count:
        validity = np.unpackbits(np.frombuffer(bitmap, np.uint8), count=len(array), bitorder="little")
        values = np.where(validity, values, np.nan)
    return values
