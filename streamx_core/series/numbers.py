"""Parses text columns as numbers, with either decimal mark and any thousands separator."""

import re
from collections import Counter
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamx_core.config.run_spec import DecimalMark

StringArray = Any  # An Arrow array of strings.
Doubles = np.ndarray[Any, np.dtype[np.float64]]

MAX_MAGNITUDE = 1e100
PADDING = ' \t\r\n"\0\u00a0\u202f\u200b\ufeff'
MISSING_WORDS = {"", *r"- -- --- – — . .. ... ? na n/a n.a. #n/a <na> nan -nan nat null none nil missing \n".split()}  # noqa: SIM905
MISSING_WORDS |= {"*" * length for length in range(1, 21)}
MISSING_WORDS |= {spell(word) for word in MISSING_WORDS for spell in (str.upper, str.title)} | {"NaN", "NaT"}

_SPACES, _SYMBOLS = " '’\u00a0\u202f\u2009", "$€£¥%"
_SIGNS, _EXPONENT, _INFINITY = f"[-+−(){_SYMBOLS} \u00a0]*", r"([eE][-+]?\d+)?", "[-+]?(?i:inf|infinity)"
# Wider than what can be parsed, so that a column of malformed numbers is rejected rather than taken for text.
NUMBER_LIKE = rf"^({_SIGNS}(\d+([.,{_SPACES}]\d{{3}})*([.,]\d*)?|[.,]\d+){_EXPONENT}{_SIGNS}|{_INFINITY})$"
_OTHER_MARK: dict[DecimalMark, DecimalMark] = {".": ",", ",": "."}
_DIGITS = r"(\d+|[1-9]\d{{0,2}}([{1}]\d{{3}})+)([{0}]\d*)?|[{0}]\d+"
_PATTERNS = {a: f"^([-+]?({_DIGITS.format(a, b + _SPACES)}){_EXPONENT}|{_INFINITY})$" for a, b in _OTHER_MARK.items()}
_SAMPLE_SIZE, _SUFFICIENT_VOTES = 20, 100
_COMMON_MARKER = re.compile(r"-?(9{2,}[089]?(\.9+)?|9\.99+|255|3276[78]|6553[56])|-\d{1,3}00|.*e\+[2-9]\d")


class CellError(Exception):
    """The arguments are a cell's row index, its column index, and a reason that follows its text."""


def match_cells(texts: StringArray, pattern: str) -> np.ndarray:
    return np.asarray(pc.match_substring_regex(texts, pattern).fill_null(False))


