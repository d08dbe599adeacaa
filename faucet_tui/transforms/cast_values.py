"""One value as another type. Each function raises ValueError with what to say after the value."""

import math
import re
from collections.abc import Callable
from decimal import Decimal
from functools import cache
from typing import Any

from faucet_tui.core.numbers import exact_number
from faucet_tui.data.values import cell_text
from faucet_tui.transforms.cast_config import Target
from faucet_tui.transforms.cast_times import to_timestamp
from faucet_tui.transforms.values import as_json_has_it

FLOAT_DIGITS = 15
"""A float keeps any number of this many digits."""

_MOST_DIGITS = 4000
_POINTED = re.compile(r"-?[0-9]+(?:\.[0-9]+)?")
_FLAGS = dict.fromkeys(("true", "1", "yes", "y"), True) | dict.fromkeys(("false", "0", "no", "n"), False)
_WHOLE = re.compile(r"[-+]?[0-9]+")
_NUMBER = re.compile(r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]{1,9})?")
_SEPARATED = re.compile(r"[-+]?[.,]?[0-9]+(?:[.,'_\s][0-9]+)*")
_SPACES = str.maketrans("\u00a0\u202f", "  ")


def cast_value(value: Any, target: Target) -> Any:
    if type(value) is str and len(value) <= FLOAT_DIGITS:
        if target.type == "int" and _WHOLE.fullmatch(value):
            return int(value)
        if target.type == "float" and target.decimal != "," and _POINTED.fullmatch(value):
            return float(value)
    if type(value) is float and target.type == "float" and math.isfinite(value):
        return value
    if value is None:
        raise ValueError("is no value to cast; set on_error: skip to let nulls through")
    if isinstance(value, dict | list):
        raise ValueError(f"is nested, and cannot be cast to {target.type}; flatten or explode it first")
    if value == "" and target.type != "string":
        raise ValueError(f"is empty, which is no {target.type}; set on_error: null to make such values null")
    return _CASTS[target.type](value, target)


def _to_int(value: Any, target: Target) -> int:
    if isinstance(value, int):
        return int(value)
    if isinstance(value, str) and not _WHOLE.fullmatch(_digits(value, target)):
        raise ValueError("is not written as a whole number; cast it to float")
    number = _number(value, target)
    if number.adjusted() >= _MOST_DIGITS:
        raise ValueError(f"has more than {_MOST_DIGITS:,} digits; leave it as it is")
    if number != number.to_integral_value():
        raise ValueError("would lose its fraction as an int; cast it to float")
    return int(number)


def _to_float(value: Any, target: Target) -> float:
    number = exact_number(str(_number(value, target)))
    if isinstance(number, Decimal):
        raise ValueError("would lose digits as a float; leave it as it is, or round it in a sql transform")
    return number


def _to_bool(value: Any, target: Target) -> bool:
    flag = _FLAGS.get(cell_text(value).strip().lower())
    if flag is None:
        raise ValueError("is not true or false, 1 or 0, yes or no, y or n")
    return flag


def _to_string(value: Any, target: Target) -> str:
    return cell_text(value)


def _number(value: Any, target: Target) -> Decimal:
    value = as_json_has_it(value)
    if isinstance(value, str):
        return Decimal(_digits(value, target))
    number = Decimal(repr(value) if isinstance(value, float) else value)
    if not number.is_finite():
        raise ValueError("is not a finite number")
    return number


def _digits(text: str, target: Target) -> str:
    """A number's text, with a point for its decimal mark and nothing between its thousands."""
    digits = text = text.strip().translate(_SPACES)
    if target.thousands and (grouped := _grouping(target.thousands).match(digits)):
        digits = grouped[0].replace(target.thousands, "") + digits[grouped.end() :]
    stray_point = "." in digits and (target.decimal == "," or target.thousands == ".")
    if target.decimal == ",":
        digits = digits.replace(",", ".")
    if _NUMBER.fullmatch(digits) and not stray_point:
        return digits
    if not _SEPARATED.fullmatch(text):
        raise ValueError("is not a number")
    if target.decimal or target.thousands:
        raise ValueError("is not written as this field's decimal and thousands say; check those keys")
    raise ValueError(
        "could be read in more than one way; say which with decimal or thousands, "
        f'as in {{type: {target.type}, decimal: ","}} or {{type: {target.type}, thousands: ","}}'
    )


@cache
def _grouping(mark: str) -> re.Pattern[str]:
    """Groups of three digits, or of two before the last as in India. So 1,5 is never taken for 15."""
    mark = re.escape(mark)
    return re.compile(
        rf"[-+]?[1-9][0-9]{{0,2}}(?:(?:{mark}[0-9]{{2}})+|(?:{mark}[0-9]{{3}})*){mark}[0-9]{{3}}(?![0-9])"
    )


_CASTS: dict[str, Callable[[Any, Target], Any]] = {
    "int": _to_int,
    "float": _to_float,
    "bool": _to_bool,
    "string": _to_string,
    "timestamp": to_timestamp,
}
