"""A CSV file as batches of text columns. Memory use does not depend on the file's size."""

import codecs
import os
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from streamx_core.config.run_spec import SeriesOptions
from streamx_core.errors import InputError, quote_value
from streamx_core.series.layout import CsvRecord, find_layout, iter_records
from streamx_core.series.numbers import MISSING_WORDS, PADDING, CellError, StringArray

MAX_BYTES = 2**30

_TOTALS = re.compile(r"(?i)(grand |sub)?(totals?|sum|summe|gesamt|average|mean):?")
# Arrow reads up to 32 blocks ahead. Each column of a block or batch has a fixed cost, so wide files scale both up.
_BLOCK_BYTES, _BATCH_BYTES = 2**20, 16 * 2**20
_MIN_LAST_BATCH_ROWS = 100


def iter_chunks(path: Path) -> Iterator[bytes]:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path}: a CSV file can hold at most {MAX_BYTES // 2**30} GiB")
        if not path.is_file():
            raise InputError(f"{path}: expected a regular file")
        with path.open("rb") as file:
            yield from iter(lambda: file.read(_BLOCK_BYTES), b"")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None


class CsvFile:
    """The rows below the header, except blank rows and a last row of totals."""

    def __init__(self, path: Path, options: SeriesOptions, required_names: Sequence[str]) -> None:
        # Every pass stops at this size, so a logger can append to the file meanwhile.
        self._path, self._size, self._has_quotes, line_count = path, path.stat().st_size, False, 0
        try:
            for text in codecs.iterdecode(iter_chunks(path), "utf-8"):
                line_count += text.count("\n") or text.count("\r")
                self._has_quotes |= '"' in text
        except UnicodeDecodeError as error:
            line = line_count + error.object.count(b"\n", 0, error.start) + 1
            raise InputError(f'line {line:,} is not UTF-8 text. Save the file as "CSV UTF-8"') from None
        self.layout = find_layout(path, options.header_row, required_names)
        self.names = [name or f"column {number}" for number, name in enumerate(self.layout.names, 1)]
        self.max_row_count = line_count + 1 - self.layout.skipped_lines
        self.totals_label, self._missing = "", pa.array([*MISSING_WORDS, *options.text_markers])

    def iter_batches(self, columns: Sequence[int]) -> Iterator[tuple[int, list[StringArray]]]:
        """Yield each batch's first row index and its trimmed `columns`, with nulls for missing values."""
        start = 0
        for table, is_last in self._iter_tables():
            if self._has_quotes:
                self._reject_open_quotes(table, start)
            rows = table.filter(~blank) if (blank := _find_blank_rows(table, is_last)).any() else table
            for column in rows.columns if is_last and len(rows) > 1 else ():
                label = column[-1].as_py().strip(PADDING)
                if _TOTALS.fullmatch(label) and pc.index(column, column[-1]).as_py() == len(column) - 1:
                    self.totals_label, rows = label, rows[:-1]
                    break
            trimmed = [pc.utf8_trim(rows[index].combine_chunks(), PADDING) for index in columns]
            masks = ((texts, pc.is_in(texts, self._missing)) for texts in trimmed)
            yield start, [pc.if_else(mask, None, texts) if mask.true_count else texts for texts, mask in masks]
            start += len(rows)

    def find_record(self, row: int) -> CsvRecord:
        """Return the record with index `row`. Arrow reports no line numbers, so this parses the file again."""
        records = iter_records(self._path, self.layout.separator, self.layout.skipped_lines)
        records = (item for item in records if not item.is_blank or item.cells == [""] == [""] * len(self.names))
        return next(islice(records, row, None), None) or CsvRecord(self.layout.skipped_lines + row + 1, 0, [])

    def describe_error(self, error: CellError) -> str:
        row, column, reason = error.args
        record = self.find_record(int(row))
        text = "".join(record.cells[column : column + 1]).strip(PADDING)
        return f"line {record.line:,}, column {quote_value(self.names[column])}: {quote_value(text)} {reason}"

    def _iter_tables(self) -> Iterator[tuple[pa.Table, bool]]:
        keys, separator = [str(index) for index in range(len(self.names))], self.layout.separator
        pending, byte_count, skipped, scale = [], 0, self.layout.skipped_lines, 1 + len(keys) // 300
        try:
            for batch in pyarrow.csv.open_csv(
                pa.OSFile(os.fsencode(self._path)).get_stream(0, self._size),
                pyarrow.csv.ReadOptions(block_size=_BLOCK_BYTES * scale, skip_rows=skipped, column_names=keys),
                pyarrow.csv.ParseOptions(
                    delimiter=separator,
                    newlines_in_values=self._has_quotes,
                    invalid_row_handler=lambda row: "error" if row.text.strip(PADDING + separator) else "skip",
                ),
                pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(keys, pa.string()), check_utf8=False),
            ):
                pending.append(batch)
                if (byte_count := byte_count + batch.nbytes) > _BATCH_BYTES * scale:
                    table = pa.Table.from_batches(pending)
                    yield table[:-_MIN_LAST_BATCH_ROWS], False
                    pending, byte_count = table[-_MIN_LAST_BATCH_ROWS:].to_batches(), 0
        except pa.ArrowInvalid as error:
            raise InputError(self._describe_parse_error(error)) from None
        if pending:
            yield pa.Table.from_batches(pending), True

    def _describe_parse_error(self, error: Exception) -> str:
        for record in iter_records(self._path, self.layout.separator, self.layout.skipped_lines):
            if (count := len(record.cells)) != (width := len(self.names)) and not record.is_blank:
                text = quote_value(self.layout.separator.join(record.cells).partition("\n")[0])
                hint = "A quote is not closed" if record.last_line > record.line else "Correct or remove the line"
                return f"line {record.line:,} has {count:,} cell{'s' * (count != 1)}, not {width:,}: {text}. {hint}"
        return f"it cannot be read as CSV: {error}" if self.max_row_count > 1 else "it has no rows"

    def _reject_open_quotes(self, table: pa.Table, start: int) -> None:
        """An unclosed quote makes one cell of the rows below it."""
        separator = f"\\x{ord(self.layout.separator):02x}"
        whole_row = rf"[\r\n]([^\r\n{separator}]*{separator}){{{len(self.names) - 1}}}"
        for name, column in zip(self.names, table.columns, strict=True):
            if (row := pc.index(pc.match_substring_regex(column.combine_chunks(), whole_row), True).as_py()) >= 0:
                line = self.find_record(start + int((~_find_blank_rows(table, False)[:row]).sum())).line
                raise InputError(f"line {line:,}, column {quote_value(name)}: a quote that opens here is not closed")


def _find_blank_rows(table: pa.Table, is_last: bool) -> np.ndarray:
    blank = np.ones(len(table), bool)
    for column in table.columns:
        blank &= pc.binary_length(pc.utf8_trim(column, PADDING)).to_numpy() == 0
        if not blank.any():
            return blank
    if table.num_columns == 1:
        # Programs write a lone "" for an empty cell that would otherwise be an empty line.
        stop = np.flatnonzero(~blank).max(initial=0) if is_last else len(blank)
        blank[:stop] &= pc.binary_length(table[0]).to_numpy()[:stop] > 0
    return blank
