"""Single values as ClickHouse's types hold them. Each raises ValueError rather than change a value."""

import math
import re
import struct
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from decimal import Decimal
from fractions import Fraction
from typing import Any

from faucet_tui.connectors.sql.numerals import AS_A_NUMBER, is_decorated
from faucet_tui.data.values import cell_text

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

_NUMBER = re.compile(r"-?((0|[1-9][0-9]*)(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]{1,4})?")
_NOT_FINITE = re.compile(r"[+-]?(nan|inf|infinity)", re.IGNORECASE)
_WHOLE = re.compile(r"-?(?:0|[1-9][0-9]{0,79})")
_BELOW_MICROSECONDS = re.compile(r"[.,][0-9]{6}([0-9]+)")
_MICROSECOND = timedelta(microseconds=1)
_FLOAT32 = struct.Struct("f")
_TRUTHS = {"true": True, "false": False, "1": True, "0": False}
_RANGE = "it is out of range"
_ROUNDED = "it would be rounded"


def whole(value: Any, low: int, high: int) -> int:
    if isinstance(value, int) or (isinstance(value, str) and _WHOLE.fullmatch(value)):
        return within(int(value), low, high)
    return within(_scaled(_number(value), 0), low, high)


def within(number: int, low: int, high: int) -> int:
    if not low <= number <= high:
        raise ValueError(_RANGE)
    return number


def decimal(value: Any, precision: int, scale: int) -> Decimal:
    number = _number(value)
    if abs(_scaled(number, scale)) >= 10**precision:
        raise ValueError(_RANGE)
    return number


def float64(value: Any) -> float:
    if isinstance(value, float):
        return value
    if isinstance(value, str | Decimal) and _NOT_FINITE.fullmatch(str(value)):
        return float(value)
    number = _number(value)
    near = float(number)
    if not any(Decimal(spelling) == number for spelling in (repr(near), f"{near:.17g}", near)):
        raise ValueError(_ROUNDED)
    return near


def float32(value: Any) -> float:
    """A number fits if it reads back with the same digits, as 0.1 does."""
    wide = float64(value)
    if not math.isfinite(wide):
        return wide
    near: float = _FLOAT32.unpack(_FLOAT32.pack(wide))[0]
    if near != wide:
        spellings = (float(f"{near:.{digits}g}") for digits in range(6, 10))
        if next(one for one in spellings if _FLOAT32.pack(one) == _FLOAT32.pack(near)) != wide:
            raise ValueError(_ROUNDED)
    return near


def truth(value: Any) -> bool:
    found = _TRUTHS.get(cell_text(value).lower())
    if found is None:
        raise ValueError("it is neither true nor false")
    return found


def text(value: Any) -> bytes:
    return value if isinstance(value, bytes) else cell_text(value).encode()


def fixed_text(value: Any, size: int) -> bytes:
    encoded = text(value)
    if len(encoded) != size:
        raise ValueError(f"it has {len(encoded)} bytes")
    return encoded


def member(value: Any, numbers: dict[str, int]) -> int:
    if isinstance(value, str) and value in numbers:
        return numbers[value]
    if type(value) is int and value in numbers.values():
        return value
    raise ValueError("it is none of those values")


def days(value: Any, low: int, high: int) -> int:
    """Since 1970."""
    if isinstance(value, str):
        value = datetime.fromisoformat(value)
    if not isinstance(value, date):
        raise ValueError("it is not a date")
    if isinstance(value, datetime) and value.time() != time():
        raise ValueError("its time of day would be lost")
    return within(value.toordinal() - EPOCH.toordinal(), low, high)


def ticks(value: Any, scale: int, zone: tzinfo, low: int, high: int) -> int:
    """Units of 10^-scale seconds since 1970. A whole number is taken to be that already."""
    finer: Fraction | int = 0
    if type(value) is int or (isinstance(value, str) and _WHOLE.fullmatch(value)):
        return within(int(value), low, high)
    if isinstance(value, str):
        if found := _BELOW_MICROSECONDS.search(value):
            finer = Fraction(f"0.{found[1]}")
        value = datetime.fromisoformat(value)
    if not isinstance(value, date):
        raise ValueError("it is neither a time nor a whole number")
    moment = value if isinstance(value, datetime) else datetime.combine(value, time())
    if moment.tzinfo is None:
        if zone.utcoffset(moment.replace(fold=0)) != zone.utcoffset(moment.replace(fold=1)):
            raise ValueError(f"the clocks of {zone} skip or repeat that time, so it needs an offset")
        moment = moment.replace(tzinfo=zone)
    count, rest = divmod(((moment - EPOCH) // _MICROSECOND + finer) * 10**scale, 1_000_000)
    if rest:
        raise ValueError(_ROUNDED)
    return within(count, low, high)


def _number(value: Any) -> Decimal:
    if isinstance(value, float):
        value = repr(value)
    if isinstance(value, int | Decimal) or (isinstance(value, str) and _NUMBER.fullmatch(value)):
        number = Decimal(value)
        if number.is_finite():
            return number
    if isinstance(value, str) and is_decorated(value):
        raise ValueError(f"the column {AS_A_NUMBER}")
    raise ValueError("it is not a number")


def _scaled(number: Decimal, scale: int) -> int:
    if number and abs(number.adjusted()) > 100:
        raise ValueError(_RANGE)
    above, below = number.as_integer_ratio()
    count, rest = divmod(above * int(10**scale), below)
    if rest:
        raise ValueError(_ROUNDED)
    return count
