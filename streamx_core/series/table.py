"""A CSV file as columns of numbers, oldest row first. It takes three passes: column types, times, and values."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from streamx_core.config.run_spec import NONE, SeriesOptions
from streamx_core.errors import InputError, format_unknown_name, quote_value
from streamx_core.limits import require_memory
from streamx_core.series.cells import CsvFile
from streamx_core.series.layout import fold_name
from streamx_core.series.numbers import CellError, ColumnProfile, Doubles, choose_decimal, find_sentinel, parse_numbers
from streamx_core.series.order import ORDER_ADVICE, RowOrder, choose_order
from streamx_core.series.times import TIME_WORD, classify_time, parse_times

_ROW_NUMBER = re.compile(r"(?i)|index|idx|id|row|step|no\.?|#|unnamed: 0")
_MARKER_REASON = 'occurs {:,} times, far from the rest. For "no reading", set --missing {:.15g}, else --missing none'
_MAX_LISTED = 20


class SeriesTable:
    """Classifies the columns. `columns` holds the indices of those used, and `options` the inferred settings."""

    def __init__(self, path: Path, target: str | None, options: SeriesOptions) -> None:
        names = [*([] if target is None else [target]), *(options.inputs or ())]
        self.file = file = CsvFile(path, options, names)
        self._requested, self.profiles = options, {index: ColumnProfile() for index in range(len(file.names))}
        requested = [self._find_column(name) for name in names]
        self.target = None if target is None else requested[0]
        self.row_count, self._gap_counts = 0, dict[int, tuple[int, int]]()
        for start, batch in file.iter_batches(list(self.profiles)):
            for profile, texts in zip(self.profiles.values(), batch, strict=True):
                profile.update(start, texts)
            if start == 0:
                count = len(set(requested)) if options.inputs else sum(p.is_numeric for p in self.profiles.values())
                self._require_memory(file.max_row_count, 1 if target is None else count)
            self.row_count = start + len(batch[0])
        if self.row_count < 2:
            raise InputError(f"a series needs at least 2 rows below the header, and it has {self.row_count}")
        if empty := [index for index in requested if not self.profiles[index].sample]:
            raise InputError(f"column {quote_value(file.names[empty[0]])} has no values")
        try:
            self.order, reasons = self._order_rows()
            for index, profile in self.profiles.items():
                if not profile.is_numeric or options.inputs is not None:
                    reason = "not asked for" if profile.is_numeric else "text" if profile.sample else "empty"
                    reasons.setdefault(index, reason)
            self.unused = {index: reasons[index] for index in sorted(reasons) if index not in requested}
            self.columns = [index for index in self.profiles if index not in self.unused]
            if not self.columns:
                raise InputError(
                    f"it has no column of numbers. The header names {_escape_text(_join_items(file.names))}"
                )
            others = [p for index, p in self.profiles.items() if p.is_numeric and reasons.get(index) != "time"]
            used = {index: self.profiles[index] for index in self.columns}
            self._decimal = options.decimal or choose_decimal(used, others, file.layout.separator)
        except CellError as error:
            raise InputError(file.describe_error(error)) from None
        self.options = SeriesOptions(
            inputs=tuple(map(self.get_unique_name, self.columns)) if options.inputs is None else options.inputs,
            missing=tuple(dict.fromkeys([*(options.missing or ()), NONE])),
            time=options.time or tuple(map(self.get_unique_name, self.order.columns)) or (NONE,),
            order="newest-first" if self.order.newest_first else "oldest-first",
            decimal=self._decimal,
            header_row=file.layout.header_line,
        )

    def read_values(self, columns: Sequence[int]) -> tuple[Doubles, dict[int, CellError]]:
        """Return rows × `columns`, oldest first and with NaN for missing values, and each column's first error."""
        self._require_memory(self.row_count, len(columns))
        values, errors = np.full((self.row_count, len(columns)), np.nan), dict[int, CellError]()
        for start, batch in self.file.iter_batches(columns):
            for column, texts, out in zip(columns, batch, values[start:].T, strict=True):
                try:
                    out[: len(texts)] = parse_numbers(texts, self._decimal, self.profiles[column], start, column)
                except CellError as error:
                    errors.setdefault(column, error)
        is_sum = []
        for column, out in zip(columns, values.T, strict=True):
            cells = np.ascontiguousarray(out)
            cells[np.isin(cells, self._requested.numeric_markers)] = np.nan
            if np.isnan(cells).all():
                errors.setdefault(column, CellError(0, column, "is missing, as is every cell of its column"))
            elif NONE not in (self._requested.missing or ()) and (marker := find_sentinel(cells)) is not None:
                rows = np.flatnonzero(cells == marker)
                errors.setdefault(column, CellError(rows[0], column, _MARKER_REASON.format(len(rows), marker)))
            if (last := abs(cells[-1])) > 0:  # With few rows, or with both signs, a value can equal the sum by chance.
                is_large = last > 5 * np.nanmax(np.abs(cells[:-1]), initial=0)
                is_sum.append(is_large and np.isclose(cells[-1], np.nansum(cells[:-1]), 1e-6, 0))
            out[:] = cells = cells[self.order.rows]
            self._gap_counts[column] = (leading := int(np.isnan(cells).argmin()), int(np.isnan(cells).sum()) - leading)
        if is_sum and all(is_sum):
            line = self.file.find_record(self.row_count - 1).line
            raise InputError(f"line {line:,} holds the sums of the rows above it. Remove it")
        return values, errors

    @property
    def notes(self) -> list[str]:
        """Sentences that describe how the file was read. Available after `read_values`."""
        order, names, gaps = self.order, self.file.names, self._gap_counts
        leading, filled = (
            _join_items(f"{gaps[i][k]:,} in {names[i]}" for i in self.columns if gaps[i][k]) for k in (0, 1)
        )
        sorting = "newest first, so the rows are read in reverse" if order.newest_first else "oldest first"
        sorting = sorting if order.permutation is None else "sorted, since the rows run both ways"
        time = " and ".join(names[index] for index in order.columns) or "no column was recognized"
        details = {
            "The last row is left out, for its label": self.file.totals_label,
            "Time": f"{time}; {sorting}{', by --order and not by its values' * bool(order.error)}",
            "Rows with the same time as the one before": order.repeat_count and f"{order.repeat_count:,}",
            "Columns used": _join_items(names[index] for index in self.columns),
            "Columns left out": _join_items(
                f"{names[i]} ({x})" for i, x in self.unused.items() if i not in order.columns
            ),
            "Empty cells filled with the last value before them": filled,
            "Empty cells with no value before them, which are not used": leading,
        }
        return self.file.layout.notes + [_escape_text(f"{label}: {text}.") for label, text in details.items() if text]

    def get_unique_name(self, index: int) -> str:
        name = self.file.names[index]
        return name if self.file.names.count(name) == 1 and name != NONE else f"column {index + 1}"

    def _find_column(self, name: str) -> int:
        names, header = self.file.names, f"the header on line {self.file.layout.header_line:,}"
        indices = [index for index, header_name in enumerate(names) if header_name == name.strip()]
        indices = indices or [i for i, x in enumerate(names) if fold_name(name) in (fold_name(x), f"column {i + 1}")]
        if not indices:
            raise InputError(format_unknown_name(header, "column", name, map(_escape_text, names)))
        if len(indices) > 1:
            first, second = (f"column {index + 1} ({quote_value(names[index])})" for index in indices[:2])
            advice = f'Call it "column {indices[0] + 1}", or choose another header with --header-row'
            raise InputError(f"in {header}, {quote_value(name)} could be {first} or {second}. {advice}")
        return indices[0]

    def _require_memory(self, row_count: int, column_count: int) -> None:
        # Besides its values, a row needs temporary arrays for its times, or for one column. A run takes 0.4 GB.
        time_count = sum(bool(classify_time(self.file.names[i], profile)) for i, profile in self.profiles.items())
        byte_count = 8 * row_count * (max(column_count, 2 * time_count) + 6)
        subject = f"a table of {row_count:,} × {column_count:,} values"
        require_memory(byte_count + min(byte_count, 4e8), subject, "Use fewer rows, or fewer columns with --input")

    def _order_rows(self) -> tuple[RowOrder, dict[int, str]]:
        """Return the row order, and the reason for excluding each column that holds the time or the row number."""
        names, profiles = self.file.layout.names, {i: p for i, p in self.profiles.items() if i != self.target}
        guessed = {i: unit for i, profile in profiles.items() if (unit := classify_time(names[i], profile))}
        explicit = [self._find_column(name) for name in self._requested.time or () if name != NONE]
        units = {i: guessed.get(i, "counter" if self.profiles[i].is_numeric else "date") for i in explicit}
        units = units if self._requested.time else guessed
        counters = [i for i, profile in profiles.items() if profile.is_numeric and _ROW_NUMBER.fullmatch(names[i])]
        batches: dict[int, list[list[Doubles]]] = {index: [] for index in (*counters, *units)}
        for _, batch in self.file.iter_batches(list(batches)) if batches else ():
            for index, texts in zip(batches, batch, strict=True):
                batches[index].append(parse_times(texts, units.get(index, "counter")))
        # A batch has two candidates only if day and month could be swapped in it.
        variants = {index: (0, -1)[: max(map(len, parsed))] for index, parsed in batches.items()}
        candidates = {i: [np.concatenate([parsed[k] for parsed in batches[i]]) for k in variants[i]] for i in batches}
        del batches
        order = choose_order(candidates, units, self._requested)
        for index, profile in (
            () if order.columns or self._requested.time or self._requested.order else profiles.items()
        ):
            if not profile.is_numeric and TIME_WORD.search(names[index]) and re.search(r"\d", "".join(profile.sample)):
                raise CellError(0, index, f"is in an unknown date format. Write dates as 2024-01-31, {ORDER_ADVICE}")
        reasons = {index: "time" for index, unit in guessed.items() if unit in ("date", "clock")}
        for index, (values, *_) in candidates.items():
            steps = np.diff(values[np.isfinite(values)])
            low, high = steps.min(initial=np.inf), steps.max(initial=-np.inf)
            # On its own, a column that wraps, such as the hour, is also an input.
            is_sorted = steps.any() and (low >= 0 or high <= 0)
            is_part = index in order.columns and (len(order.columns) > 1 or order.permutation is not None)
            if is_part or index in explicit or (is_sorted and units.get(index) not in (None, "minute", "second")):
                reasons[index] = "time"
            elif index in counters and (low >= 1 or high <= -1):
                reasons[index] = "a row number"
        return order, reasons


def _escape_text(text: str) -> str:
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def _join_items(items: Iterable[str]) -> str:
    extra_count = len(items := list(items)) - _MAX_LISTED
    return ", ".join(items[:_MAX_LISTED]) + f" and {extra_count:,} more" * (extra_count > 0)