class ColumnProfile:
    """Statistics from the first pass over a column, for inferring its type and decimal mark."""

    def __init__(self) -> None:
        self.non_null_count = self.number_count = 0
        self.sample: list[str] = []
        self.symbols = set(_SYMBOLS)  # Those that every cell has.
        self.votes: Counter[DecimalMark] = Counter()  # By decimal mark: the cells that only it can parse.
        self.ambiguous_rows: dict[str, int] = {}  # By mark: the first cell such as 1.234, which both can parse.

    @property
    def is_numeric(self) -> bool:
        return 2 * self.number_count >= self.non_null_count > 0

    def update(self, start: int, texts: StringArray) -> None:
        if not len(non_null := texts.drop_null()):
            return
        self.non_null_count += len(non_null)
        self.sample = self.sample or non_null[:: -(-len(non_null) // _SAMPLE_SIZE)].to_pylist()
        self.symbols = {symbol for symbol in self.symbols if pc.match_substring(non_null, symbol).false_count == 0}
        marks = [mark for mark in _OTHER_MARK if pc.match_substring(non_null, mark).true_count]
        is_plain = _try_cast(non_null, marks[-1] if marks else ".") is not None
        number_count = len(non_null) if is_plain else int(match_cells(non_null, NUMBER_LIKE).sum())
        self.number_count += number_count
        # The first rows usually decide, which saves matching the rest.
        for cells in (texts[: 20 * _SUFFICIENT_VOTES], texts[20 * _SUFFICIENT_VOTES :]) if number_count else ():
            if marks and self.votes.total() < _SUFFICIENT_VOTES:
                plain = cells if is_plain else _normalize_notation(cells, self.symbols)
                point, comma = (match_cells(plain, pattern) for pattern in _PATTERNS.values())
                self.votes += Counter({".": int((point & ~comma).sum()), ",": int((comma & ~point).sum())})
                for mark in marks:
                    for row in np.flatnonzero(point & comma & match_cells(cells, f"[{mark}]"))[:1]:
                        self.ambiguous_rows.setdefault(mark, start + int(row))
            start += len(cells)


def choose_decimal(used: dict[int, ColumnProfile], unused: list[ColumnProfile], separator: str) -> DecimalMark:
    """Return the decimal mark by the votes of the `used` columns, or else of the `unused` ones."""
    if votes := sum((profile.votes for profile in used.values()), Counter[DecimalMark]()):
        return max(_OTHER_MARK, key=lambda mark: votes[mark])
    if len(marks := {mark for profile in unused for mark in profile.votes}) == 1:
        return marks.pop()
    for column, profile in used.items():
        for mark, row in profile.ambiguous_rows.items():
            if (mark, separator) != (".", ","):
                reason = f'is ambiguous: "{mark}" could mark decimals or thousands. Set --decimal "." or --decimal ","'
                raise CellError(row, column, reason)
    return "."


def parse_numbers(texts: StringArray, decimal: DecimalMark, profile: ColumnProfile, start: int, column: int) -> Doubles:
    """Return finite values, with NaN for nulls. `start` and `column` locate a `CellError`."""
    if (values := _try_cast(texts, decimal)) is None:
        texts = _normalize_notation(texts, profile.symbols)
        for row in np.flatnonzero(~match_cells(texts, _PATTERNS[decimal]) & np.asarray(texts.is_valid()))[:1]:
            reason = "is not a number. Correct it, declare it with --missing, or leave the column out with --input"
            if match_cells(texts[row : row + 1], _PATTERNS[_OTHER_MARK[decimal]])[0]:
                reason = f'does not fit the file\'s decimal mark "{decimal}". Correct it, or set --decimal or --input'
            raise CellError(start + row, column, reason)
        digits = pc.replace_substring_regex(texts, f"[{_OTHER_MARK[decimal]}{_SPACES}]", "")
        values = np.asarray(pc.replace_substring(digits, ",", ".").cast(pa.float64()))
    for row in np.flatnonzero(np.abs(values) > MAX_MAGNITUDE)[:1]:
        raise CellError(start + row, column, f"is not a finite number within ±{MAX_MAGNITUDE:g}. Correct it")
    return values


def _try_cast(texts: StringArray, decimal: str) -> Doubles | None:
    """Return the values if Arrow parses every cell as it is, which is the common case, or else None."""
    if decimal == ",":  # A point must fail, so it becomes a letter.
        texts = pc.replace_substring(pc.replace_substring(texts, ".", "x"), ",", ".")
    with suppress(pa.ArrowInvalid):
        texts[:_SAMPLE_SIZE].cast(pa.float64())  # Each failing cell is slow, so a few go first.
        return np.asarray(texts.cast(pa.float64()))
    return None


def _normalize_notation(texts: StringArray, symbols: set[str]) -> StringArray:
    """Remove one of each of `symbols`, and rewrite each notation for a negative number with a leading hyphen."""
    for symbol in symbols:
        texts = pc.utf8_trim(pc.replace_substring(texts, symbol, "", max_replacements=1), PADDING)
    return pc.replace_substring_regex(texts, r"^(?:−(.*)|\((.*)\)|(.*)-)$", r"-\1\2\3")


def find_sentinel(values: Doubles) -> float | None:
    """Return a repeated value that lies so far from the rest of `values` that it may be a missing-value marker."""
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    for step in (1, -1):
        for index, value in enumerate(distinct[::step][:-1][:5].tolist()):
            # The span leaves out the far end, which may hold another marker.
            rest, count = distinct[::step][index + 1 :], counts[::step][index]
            gap, span = abs(rest[0] - value), abs(rest[(len(rest) - 1) * 9 // 10] - rest[0])
            is_common = _COMMON_MARKER.fullmatch(f"{value:.15g}")
            if is_common and count > 1 and gap > span / 2 and (len(rest) >= 5 or not -99 < value < 999):
                return float(value)
            # Any other value needs a greater distance, or must be the one negative value of a measurement.
            is_negative = (is_common or value.is_integer()) and value < 0 <= rest[0] and gap > 3 * span / len(rest)
            if 2 < count < len(values) / 2 and len(rest) >= 10 and (gap > (5 if value else 10) * span or is_negative):
                return float(value)
    return None
