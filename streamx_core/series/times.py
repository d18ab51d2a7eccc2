"""Recognizes and parses time columns, which are used only to order the rows."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamx_core.series.numbers import ColumnProfile, Doubles, StringArray, match_cells

# Times are seconds in a calendar of 31-day months, so that year, month and day columns can simply be added.
HOUR, DAY, MONTH, YEAR = 3_600, 86_400, 31 * 86_400, 372 * 86_400
# From coarse to fine: the column's name, the seconds in a unit, the first value, and the count at which it wraps.
UNITS = {
    "date": ("", 1, 0, 0),
    "year": ("year|yr|yy|yyyy|jahr|a[nñ]n?o|année", YEAR, 1970, 0),
    "month": ("month|mon?|mnth|(?-i:MM)|monat|mes|mois", MONTH, 1, 12),
    "quarter": ("quarter|qtr|quartal", 3 * MONTH, 1, 4),
    "week": ("week|wk|woche", 7 * DAY, 0, 53),
    "day": ("day|dy|dd|doy|day ?of ?(year|month)|tag|d[ií]a|jour", DAY, 1, 31),
    "clock": ("", 1, 0, DAY),
    "hour": ("hour( ?ending| of day)?|hr|hh|(?-i:HE)|stunde|hora|heure", HOUR, 0, 24),
    "minute": ("minute|min|mm", 60, 0, 60),
    "second": ("second|sec|ss", 1, 0, 60),
    "counter": (
        "(?-i:t)|ts|ds|(unix|epoch|date|time|stamp| )+|period|datum|zeit|fecha|.*(?<!to)( date|(?-i:Date))",
        1,
        0,
        0,
    ),
}
TIME_WORD = re.compile(r"(?i)date|datum|time|zeit|stamp|epoch|period|year|yyyy|month|quarter|week|[ _]at$|\b(dt|ts)\b")

_DAY_FIRST, _MONTH_FIRST = ("%d/%m/%Y", "%d/%m/%y", "%d%m%Y"), ("%m/%d/%Y", "%m/%d/%y", "%m%d%Y")
_YEAR_FIRST = ("%Y/%m/%d", "%Y%m%d", "%Y/%m", "%Y%m", "%Y/%b", "%Y#%j")
_YEAR_LAST = ("%m/%Y", "%d/%b/%Y", "%d/%b/%y", "%b/%d/%Y", "%b %d, %Y", "%b/%Y", "%b/%y")
_TIMES = ("%H:%M:%S", "%H:%M", "%I:%M:%S %p", "%I:%M %p", "%I %p", "%H.%M.%S", "%H.%M", "%H%M%S", "%H%M")
_REWRITES = {
    r"^(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]*,? |Z$": "",
    # Arrow parses fractions of a second and zones only in ISO dates.
    r"(:\d\d)(?:[.,]\d+)?(?: ?(?:Z|UTC|GMT|[-+]\d\d:?\d\d))?( [AaPp][Mm])?$": r"\1\2",
    r"(^|[ T])24:00(?::00)?$": r"\1 23:59:59",
    # The number of a quarter, week or month sorts like a day of the year.
    r"^(\d{4})[- ]?[QWM](\d\d?)$|^[QW](\d\d?)[-/ ](\d{4})$": r"\1\4#\2\3",
}
_CLOCK = r"([01]?\d|2[0-4])(:\d\d| [AaPp][Mm]|\.[0-5]\d\.[0-5]\d$)"
_MONTH_NAMES = pa.array(["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"])
_MAX_FORMATS = 8


def classify_time(name: str, profile: ColumnProfile) -> str | None:
    """Return a key of `UNITS` if the column's name and first cells suggest a time."""
    name, sample = re.sub(r" ?[(\[].*| (s|ms|ns|utc)$|^#", "", name.replace("_", " ")), profile.sample
    unit = next((key for key, (pattern, *_) in UNITS.items() if name and re.fullmatch(pattern, name, re.I)), None)
    if profile.is_numeric:
        # Under any other name, digits are dates only in the form 20240131.
        is_named = unit or TIME_WORD.search(name)
        pattern = r"\d{6,14}|\d{4}\.\d\d|\d\d\.\d{4}" if is_named else r"(19|20)\d\d[01]\d[0-3]\d+"
        if all(re.fullmatch(pattern, cell) and is_date(cell) for cell in sample):
            return "date"
        is_unix_time = is_named and all(re.fullmatch(r"1\d{9}(\d{3})*([.,]\d+)?", cell) for cell in sample)
        return unit or ("counter" if is_unix_time else None)
    if 2 * sum(map(is_date, sample)) > len(sample):
        # 10.05.21 is a date, unless the column is named like a time of day.
        is_clock = "." not in sample[0] or "00" in "".join(sample) or re.fullmatch("(?i)time|(uhr)?zeit|h?ora", name)
        return "clock" if is_clock and all(re.match(_CLOCK, cell) for cell in sample[::4]) else "date"
    return unit if sample and np.isfinite(parse_times(pa.array(sample), "counter")).all() else None


