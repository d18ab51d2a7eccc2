"""Loads and caches the data for a scenario's `series`."""

import hashlib
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from weakref import WeakValueDictionary

import numpy as np

from streamx_core.config.run_spec import RunSpec, SeriesSpec
from streamx_core.errors import InputError, quote_value
from streamx_core.protocol.upload import SERVED_DIRECTORY_VARIABLE, UPLOADS_DIRECTORY, is_data_file
from streamx_core.series.cells import iter_chunks
from streamx_core.series.numbers import Doubles
from streamx_core.series.order import fill_forward
from streamx_core.series.table import SeriesTable


@dataclass(frozen=True)
class Series:
    sha256: str
    table: SeriesTable
    names: tuple[str, ...]
    rows: Doubles  # From the target's first value on. Missing values are filled from the past, or else NaN.
    target: int
    has_target: np.ndarray  # For every row of the file, oldest first.

    def resolve_spec(self, spec: RunSpec) -> RunSpec:
        """Return `spec` with this data's digest, reading options and length."""
        resolved = spec.with_series(sha256=self.sha256, recorded_means=None, **dict(self.table.options))
        return resolved.model_copy(update={"steps": min(spec.steps, len(self.rows))})


# A cache, so that a fork does not read the file again or depend on its existence.
_loaded_series: WeakValueDictionary[tuple[object, ...], Series] = WeakValueDictionary()


def load_series(spec: SeriesSpec) -> Series:
    if series := _loaded_series.get((spec.sha256, spec.target, spec.options)):
        return series
    sha256 = verify_file(spec)
    try:
        table = SeriesTable(Path(spec.file), spec.target, spec.options)
        values, errors = table.read_values(table.columns)
        if errors:
            raise InputError(table.file.describe_error(errors[min(errors)]))
    except InputError as error:
        raise InputError(f"{spec.file}: {error}") from None
    target, names = table.columns.index(table.target or 0), tuple(table.file.names[index] for index in table.columns)
    has_target = ~np.isnan(values[:, target])
    for column in values.T:
        column[:] = fill_forward(column)
    values.flags.writeable = False
    series = Series(sha256, table, names, values[has_target.argmax() :], target, has_target)
    _loaded_series[sha256, spec.target, spec.options] = _loaded_series[sha256, spec.target, table.options] = series
    return series


def verify_file(spec: SeriesSpec, on_chunk: Callable[[bytes], object] = len) -> str:
    """Return the file's digest, if this process may read the file and it matches `spec.sha256`."""
    path, served_directory, digest = Path(spec.file), os.environ.get(SERVED_DIRECTORY_VARIABLE), hashlib.sha256()
    if served_directory and not _is_served(path, Path(served_directory)):
        raise InputError(
            f"series.file: a server reads only uploads and its runs' own data, not {quote_value(spec.file)}"
        )
    for chunk in iter_chunks(path):
        digest.update(chunk)
        on_chunk(chunk)
    if spec.sha256 not in (None, digest.hexdigest()):
        raise InputError(f"{spec.file} is not the data that the run was made with: it does not match series.sha256")
    return digest.hexdigest()


def _is_served(path: Path, data_directory: Path) -> bool:
    """Return whether `path` is an upload, or the data file of a run or of an experiment."""
    parts = path.relative_to(data_directory).parts if path.is_relative_to(data_directory) else ()
    is_stored_data = is_data_file(path.name) and (len(parts) == 2 or parts[:-2] == ("experiments",))
    return ".." not in parts and (is_stored_data or parts[:-1] == (UPLOADS_DIRECTORY,))
