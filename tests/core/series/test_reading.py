"""Common CSV variants give the clean file's values, or an error that names the line and column."""

from datetime import datetime, timedelta

import numpy as np
import pytest

from streamx_core.config.run_spec import SeriesSpec
from streamx_core.errors import InputError
from streamx_core.series.cells import MAX_BYTES
from streamx_core.series.loading import load_series
from tests.core.series.reading import get_rejection, read_lines

DAYS = [datetime(2024, 1, 1) + timedelta(days=day) for day in range(40)]
VALUES = np.array([[1234.5 + 111.25 * row, -3.5 + 0.25 * row, 990 + 7 * row] for row in range(40)])


def format_lines(separator=",", number="{:g}".format, date="%Y-%m-%d"):
    rows = [
        [day.strftime(date), "Café", *(number(value) for value in row)] for day, row in zip(DAYS, VALUES, strict=True)
    ]
    return [separator.join(row) for row in [["day", "site", "Sales", "temp", "count"], *rows]]


def replace_cell(rows, line, column, text):
    cells = rows[line - 1].split(",")
    cells[column] = text
    return [*rows[: line - 1], ",".join(cells), *rows[line:]]


def reverse_rows(rows):
    return [rows[0], *rows[:0:-1]]


def make_number_formatter(thousands, decimal):
    return lambda value: f"{value:,}".removesuffix(".0").translate({ord(","): thousands, ord("."): decimal})


CLEAN = format_lines()
EQUIVALENT_FILES = {
    "semicolons": format_lines(";"),
    "tabs": format_lines("\t"),
    "bars": format_lines("|"),
    "spaces after commas": format_lines(", "),
    "decimal commas": format_lines(";", make_number_formatter("", ",")),
    "quoted decimal commas": format_lines(",", lambda value: f'"{make_number_formatter("", ",")(value)}"'),
    "thousands points": format_lines(";", make_number_formatter(".", ",")),
    "thousands commas": format_lines(",", lambda value: f'"{make_number_formatter(",", ".")(value)}"'),
    "thousands spaces": format_lines(";", make_number_formatter("\u00a0", ",")),
    "currency and brackets": format_lines(",", lambda value: f"(${-value:g})" if value < 0 else f"${value:g}"),
    "typographic minus": format_lines(",", lambda value: f"{value:g}".replace("-", "−")),
    "byte-order mark": ["\ufeff" + CLEAN[0], *CLEAN[1:]],
    "titles": ["Sales, by day", "", "Rows,40,,,", ",,,,", *CLEAN],
    "many titles": [*(f"# note {number}" for number in range(90)), *CLEAN],
    "a separator line": ["sep=;", *format_lines(";")],
    "group names": ["Where,,What,,", *CLEAN],
    "units": [CLEAN[0], ",,[EUR],°C,-", *CLEAN[1:]],
    "blank rows": [*CLEAN[:5], "", "  ", ",,,,", *CLEAN[5:], ",,,,", "", ""],
    "totals": [*CLEAN, "Total,,1,2,3"],
    "trailing separators": [f"{line}," for line in CLEAN],
    "row numbers": [f"{row - 1 if row else ''},{line}" for row, line in enumerate(CLEAN)],
    "semicolons in a text": [line.replace("Café", "a;b") for line in CLEAN],
    "a line break in a text": replace_cell(CLEAN, 3, 1, '"two\nlines"'),
    "an empty date": replace_cell(CLEAN, 9, 0, ""),
    **{
        f"newest first, {date}": reverse_rows(format_lines(";", date=date))
        for date in (
            "%Y-%m-%d",
            "%d.%m.%Y",
            "%m/%d/%y %I:%M %p",
            "%d %b %Y",
            "%B %d, %Y",
            "%Y-%m-%dT%H:%M:%S.%fZ",
            "%s",
        )
    },
}


@pytest.mark.parametrize("name", EQUIVALENT_FILES)
def test_a_variant_gives_the_clean_files_values(name):
    series = read_lines(EQUIVALENT_FILES[name])
    assert (series.names, series.target) == (("Sales", "temp", "count"), 0)
    np.testing.assert_array_equal(series.rows, VALUES)
    assert ("in reverse" in " ".join(series.table.notes)) == name.startswith("newest")


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_a_bad_cell_is_named_by_the_line_that_an_editor_shows(end):
    rows = ["A title", "", *replace_cell(replace_cell(CLEAN, 3, 1, f'"two{end}lines"'), 20, 3, "warm")]
    rows.insert(10, "")
    with pytest.raises(InputError, match=r'data.csv: line 24, column "temp": "warm" is not a number'):
        read_lines(rows, end=end)


