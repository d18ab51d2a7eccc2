"""The grammar of typed numbers."""

import pytest

from streamx_core.errors import InputError
from streamx_frontend.number_parsing import parse_integer, parse_number, split_list


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        *(
            (text, 1_000_000)
            for text in ("1e6", "1E+6", "1M", "1,000,000", "1_000_000", "1 000 000", "1,000k", " 1e3K ")
        ),
        ("1.1k", 1_100),
        ("−5", -5),
        ("1\u202f500", 1_500),
        ("18446744073709551615", 2**64 - 1),
    ],
)
def test_integer_is_parsed_exactly(text, expected):
    assert parse_integer("steps", text) == expected
    assert parse_number("steps", text) == float(expected)


@pytest.mark.parametrize("text", ["0,5", "1,5", "0,500", "1,50", "1234,567", "1,5k"])
def test_decimal_comma_is_rejected_with_advice(text):
    with pytest.raises(InputError, match=f'^gamma: expected a number, not "{text}". Use a point'):
        parse_number("gamma", text)


@pytest.mark.parametrize(
    "text", ["k", "5m", "5 k", "1 2", "1,000 000", "1.2.3", "0x10", "nan", "inf", "1e999", "1e-999", "1e9999999", "٣"]
)
def test_other_text_is_rejected(text):
    with pytest.raises(InputError, match=r"^pace: expected a number"):
        parse_number("pace", text)


@pytest.mark.parametrize(("text", "message"), [("1.5", "expected a whole number"), ("50.000", "is ambiguous")])
def test_integer_has_no_fraction(text, message):
    with pytest.raises(InputError, match=message):
        parse_integer("steps", text)


def test_list_is_split_unless_a_comma_may_belong_to_a_number():
    assert split_list("hidden", "[128,128 1k, 0.5,0.25]") == ["128", "128", "1k", "0.5", "0.25"]
    for text in ("1,024", "64, 1 024", "0,5"):
        with pytest.raises(InputError, match="is ambiguous in a list"):
            split_list("hidden", text)
