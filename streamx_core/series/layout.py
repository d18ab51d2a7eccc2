"""Infers the layout of a CSV file: its separator, its header row and its first data row."""

import csv
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from streamx_core.errors import InputError
from streamx_core.series.numbers import MISSING_WORDS, NUMBER_LIKE, PADDING
from streamx_core.series.times import is_date

MAX_COLUMNS, MAX_TITLE_ROWS = 1_000, 100

# Commas come last, since they also occur in the numbers of files that use any of the others.
_SEPARATORS = "\t;|,"
_UNIT = re.compile(r"[\[(].*[\])]|[°%$€£].{0,3}|-?|units?|[kMGm]?(W|Wh|V|Pa|Hz)|kg|[kcm]m|hPa|m/s|km/h|deg ?[CF]")


class CsvRecord(NamedTuple):
    line: int
    last_line: int
    cells: list[str]

    @property
    def is_blank(self) -> bool:
        return not "".join(self.cells).strip(PADDING)

    def get_names(self, width: int) -> list[str]:
        return ([" ".join(cell.strip(PADDING).split()) for cell in self.cells] + [""] * width)[:width]


class CsvLayout(NamedTuple):
    separator: str
    names: list[str]
    header_line: int
    skipped_lines: int
    notes: list[str]


def iter_records(path: Path, separator: str, skipped_lines: int = 0) -> Iterator[CsvRecord]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        reader, line = csv.reader(file, delimiter=separator), 1
        try:
            for cells in reader:
                if line > skipped_lines:
                    yield CsvRecord(line, reader.line_num, cells)
                line = reader.line_num + 1
        except csv.Error:
            limit = csv.field_size_limit()
            raise InputError(f"line {line:,}: a cell is over {limit:,} characters long. Is a quote open?") from None


def fold_name(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def find_layout(path: Path, header_row: int | None, required_names: Sequence[str]) -> CsvLayout:
    """Infer the layout. The header is `header_row`, else a row with `required_names`, else one with distinct names."""
    with path.open("rb") as file:
        start = file.read(2**20)
    # With one column, a comma can only be part of a number.
    separator = next((char for char in _SEPARATORS if char.encode() in start and _is_separator(path, char)), ";")
    head = _read_head(path, separator)
    if len(head) < 2:
        raise InputError("it has no rows of data below a header" if head else "the file is empty")
    body = _select_typical_rows(head)
    if (width := len(body[0].cells)) > MAX_COLUMNS:
        raise InputError(f"it has {width:,} columns, and the limit is {MAX_COLUMNS:,}")
    counts = {i: Counter(filter(None, (_classify_cell(record.cells[i]) for record in body))) for i in range(width)}
    column_kinds = {i: count.most_common(1)[0][0] for i, count in counts.items() if count}
    non_text = [i for i, kind in column_kinds.items() if kind != "word"]

    def get_kinds(record: CsvRecord) -> dict[int, str]:
        return {i: kind for i in non_text if i < len(record.cells) and (kind := _classify_cell(record.cells[i]))}

    def is_data(record: CsvRecord) -> bool:
        return len(record.cells) == width and bool(kinds := get_kinds(record)) and kinds.items() <= column_kinds.items()

    def is_units(record: CsvRecord) -> bool:
        names = record.get_names(width)
        return 2 * sum(bool(_UNIT.fullmatch(names[i])) for i in non_text) > len(non_text)

    def rank_header(record: CsvRecord) -> tuple[bool, bool, int]:
        names = [fold_name(name) for name in record.get_names(width)]
        is_distinct = len({names[i] or i for i in non_text}) == len(non_text) and (record is last or all(names[1:]))
        return set(map(fold_name, required_names)) <= set(names), is_distinct, record.line

    first = next((index for index, record in enumerate(head) if is_data(record)), 1)
    above = [record for record in head[:first] if len(record.cells) > max(column_kinds, default=0)]
    named = [record for record in above if 2 * sum(map(bool, record.get_names(width))) >= len(column_kinds)]
    # Names can be numbers too, but a row that has only words is the likelier header.
    headers = [record for record in named if set(get_kinds(record).values()) == {"word"}] or named[:1]
    if len(headers) > 1:
        # With one column, the lower row may be a bad first value, which must not become the header.
        is_value = width == 1 and headers[-2].last_line + 1 == headers[-1].line and " " not in headers[-2].cells[0]
        if is_value or (is_units(headers[-1]) and all(headers[-2].get_names(width)[i] for i in non_text)):
            headers.pop()
    if not (chosen := [record for record in head if record.line == header_row]) and header_row:
        raise InputError(f"--header-row {header_row}: that line is blank, or is not near the start of the file")
    if not (headers := chosen + headers):
        problem = f"line {head[first].line:,} holds values, and no header above it names its {width:,} columns"
        raise InputError(f"{problem}. Add a row of names, or set --header-row")
    last = max(headers)
    header = chosen[0] if chosen else max(headers, key=rank_header)
    for below in head[head.index(last) + 1 :][:1]:
        kinds = set(get_kinds(below).values())
        # A row of dashes alone is a row of empty cells, unless it also lacks its date.
        if width > 1 and is_units(below) and kinds <= {"word"} and (kinds or "date" in column_kinds.values()):
            last = below
    notes = [f"The header is on line {header.line:,}."] * (header.line > 1)
    notes += [f"Line {row.line:,} holds units or labels, and is left out." for row in head if header < row <= last]
    if any(name.strip(PADDING) for name in header.cells[width:]):
        width = len(header.cells)
    names = header.get_names(width)
    # pandas writes the name of its index on a separate row.
    if column_kinds.get(0) == "date" and last.cells[0] and not any(last.cells[1:]):
        names[0] = last.get_names(1)[0]
    return CsvLayout(separator, names, header.line, last.last_line, notes)


def _read_head(path: Path, separator: str) -> list[CsvRecord]:
    records = (record for record in iter_records(path, separator) if not record.is_blank)
    return list(islice(records, 2 * MAX_TITLE_ROWS + 2))


def _select_typical_rows(head: list[CsvRecord]) -> list[CsvRecord]:
    """Return later rows that hold a digit and have the most common width."""
    rows = [record for record in head if re.search(r"\d", "".join(record.cells))] or head
    rows = rows[len(rows) // 2 :]
    width = Counter(len(record.cells) for record in rows).most_common(1)[0][0]
    return [record for record in rows if len(record.cells) == width][:20]


def _is_separator(path: Path, separator: str) -> bool:
    if not (head := _read_head(path, separator)) or len((body := _select_typical_rows(head))[0].cells) == 1:
        return False
    if separator != "," and not any(_classify_cell(cell) in ("number", "date") for row in body for cell in row.cells):
        return False
    # A comma that occurs in the rows but in no header is a decimal comma.
    first_split = next(record for record in head if len(record.cells) > 1)
    return first_split is head[0] or "word" in map(_classify_cell, first_split.cells)


def _classify_cell(cell: str) -> str | None:
    if (cell := cell.strip(PADDING)).lower() in MISSING_WORDS:
        return None
    return "number" if re.match(NUMBER_LIKE, cell) else "date" if is_date(cell) else "word"
