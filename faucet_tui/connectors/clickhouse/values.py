"""Converts values to a column's type, refusing any that ClickHouse would wrap, round or default (rule 9)."""

import math
import re
import struct
from collections.abc import Callable
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from decimal import Decimal
from fractions import Fraction
from functools import partial
from ipaddress import IPv4Address, IPv6Address
from itertools import chain, islice
from typing import Any
from uuid import UUID

from faucet_tui.connectors.sql.numerals import AS_A_NUMBER, is_decorated
from faucet_tui.data.values import DECODER, cell_text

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

Fit = Callable[[list[Any]], list[Any]]
"""Gives the values as the driver writes them unchanged. Raises ValueError or ArithmeticError."""

_INTEGER = re.compile(r"(U?)Int([0-9]+)")
_YEARS = (1900, 2300)
"""The span of Date32 and DateTime64."""


# Single values as ClickHouse's types hold them. Each raises ValueError rather than change a value.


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


# Fits a column's values to its ClickHouse type, where ClickHouse would wrap, round or default (rule 9).


def fit_for(kind: Any, zone: tzinfo) -> Fit:
    """`kind` is one of the driver's types. `zone` is the server's."""
    base = type(kind).__name__
    if base == "SimpleAggregateFunction":
        return fit_for(kind.element_type, zone)
    fit = _nested(base, kind, zone) or _plain(base, kind, zone)
    if kind.nullable:
        return partial(_or_null, fit, base != "String")
    return partial(_never_null, fit)


def _or_null(fit: Fit, empty_is_null: bool, values: list[Any]) -> list[Any]:
    if empty_is_null and "" in values:
        values = [None if value == "" else value for value in values]
    if None not in values:
        return fit(values)
    fitted = iter(fit([value for value in values if value is not None]))
    return [None if value is None else next(fitted) for value in values]


def _never_null(fit: Fit, values: list[Any]) -> list[Any]:
    if None in values:
        raise ValueError("only a Nullable type holds null")
    return fit(values)


def _plain(base: str, kind: Any, zone: tzinfo) -> Fit:
    if found := _INTEGER.fullmatch(base):
        span = 2 ** int(found[2])
        low = 0 if found[1] else -span // 2
        return partial(_integers, low, low + span - 1)
    if base == "String":
        return _strings
    one = _moment(base, kind, zone) or _scalar(base, kind)
    return lambda values: list(map(one, values))


def _integers(low: int, high: int, values: list[Any]) -> list[Any]:
    if set(map(type, values)) == {int} and low <= min(values) and max(values) <= high:
        return values
    return [whole(value, low, high) for value in values]


def _strings(values: list[Any]) -> list[Any]:
    return list(map(str.encode if set(map(type, values)) == {str} else text, values))


def _scalar(base: str, kind: Any) -> Callable[[Any], Any]:
    if "Decimal" in base:
        return lambda value: decimal(value, kind.prec, kind.scale)
    if base.startswith("Enum"):
        numbers = dict(zip(kind.type_def.keys, kind.type_def.values, strict=True))
        return lambda value: member(value, numbers)
    others: dict[str, Callable[[Any], Any]] = {
        "Float64": float64,
        "Float32": float32,
        "Bool": truth,
        "FixedString": lambda value: fixed_text(value, kind.byte_size),
        "UUID": lambda value: UUID(str(value)),
        "IPv4": lambda value: IPv4Address(str(value)),
        "IPv6": lambda value: IPv6Address(value if ":" in str(value) else f"::ffff:{value}"),
    }
    return others.get(base, _unwritable)


def _unwritable(value: Any) -> Any:
    raise ValueError("this sink does not write that type; fill the column from a String one with DEFAULT")


def _moment(base: str, kind: Any, zone: tzinfo) -> Callable[[Any], Any] | None:
    if base == "Date":
        return lambda value: days(value, 0, 2**16 - 1)
    if base == "Date32":
        first, after = ((date(year, 1, 1) - EPOCH.date()).days for year in _YEARS)
        return lambda value: days(value, first, after - 1)
    if base not in ("DateTime", "DateTime64"):
        return None
    scale, low, high = 0, 0, 2**32 - 1
    if base == "DateTime64":
        scale = kind.scale
        low, after = (int(datetime(year, 1, 1, tzinfo=UTC).timestamp()) * 10**scale for year in _YEARS)
        high = min(after, 2**63) - 1
    zone = kind.tzinfo or zone
    return lambda value: ticks(value, scale, zone, low, high)


def _nested(base: str, kind: Any, zone: tzinfo) -> Fit | None:
    if base == "Array":
        return partial(_arrays, fit_for(kind.element_type, zone))
    if base == "Map":
        return partial(_maps, fit_for(kind.key_type, zone), fit_for(kind.value_type, zone))
    if base == "Tuple" and kind.element_types:
        return partial(_tuples, kind.element_names, [fit_for(one, zone) for one in kind.element_types])
    return None


def _shaped(value: Any, shape: type, name: str) -> Any:
    """A nested value, which a CSV cell or a SQL column holds as JSON text."""
    if isinstance(value, str):
        value = DECODER.decode(value)
    if not isinstance(value, shape):
        raise ValueError(f"it is not {name}")
    return value


def _arrays(fit: Fit, values: list[Any]) -> list[Any]:
    lists = [_shaped(value, list, "a list") for value in values]
    items = iter(fit(list(chain.from_iterable(lists))))
    return [list(islice(items, len(one))) for one in lists]


def _maps(fit_keys: Fit, fit_values: Fit, values: list[Any]) -> list[Any]:
    maps = [_shaped(value, dict, "an object") for value in values]
    keys = _arrays(fit_keys, [list(one) for one in maps])
    items = _arrays(fit_values, [list(one.values()) for one in maps])
    fitted = [dict(zip(*pair, strict=True)) for pair in zip(keys, items, strict=True)]
    if sum(map(len, fitted)) < sum(map(len, maps)):
        raise ValueError("two of its keys would become one")
    return fitted


def _tuples(names: tuple[str, ...], fits: list[Fit], values: list[Any]) -> list[Any]:
    if names:
        objects = [_shaped(value, dict, "an object") for value in values]
        if extra := set().union(*objects).difference(names):
            raise ValueError(f"it has no element {min(extra)!r}")
        rows = [list(map(one.get, names)) for one in objects]
    else:
        rows = [_shaped(value, list, "a list") for value in values]
        if any(len(row) != len(fits) for row in rows):
            raise ValueError(f"it is not a list of {len(fits)}")
    return list(zip(*(fit([row[at] for row in rows]) for at, fit in enumerate(fits)), strict=True))
