"""Stores CSV files sent over HTTP. They are the only files that a request can make a run read."""

import asyncio
import hashlib
import re
import secrets
import time
from collections.abc import AsyncIterable, Iterator
from contextlib import contextmanager, suppress
from itertools import batched
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

import numpy as np

from streamx_core.config.run_spec import RunSpec, SeriesOptions
from streamx_core.errors import InputError, quote_value
from streamx_core.protocol.upload import UPLOADS_DIRECTORY, Upload
from streamx_core.store.series_file import copy_series

if TYPE_CHECKING:
    from streamx_core.series.table import SeriesTable

RETENTION_SECONDS = 24 * 3_600

_NAME_PATTERN = re.compile(r"[A-Za-z0-9_-]{1,60}\.csv")
_PREVIEW_ROWS = 4  # At each end.
# The values are checked in groups of columns of about this size.
_GROUP_BYTES = 128 * 2**20
# Finding the line of a problem takes a pass over the file.
_MAX_LOCATED_PROBLEMS = 3


class UploadQuery(SeriesOptions):
    display_name = "an upload"

    name: str = "data.csv"
    """The file's name, for messages."""


class UploadRepository:
    def __init__(self, data_directory: Path) -> None:
        self._path = data_directory / UPLOADS_DIRECTORY
        # One file is parsed at a time, so that simultaneous uploads do not add up in memory.
        self._parse_lock = asyncio.Lock()

    async def add(self, chunks: AsyncIterable[bytes], query: UploadQuery) -> Upload:
        """Store the file in `chunks`, with the options in `query`, if at least one of its columns can be read."""
        options = SeriesOptions.model_validate(query.model_dump(exclude={"name"}))
        with self._create_temporary_file() as temporary_file:
            with temporary_file.open("wb") as file:
                async for chunk in chunks:
                    file.write(chunk)
            async with self._parse_lock:
                return await asyncio.to_thread(self._validate_and_store, temporary_file, query.name, options)

    def import_series(self, spec: RunSpec) -> RunSpec:
        """Copy the series file of `spec` into the uploads, and return `spec` pointing at the copy.

        `spec` may name any file, so it must come from the server's own command line.
        """
        if spec.series is None:
            return spec
        from streamx_core.envs.series_env import resolve_series

        spec = resolve_series(spec.series).resolve_spec(spec)
        assert spec.series
        with self._create_temporary_file() as temporary_file:
            copy_series(spec.series, temporary_file)
            return spec.with_series(
                file=str(temporary_file.replace(self._choose_path(temporary_file, spec.series.file)))
            )

    def resolve_upload(self, spec: RunSpec) -> RunSpec:
        """Return `spec` with the upload name in `series.file` replaced by its path.

        The options of the upload fill in those that `spec` leaves unset.
        """
        if spec.series is None:
            return spec
        path = self._path / spec.series.file
        if not _NAME_PATTERN.fullmatch(spec.series.file) or not path.is_file():
            raise InputError(
                f"series.file: there is no upload {quote_value(spec.series.file)}. Send the CSV to /api/uploads, "
                'and give the reply\'s "file". An upload is kept for a day'
            )
        defaults = SeriesOptions()
        with suppress(FileNotFoundError):
            defaults = SeriesOptions.model_validate_json(path.with_suffix(".json").read_bytes())
        unset = {name: value for name, value in defaults if getattr(spec.series, name) is None}
        return spec.with_series(file=str(path), **unset)

    def _validate_and_store(self, temporary_file: Path, name: str, options: SeriesOptions) -> Upload:
        import pyarrow as pa

        from streamx_core.series.table import SeriesTable

        options_json = options.model_dump_json(exclude_none=True)
        path = self._choose_path(temporary_file, name, options_json)
        try:
            upload = _inspect_table(
                SeriesTable(temporary_file, None, options), path.name, is_strict=options.inputs is not None
            )
        except InputError as error:
            raise InputError(f"{quote_value(name)}: {error}") from None
        finally:
            pa.default_memory_pool().release_unused()
        temporary_file.replace(path)
        if options != SeriesOptions():
            temporary_file.write_text(options_json, encoding="utf-8")
            temporary_file.replace(path.with_suffix(".json"))
        return upload

    def _choose_path(self, temporary_file: Path, name: str, options_json: str = "{}") -> Path:
        """Return a path made from `name` and a hash of the file's contents and options."""
        stem = "-".join(re.findall("[A-Za-z0-9_]+", PurePosixPath(name).stem))[:40] or "data"
        with temporary_file.open("rb") as file:
            digest = hashlib.file_digest(file, lambda: hashlib.sha256(options_json.encode()))
        return self._path / f"{stem}-{digest.hexdigest()[:16]}.csv"

    @contextmanager
    def _create_temporary_file(self) -> Iterator[Path]:
        """Remove expired uploads, and yield a temporary path in the uploads directory."""
        self._path.mkdir(parents=True, exist_ok=True)
        for file in self._path.iterdir():
            with suppress(FileNotFoundError):
                if file.stat().st_mtime < time.time() - RETENTION_SECONDS:
                    file.unlink()
        temporary_file = self._path / f".{secrets.token_hex(8)}"
        try:
            yield temporary_file
        finally:
            temporary_file.unlink(missing_ok=True)


def _inspect_table(table: SeriesTable, file_name: str, *, is_strict: bool) -> Upload:
    """Validate every value of `table`. Unless `is_strict`, a column with an error is reported and left out."""
    row_count, names = table.row_count, table.file.names
    rows = sorted({*range(min(_PREVIEW_ROWS, row_count)), *range(max(row_count - _PREVIEW_ROWS, 0), row_count)})
    preview: dict[int, list[str | float | None]] = {}
    problems: list[str] = []
    for group in batched(table.columns, max(_GROUP_BYTES // (8 * row_count), 1), strict=False):
        values, errors = table.read_values(group)
        values = values[rows]
        for index, column in zip(group, values.T, strict=True):
            if index not in errors:
                preview[index] = [None if np.isnan(value) else float(value) for value in column]
            elif len(problems) < _MAX_LOCATED_PROBLEMS:
                problems.append(table.file.describe_error(errors[index]))
            else:
                problems.append(f"column {quote_value(names[index])}: a cell {errors[index].args[-1]}")
        table.unused |= dict.fromkeys(errors, "has a problem")
    if problems and (is_strict or not preview):
        raise InputError(problems[0])
    table.columns = list(preview)

    file_rows = np.arange(row_count, dtype=np.int32)[table.order.rows][rows]
    times: dict[int, list[str | float | None]] = {}
    for start, batch in table.file.iter_batches(table.order.columns) if table.order.columns else ():
        for row in file_rows[(start <= file_rows) & (file_rows < start + len(batch[0]))]:
            times[row] = [texts[row - start].as_py() for texts in batch]
    columns = [table.get_unique_name(index) for index in preview]
    header: list[str | float | None] = [*(names[index] for index in table.order.columns), *columns]
    body = [
        times.get(row, []) + [column_values[i] for column_values in preview.values()] for i, row in enumerate(file_rows)
    ]
    return Upload(
        file=file_name, rows=row_count, columns=columns, notes=table.notes, problems=problems, preview=[header, *body]
    )
