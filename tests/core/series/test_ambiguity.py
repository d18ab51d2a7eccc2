"""A file is read correctly by default, or is rejected with the option that resolves the ambiguity."""

from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import pytest

from streamx_core import limits
from streamx_core.series import cells
from tests.core.series.reading import get_rejection, read_lines

HOURS = [datetime(2023, 12, 30) + timedelta(hours=hour) for hour in range(96)]
DAYS = [datetime(2023, 12, 1) + timedelta(days=day) for day in range(62)]
MONTHS = list(pd.date_range("2020-01-01", periods=36, freq="MS"))
WAVE = (15 + 5 * np.sin(np.arange(200) / 4)).round(1)


def format_times(header, form, times, separator=","):
    """The column v counts the rows in chronological order, from 100."""
    return [f"{header}{separator}v", *(f"{time.strftime(form)}{separator}{100 + i}" for i, time in enumerate(times))]


def reverse_rows(lines):
    return [lines[0], *lines[:0:-1]]


def reverse_blocks(lines, size):
    return [lines[0], *(line for start in range(1, len(lines), size)[::-1] for line in lines[start : start + size])]


def read_target(lines, **options):
    series = read_lines(lines, "v", **options)
    return series.rows[:, series.target].tolist()


def insert_marker(marker, values=WAVE):
    return ["v", *(marker if 50 <= row < 56 else str(value) for row, value in enumerate(values))]


TIMES = [
    ("Month,Day,Year", "%-m,%-d,%Y", DAYS),
    ("Day,Month,Year", "%-d,%B,%Y", DAYS),
    ("Month,Day", "%-m,%-d", DAYS),
    ("YEAR,DOY", "%Y,%j", DAYS),
    ("year,month", "%Y,%-m", MONTHS),
    ("Year,Month", "%Y,%b", MONTHS),
    ("trade_date", "%Y%m%d", DAYS),
    ("yyyymm", "%Y%m", MONTHS),
    ("when", "%Y%m%dT%H%M%SZ", HOURS),
    ("Date,Hour", "%Y-%m-%d,%-I %p", HOURS),
    ("stichtag", "%Y%m%d", DAYS),
    ("date", "%d%m%Y", DAYS),
    ("date", "%a %d %b %Y", DAYS),
    ("month", "%m.%Y", MONTHS),
    ("period", "%Y%m", MONTHS),
    ("period", "%YM%m", MONTHS),
    ("week", "%G-W%V", DAYS[::7]),
    ("TIMESTAMP_START", "%Y%m%d%H%M", HOURS),
    ("open_time", "%s", HOURS),
    ("Date,Hour", "%Y-%m-%d,%-H", HOURS),
    ("Date,Time", "%d/%m/%Y,%H.%M.%S", HOURS),
    ("Date,Time", "%d/%m/%Y,%H.%M", HOURS),
    ("Date,Time", "%Y%m%d,%-H%M", HOURS),
    ("Time,Date", "%I:%M %p,%m/%d/%Y", HOURS),
    ("when", "%d.%m.%Y %H.%M", HOURS),
    ("when", "%Y-%m-%d %H:%M", HOURS),
    ("YY,MM,DD,hh", "%y,%m,%d,%H", HOURS),
]


@pytest.mark.parametrize(("header", "form", "times"), TIMES)
def test_rows_are_read_oldest_first_and_every_time_column_is_recognized(header, form, times):
    lines = format_times(header, form, times)
    size = 24 if times is HOURS else 12 if times is MONTHS else 31 if times is DAYS else len(times)
    nested = reverse_blocks(lines, size)
    for given in (lines, reverse_rows(lines), nested, reverse_rows(nested)):
        series = read_lines(given, "v")
        assert series.rows.tolist() == [[100 + row] for row in range(len(times))]
        assert set(series.table.options.time) == set(header.split(","))


def test_a_spreadsheets_day_numbers_give_the_order():
    assert read_target(["trade_date,v", "45002,3", "45001,2", "45000,1"]) == [1, 2, 3]


def test_hours_can_count_from_1_to_24():
    lines = ["Date,HE,v", *(f"{time:%Y-%m-%d},{time.hour + 1},{row}" for row, time in enumerate(HOURS))]
    assert read_target(reverse_blocks(lines, 24)) == list(range(96))


def test_an_unknown_order_within_each_day_needs_an_option():
    lines = reverse_blocks(format_times("Date,slot", "%Y-%m-%d,%-H", HOURS), 24)
    assert "--time" in get_rejection(lines, "v")
    assert read_target(lines, time=["Date", "slot"]) == list(range(100, 196))


@pytest.mark.parametrize(
    "lines",
    [
        ["date,v", "01/02/2024,1", "02/01/2024,2"],
        ["Datum,v", "2. März 2024,1", "1. März 2024,2"],
        ["date,v", "2024-01-01,1", "2024-01-03,2", "2024-01-02,3", "2024-01-04,4"],
        ["year,month,v", "2020,1,1", "2020,3,2", "2020,2,3", "2020,4,4"],
        ["date,v", "2024-01-01,1", "2024-01-02,2", "2024-01-03,3", "2023-01-04,4"],
    ],
)
def test_order_option_resolves_ambiguous_times(lines):
    assert "--order" in get_rejection(lines, "v")
    assert read_target(lines, order="oldest-first") == list(range(1, len(lines)))
    assert read_target(lines, order="newest-first") == list(range(1, len(lines)))[::-1]


