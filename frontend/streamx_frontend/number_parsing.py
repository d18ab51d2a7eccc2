"""Parses the numbers that users type. The component's numbers.ts has the same grammar."""

import math
import re
from decimal import Decimal

from streamx_core.errors import InputError, quote_value

_NUMBER = re.compile(
    r"(?P<mantissa>[+-]?(?:(?:[1-9]\d{0,2}(?P<separator>[,_ ])\d{3}(?:(?P=separator)\d{3})*|\d+)(?:\.\d*)?|\.\d+))"
    r"(?:[eE](?P<exponent>[+-]?\d{1,6}))?(?P<suffix>[kKM])?",
    re.ASCII,
)
_POINT_AS_GROUP_SEPARATOR = re.compile(r"[-+−]?[1-9]\d{0,2}\.\d{3}")
_SUFFIX_EXPONENTS = {None: 0, "k": 3, "K": 3, "M": 6}


def parse_number(field: str, text: str) -> float:
    """Parse a number such as -0.5, 1e6, 50k, 1.5M, 1,000, 1_000 or 1 000. An `InputError` names `field`."""
    if (value := _match_number(text)) is None:
        raise _create_error(field, text, "a number")
    return float(value)


def parse_integer(field: str, text: str) -> int:
    if _POINT_AS_GROUP_SEPARATOR.fullmatch(text.strip()):
        raise InputError(f"{field}: {quote_value(text)} is ambiguous. Separate thousands with a comma, or not at all")
    if (value := _match_number(text)) is None or value != int(value):
        raise _create_error(field, text, "a whole number, such as 5000 or 1.5M")
    return int(value)


def split_list(field: str, text: str) -> list[str]:
    """Split `text` at commas and spaces. Reject "1,024" and "0,5", where a comma may be part of one number."""
    if ambiguous := re.search(r"(?<![\d.,])(0,\d+|\d{1,3}[, ]0\d\d)(?![\d.,])", text):
        raise InputError(
            f"{field}: {quote_value(ambiguous[0])} is ambiguous in a list. "
            "Use a point as the decimal mark, no thousands separator, and a comma and a space between items"
        )
    return re.findall(r"[^\s,]+", text.strip().removeprefix("[").removesuffix("]"))


def _match_number(text: str) -> Decimal | None:
    """Return the exact value of `text`, or None if it is not a number or is outside the range of a float."""
    if not (match := _NUMBER.fullmatch(re.sub(r"\s", " ", text.strip().replace("−", "-")))):
        return None
    exponent = int(match["exponent"] or 0) + _SUFFIX_EXPONENTS[match["suffix"]]
    value = Decimal(f"{re.sub('[,_ ]', '', match['mantissa'])}e{exponent}")
    return value if math.isfinite(float(value)) and bool(value) == bool(float(value)) else None


def _create_error(field: str, text: str, expected: str) -> InputError:
    has_decimal_comma = "," in text and _match_number(text.replace(",", ".", 1)) is not None
    advice = ". Use a point as the decimal mark" if has_decimal_comma else ""
    return InputError(f"{field}: expected {expected}, not {quote_value(text)}{advice}")