def is_date(cell: str) -> bool:
    """Return whether `cell` is a date or a time of day."""
    for pattern, replacement in _REWRITES.items():
        cell = re.sub(pattern, replacement, cell).strip()
    return bool(_find_format(cell, True) or _find_format(cell, False))


def parse_times(texts: StringArray, unit: str) -> list[Doubles]:
    """Return the day-first and month-first values, or one array if equal. Nulls are NaN, and invalid cells infinite."""
    unparsed = np.where(texts.is_valid(), np.inf, np.nan)
    if unit not in ("date", "clock"):  # Numbers, month names, and labels such as Q1.
        digits = pc.replace_substring(pc.ascii_ltrim(texts, "QWMH"), ",", ".")
        numbers = pc.if_else(match_cells(digits, r"^[-+]?\d+(\.\d*)?([eE][-+]?\d+)?$"), digits, None)
        months = pc.add(pc.index_in(pc.ascii_lower(pc.utf8_slice_codeunits(texts, 0, 3)), _MONTH_NAMES), 1.0)
        return [np.asarray(pc.coalesce(numbers.cast(pa.float64()), months, unparsed))]
    for zone in (None, "UTC"):
        with suppress(pa.ArrowInvalid):
            texts[:20].cast(pa.timestamp("us", zone))  # Each failing cell is slow, so a few go first.
            return [_to_seconds(texts.cast(pa.timestamp("us", zone)))]
    for pattern, replacement in (_REWRITES | ({r"^(\d+)\.(\d+)\.": r"\1:\2:"} if unit == "clock" else {})).items():
        if pc.match_substring_regex(texts, pattern).true_count:
            texts = pc.ascii_trim_whitespace(pc.replace_substring_regex(texts, pattern, replacement))
    candidates = [unparsed, unparsed.copy()]
    # Formats can mix: spreadsheets omit the time at midnight.
    for seconds, day_first in [*zip(candidates, (True, False), strict=True)] * _MAX_FORMATS:
        rows = np.flatnonzero(np.isinf(seconds))
        if len(rows) and (time_format := _find_format(texts[rows[0]].as_py(), day_first)):
            parsed = _to_seconds(pc.strptime(texts.take(rows), time_format, "us", error_is_null=True))
            seconds[rows] = np.nan_to_num(parsed % DAY if time_format in _TIMES else parsed, nan=np.inf)
    return candidates[:1] if np.array_equal(candidates[0], candidates[1], equal_nan=True) else candidates


@lru_cache(maxsize=4_096)
def _find_format(cell: str, day_first: bool) -> str | None:
    for pattern in _iter_formats(cell, day_first) if len(cell) <= 40 and re.search(r"\d", cell) else ():
        with suppress(ValueError):
            # Arrow's %b also accepts a month's full name, and Python's does not.
            date = datetime.strptime(cell, pattern.replace("%b", "%B") if re.search(r"[^\W\d]{4}", cell) else pattern)
            if not cell.isdecimal() or (date.strftime(pattern) == cell and 1850 <= date.year <= 2100):
                return pattern
    return None


def _iter_formats(cell: str, day_first: bool) -> Iterator[str]:
    for day in (*_YEAR_FIRST, *(_DAY_FIRST if day_first else _MONTH_FIRST), *_YEAR_LAST):
        for date in dict.fromkeys(day.replace("/", mark) for mark in "-/. " if mark in cell or "/" not in day):
            yield from (
                date,
                *(date + infix + time for infix in (" ", "T", ", ") if infix in cell for time in _TIMES),
            )
    yield from (*_TIMES[:6], *("%Y%m%d" + time for time in ("%H", "%H%M", "%H%M%S")))


def _to_seconds(timestamps: pa.Array) -> Doubles:
    months = (times := timestamps.to_numpy(zero_copy_only=False)).astype("datetime64[M]")
    return np.asarray(months.astype(float) * MONTH + (times - months) / np.timedelta64(1, "s"))