def test_measurements_with_names_like_a_time_stay_inputs():
    durations = np.random.default_rng(0).integers(1, 24, 40)
    lines = ["time,hour,time_to_failure,min,v", *(f"{x},{x},{40 - i},{40 - i},{i}" for i, x in enumerate(durations))]
    series = read_lines(lines, "v")
    assert series.names == tuple(lines[0].split(","))
    assert series.rows[:, -1].tolist() == list(range(40))


@pytest.mark.parametrize("marker", ["-200", "-999", "-9999", "9999", "999.9", "-99.9", "-1", "1e+30", "-273.15", "850"])
def test_a_missing_value_marker_is_named(marker):
    message = get_rejection(insert_marker(marker), "v")
    assert f'line 52, column "v": "{marker}" occurs 6 times' in message
    assert f"--missing {marker}" in message
    assert read_target(insert_marker(marker), missing=[marker]) == read_target(insert_marker("NA"))
    assert read_target(insert_marker(marker), missing="none")[50] == float(marker)


def test_a_marker_is_matched_by_value_or_by_text_and_does_not_hide_another():
    expected = read_target(insert_marker("NA"))
    assert read_target(insert_marker("-200.0"), missing=-200) == expected
    assert read_target(insert_marker("ERR"), missing=["ERR"]) == expected
    assert read_target(insert_marker("***")) == expected
    assert "--missing 9999" in get_rejection([*insert_marker("-200"), "9999", "9999"], "v", missing=-200)


@pytest.mark.parametrize(
    "draw",
    [
        lambda random: random.choice([-1, 0, 1], 500),
        lambda random: random.choice([0, 100], 500),
        lambda random: random.poisson(3, 500),
        lambda random: random.pareto(1, 500).round(),
        lambda random: random.normal(5, 3, 500).round(),
        lambda random: random.normal(80, 20, 500).clip(0, 99).round(),
        lambda random: random.normal(100, 15, 500).round() * (np.arange(500) % 7 > 0),
        lambda random: random.exponential(4, 500).round(1) * (random.random(500) < 0.1),
    ],
)
def test_repeated_extremes_of_ordinary_data_are_not_markers(draw):
    for seed in range(5):
        values = draw(np.random.default_rng(seed)).tolist()
        assert read_target(["v", *map(str, values)]) == values


@pytest.mark.parametrize(("separator", "mark"), [(";", "."), ("\t", "."), ("|", "."), (";", ",")])
def test_three_digits_after_a_mark_need_decimal(separator, mark):
    lines = [f"date{separator}v", f"2024-01-01{separator}10{mark}001", f"2024-01-02{separator}10{mark}149"]
    assert "--decimal" in get_rejection(lines, "v")
    assert read_target(lines, decimal=mark) == [10.001, 10.149]
    assert read_target(lines, decimal="," if mark == "." else ".") == [10_001, 10_149]


def test_of_several_header_rows_the_one_with_distinct_names_is_used():
    lines = ["Price,Close,High", "Ticker,ACME,ACME", "Date,,", "2022-01-03,1.5,2.5", "2022-01-04,3.5,4.5"]
    for options in ({}, {"header_row": 1}):
        series = read_lines(lines, "High", **options)
        assert (series.names, series.rows.tolist()) == (("Close", "High"), [[1.5, 2.5], [3.5, 4.5]])
        assert series.table.options.time == ("Date",)
    assert "--header-row" in get_rejection(lines, "ACME")
    assert read_lines(lines, "column 3", header_row=2).target == 1
    assert read_lines(["0,1", "5,6", "7,8"], "1", header_row=1).rows.tolist() == [[5, 6], [7, 8]]


def test_a_column_with_a_bad_cell_can_be_left_out():
    lines = ["v,code", "1.5,0", "2.5,A7", "3.5,2"]
    assert "--input" in get_rejection(lines, "v")
    assert read_lines(lines, "v", inputs=["v"]).rows.tolist() == [[1.5], [2.5], [3.5]]


def test_batches_do_not_change_the_result(monkeypatch):
    monkeypatch.setattr(cells, "_BLOCK_BYTES", 1_000)
    monkeypatch.setattr(cells, "_BATCH_BYTES", 3_000)
    times = pd.date_range("2024-01-01", periods=1_200, freq="h")
    lines = ["Date;Hour;late;v"]
    lines += [f"{time:%d.%m.%Y};{time.hour};{'0,5' * (row < 24)};1.{row % 1000:03}" for row, time in enumerate(times)]
    lines = [*reverse_blocks(lines, 24), "Total;;1;2", ";;;"]
    lines.insert(500, ";;;")
    assert read_target(lines) == [1_000 + row % 1_000 for row in range(1_200)]
    lines[900] += "x"
    assert 'line 901, column "v"' in get_rejection(lines, "v")


def test_a_table_that_does_not_fit_in_memory_is_rejected(monkeypatch):
    monkeypatch.setattr(limits, "get_available_memory", lambda: 10**7)
    message = get_rejection(["v", *["1"] * 500_000], "v")
    assert "needs about 0.06 GB of memory" in message