@pytest.mark.parametrize("line", [2, 3, 41])
@pytest.mark.parametrize("text", ["oops", "inf", "-Infinity", "1e999", "#DIV/0!", "12%", '"1,5"', "1.2.3", "0x1f"])
def test_one_bad_cell_never_drops_its_column_or_its_row(text, line):
    assert f'line {line}, column "temp"' in get_rejection(replace_cell(CLEAN, line, 3, text))
    single_column = ["temp", *(f"{value:g}" for value in VALUES[:, 1])]
    assert f'line {line}, column "temp"' in get_rejection(replace_cell(single_column, line, 0, text), "temp")


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([], "the file is empty"),
        (CLEAN[:1], "no rows"),
        (CLEAN[:2], "at least 2 rows"),
        (CLEAN[1:], "line 1 holds values, and no header"),
        (["site,Sales,temp,count", *CLEAN[1:]], "line 2 holds values, and no header above it names its 5 columns"),
        (replace_cell(CLEAN, 7, 2, "1,5"), "line 7 has 6 cells, not 5"),
        ([*CLEAN, "Source: a survey"], "line 42 has 1 cell, not 5"),
        (replace_cell(CLEAN, 30, 4, '"7'), 'line 30, column "count": a quote that opens here'),
        (replace_cell(CLEAN, 7, 0, "2024-01-02"), 'line 7, column "day": "2024-01-02" is out of order'),
        (replace_cell(CLEAN, 7, 0, "soon"), 'line 7, column "day": "soon" is not a date'),
        ([*CLEAN, ",," + ",".join(map(str, VALUES.sum(0)))], "line 42 holds the sums"),
        (["day,Sales", "01/02/2024,1", "02/01/2024,2"], 'line 2, column "day": "01/02/2024" could have the day'),
        (["Sales\tx", "1,234\t1", "2,345\t2"], 'line 2, column "Sales": "1,234" is ambiguous'),
        (["Sales;x", "998;1", "1.002;2"], 'line 3, column "Sales": "1.002" is ambiguous'),
        (["Sales;x", "1,5;1.002", "2,5;1.04"], 'line 3, column "x": "1.04" does not fit'),
        (
            replace_cell(format_lines(date="%s"), 7, 0, "1700000000"),
            'line 7, column "day": "1700000000" is out of order',
        ),
        (["SALES,sales", "1,2", "3,4"], 'could be column 1 ("SALES") or column 2 ("sales")'),
        (["Sale,x", "1,2", "3,4"], 'has no column "Sales". Did you mean "Sale"?'),
        (["Sales,x", "low,2", "high,4"], 'line 2, column "Sales": "low" is not a number'),
        (["Sales,x", ",2", "NA,4"], 'column "Sales" has no values'),
        ([",".join(["x"] * 1_001), *[",".join(["1"] * 1_001)] * 2], "1,001 columns, and the limit is 1,000"),
    ],
)
def test_an_invalid_or_ambiguous_file_is_rejected(rows, message):
    assert message in get_rejection(rows)


def test_the_target_is_found_in_any_letter_case_and_spacing():
    assert read_lines(replace_cell(CLEAN, 1, 3, " Air  Temp "), " air temp").target == 1


def test_names_can_be_numbers_and_one_column_is_enough():
    assert read_lines(["date,1,2", "2024-01-01,5,6", "2024-01-02,7,8"], "2").rows.tolist() == [[5, 6], [7, 8]]
    assert read_lines(["x", "1,5", '""', "2,25", ""], "x").rows.tolist() == [[1.5], [1.5], [2.25]]


def test_empty_cells_are_filled_from_the_past_only():
    rows = ["day,Sales,x", "2024-01-01,1,", "2024-01-02,NA,5", "2024-01-03,#N/A,nan", "2024-01-04,4,7"]
    for series in (read_lines(rows), read_lines(reverse_rows(rows))):
        np.testing.assert_array_equal(series.rows, [[1, np.nan], [1, 5], [1, 5], [4, 7]])
        assert series.has_target.tolist() == [True, False, False, True]
        assert "Empty cells filled with the last value before them: 2 in Sales, 1 in x." in series.table.notes


def test_the_notes_list_the_columns_used():
    assert read_lines(replace_cell(CLEAN, 5, 4, "oops"), inputs=["TEMP"]).table.notes == [
        "Time: day; oldest first.",
        "Columns used: Sales, temp.",
        "Columns left out: site (text), count (not asked for).",
    ]


def test_clocks_may_go_back_an_hour_and_the_time_may_have_its_own_column():
    times = ["01:30", "02:00", "02:30", "02:00", "02:30", "03:00"]
    rows = ["date,time,Sales", *(f"27.10.2024,{time},{row}" for row, time in enumerate(times))]
    for given in (rows, reverse_rows(rows)):
        assert read_lines(given).rows.ravel().tolist() == [0, 1, 2, 3, 4, 5]


def test_other_encodings_and_huge_files_are_rejected(tmp_path):
    spec = SeriesSpec(file=str(tmp_path / "data.csv"), target="Sales")
    (tmp_path / "data.csv").write_text("\n".join(CLEAN), encoding="cp1252")
    with pytest.raises(InputError, match="line 2 is not UTF-8"):
        load_series(spec)
    with (tmp_path / "data.csv").open("wb") as file:
        file.truncate(MAX_BYTES + 1)
    with pytest.raises(InputError, match="at most 1 GiB"):
        load_series(spec)


def test_a_typo_is_rejected_or_changes_no_other_row():
    random = np.random.default_rng(0)
    typos = [*',;\t"\n\r .-:e0x$%()', "", "\0", "é", "NA"]
    for _ in range(300):
        text = "\n".join(EQUIVALENT_FILES[random.choice(["semicolons", "thousands points", "titles", "units"])])
        at = random.integers(text.index("2024-01-01"), len(text))
        try:
            series = read_lines([text[:at] + typos[random.integers(len(typos))] + text[at + 1 :]])
        except InputError as error:
            assert "line " in str(error), text[at - 20 : at + 20]  # noqa: PT017
        else:
            assert series.rows.shape == VALUES.shape, text[at - 20 : at + 20]
            assert (series.rows != VALUES).any(axis=1).sum() <= 1
