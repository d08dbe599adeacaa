"""Maps ClickHouse's column types to the schema's, and gives values in the form that its driver writes.

`coerce` decides what a type keeps. Only what the schema's types cannot say is checked here: nullability,
the span of dates, enums, addresses, and a column's time zone.
"""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta, tzinfo
from functools import partial
from ipaddress import IPv4Address, IPv6Address
from itertools import chain, islice
from typing import Any
from uuid import UUID

from faucet_tui.data import schema as types
from faucet_tui.data.coerce import as_list, coerce, nested_value, seconds_and_nanos
from faucet_tui.data.schema import DataType
from faucet_tui.data.values import CoercionError, cell_text

Convert = Callable[[Sequence[Any]], Sequence[Any]]
"""Converts a column's values for the driver. Raises CoercionError, or ValueError with such a reason."""

MAX_PRECISION = 76

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_YEARS = (1900, 2300)
"""The span of Date32 and DateTime64."""
_INTEGER = re.compile(r"(U?)Int([0-9]+)")
_COUNT = re.compile(r"-?[0-9]+")
_ZONE = re.compile(r"\s*[0-9-]*+[^ZzUu+-]*+[ZzUu+-]")
"""Matches ISO text up to its zone."""
_OUT_OF_RANGE = "has no room for a date that far from 1970"

_SAME: dict[str, DataType] = {
    "Bool": types.Boolean(),
    "Float32": types.Float(32),
    "Float64": types.Float(64),
    "Date32": types.Date(),
    "UUID": types.Uuid(),
    "String": types.String(),
}


def to_type(kind: Any) -> DataType:
    """Maps one of the driver's types to the schema's. What has no counterpart there is Opaque."""
    base = type(kind).__name__
    if found := _INTEGER.fullmatch(base):
        return types.Integer(int(found[2]), signed=not found[1])
    if "Decimal" in base:
        return types.Numeric(kind.prec, kind.scale)
    if base in ("DateTime", "DateTime64"):
        return types.Timestamp(getattr(kind, "scale", 0), zoned=True)
    if base == "FixedString":
        return types.Binary(kind.byte_size, fixed=True)
    if base == "Array":
        return types.List(to_type(kind.element_type))
    return types.Date() if base == "Date" else _SAME.get(base, types.Opaque())


def to_native(type_: DataType) -> str:
    """Gives the nullable ClickHouse type that holds every value. That is String for what it lacks."""
    name = next((name for name, same in _SAME.items() if same == type_), "String")
    match type_:
        case types.Integer():
            bits = next(bits for bits in (8, 16, 32, 64, 128, 256) if bits >= type_.bits)
            name = f"{'' if type_.signed else 'U'}Int{bits}"
        case types.Numeric(int() as precision, int() as scale) if 0 <= scale <= precision <= MAX_PRECISION:
            name = f"Decimal({precision}, {scale})"
        case types.Timestamp():
            name = f"DateTime64({type_.digits}, 'UTC')"
    return f"Nullable({name})"


def converter(kind: Any, zone: tzinfo) -> Convert:
    """Builds the converter for one of the driver's types. `zone` is the server's."""
    base = type(kind).__name__
    if base == "SimpleAggregateFunction":
        return converter(kind.element_type, zone)
    convert = _nested(base, kind, zone) or _scalar(base, kind, zone)
    return partial(_or_null, convert, base != "String") if kind.nullable else partial(_never_null, convert)


def _or_null(convert: Convert, empty_is_null: bool, values: Sequence[Any]) -> Sequence[Any]:
    if empty_is_null and "" in values:
        values = [None if value == "" else value for value in values]
    if None not in values:
        return convert(values)
    converted = iter(convert([value for value in values if value is not None]))
    return [None if value is None else next(converted) for value in values]


def _never_null(convert: Convert, values: Sequence[Any]) -> Sequence[Any]:
    if None in values or None in (converted := convert(values)):
        raise ValueError("is not Nullable")
    return converted


def _coerced(want: DataType, values: Sequence[Any]) -> Sequence[Any]:
    # UInt8 was long ClickHouse's only boolean, so its numbers take true and false as 1 and 0.
    if isinstance(want, types.NUMBERS) and bool in set(map(type, values)):
        values = [int(value) if type(value) is bool else value for value in values]
    return as_list(coerce(values, types.Variant(), want))


def _each(convert: Callable[[Any], Any], want: DataType, values: Sequence[Any]) -> list[Any]:
    return [None if value is None else convert(value) for value in _coerced(want, values)]


def _scalar(base: str, kind: Any, zone: tzinfo) -> Convert:
    want = to_type(kind)
    if isinstance(want, types.Timestamp):
        return partial(_ticks, want.digits, kind.tzinfo or zone, _span(base, 10**want.digits))
    if base.startswith("Enum"):
        return partial(_members, dict(zip(kind.type_def.keys, kind.type_def.values, strict=True)))
    others: dict[str, Convert] = {
        "String": _strings,
        "Date": partial(_days, range(2**16)),
        "Date32": partial(_days, range(*((date(year, 1, 1) - _EPOCH.date()).days for year in _YEARS))),
        "UUID": partial(_each, UUID, want),
        "IPv4": partial(_each, partial(_address, IPv4Address), want),
        "IPv6": partial(_each, partial(_address, IPv6Address), want),
    }
    if isinstance(want, types.Numeric):
        return partial(_each, _finite, want)
    return others.get(base) or (_unwritable if want == types.Opaque() else partial(_coerced, want))


def _unwritable(values: Sequence[Any]) -> Sequence[Any]:
    if values:
        raise ValueError("is of a type that this sink does not write; fill it from a String with DEFAULT")
    return values


def _strings(values: Sequence[Any]) -> list[bytes]:
    """Encodes values for a String, which holds any bytes, so those are not spelled as text."""
    try:
        if set(map(type, values)) == {str}:
            return list(map(str.encode, values))
        return [value if isinstance(value, bytes) else cell_text(value).encode() for value in values]
    except UnicodeError:
        raise ValueError("takes no half of a surrogate pair") from None


def _finite(number: Any) -> Any:
    if not number.is_finite():
        raise ValueError("takes only a finite number")
    return number


def _address(version: type, text: str) -> Any:
    try:
        return version(f"::ffff:{text}" if version is IPv6Address and ":" not in text else text)
    except ValueError:
        raise ValueError("takes only an address") from None


def _members(numbers: dict[str, int], values: Sequence[Any]) -> list[Any]:
    found = [numbers.get(value) if isinstance(value, str) else value for value in values]
    if not set(map(type, found)) <= {int} or not set(found).issubset(numbers.values()):
        raise ValueError("has no such member")
    return found


def _has_zone(value: Any) -> bool:
    return bool(_ZONE.match(value) if isinstance(value, str) else getattr(value, "tzinfo", None))


def _by_form(
    values: Sequence[Any], form_of: Callable[[Any], Any], convert: Callable[[Any, Sequence[Any]], Any]
) -> Sequence[Any]:
    """Converts the values of each form together, where a column takes several forms."""
    if values:
        # Most columns have one form throughout, and `coerce` refuses a value of any other.
        with suppress(CoercionError):
            return list(convert(form_of(values[0]), values))
    forms = list(map(form_of, values))
    groups = {
        form: iter(convert(form, [value for value, own in zip(values, forms, strict=True) if own == form]))
        for form in set(forms)
    }
    return [next(groups[form]) for form in forms]


def _days(span: range, values: Sequence[Any]) -> Sequence[Any]:
    """Counts days since 1970. Midnight in any zone is its own date."""

    def convert(zoned: bool, alike: Sequence[Any]) -> Sequence[Any]:
        if zoned:
            moments = _coerced(types.Timestamp(zoned=True), alike)
            alike = [each if isinstance(each, str) else each.replace(tzinfo=None) for each in moments]
        return _each(count, types.Date(), alike)

    def count(day: date | str) -> int:
        if isinstance(day, str) or (days := (day - _EPOCH.date()).days) not in span:
            raise ValueError(_OUT_OF_RANGE)
        return days

    return _by_form(values, _has_zone, convert)


def _span(base: str, per_second: int) -> range:
    if base == "DateTime":
        return range(2**32)
    first, after = (int(datetime(year, 1, 1, tzinfo=UTC).timestamp()) * per_second for year in _YEARS)
    return range(first, min(after, 2**63))


def _ticks(digits: int, zone: tzinfo, span: range, values: Sequence[Any]) -> Sequence[Any]:
    """Counts the column's units since 1970. A whole number is such a count already."""

    per_second = 10**digits

    def form_of(value: Any) -> bool | None:
        is_count = type(value) is int or (isinstance(value, str) and _COUNT.fullmatch(value))
        return None if is_count else _has_zone(value)

    def convert(zoned: bool | None, alike: Sequence[Any]) -> Sequence[Any]:
        if zoned is None:
            return _coerced(types.Integer(), alike)
        return _each(count, types.Timestamp(digits, zoned), alike)

    def count(moment: datetime | str) -> int:
        nanos = 0
        if isinstance(moment, str):
            try:
                moment, nanos = seconds_and_nanos(moment)
            except ValueError:
                raise ValueError(_OUT_OF_RANGE) from None
        micros = ((moment if moment.tzinfo else _in_zone(moment, zone)) - _EPOCH) // _MICROSECOND
        return int((micros * 1000 + nanos) * per_second // 10**9)

    counts = _by_form(values, form_of, convert)
    if counts and None not in counts and (min(counts) not in span or max(counts) not in span):
        raise ValueError(_OUT_OF_RANGE)
    return counts


def _in_zone(moment: datetime, zone: tzinfo) -> datetime:
    if zone.utcoffset(moment.replace(fold=0)) != zone.utcoffset(moment.replace(fold=1)):
        raise ValueError(f"needs an offset, as the clocks of {zone} skip or repeat that time")
    return moment.replace(tzinfo=zone)


def _nested(base: str, kind: Any, zone: tzinfo) -> Convert | None:
    if base == "Array":
        return partial(_arrays, converter(kind.element_type, zone))
    if base == "Map":
        return partial(_maps, converter(kind.key_type, zone), converter(kind.value_type, zone))
    if base == "Tuple" and kind.element_types:
        return partial(_tuples, kind.element_names, [converter(one, zone) for one in kind.element_types])
    return None


def _arrays(convert: Convert, values: Sequence[Any]) -> list[Any]:
    lists = [nested_value(value, list) for value in values]
    items = iter(convert(list(chain.from_iterable(lists))))
    return [list(islice(items, len(one))) for one in lists]


def _maps(convert_keys: Convert, convert_values: Convert, values: Sequence[Any]) -> list[Any]:
    maps = [nested_value(value, dict) for value in values]
    keys = _arrays(convert_keys, [list(one) for one in maps])
    items = _arrays(convert_values, [list(one.values()) for one in maps])
    converted = [dict(zip(*pair, strict=True)) for pair in zip(keys, items, strict=True)]
    if sum(map(len, converted)) < sum(map(len, maps)):
        raise ValueError("would make one key of two")
    return converted


def _tuples(names: tuple[str, ...], converters: list[Convert], values: Sequence[Any]) -> list[Any]:
    if names:
        objects = [nested_value(value, dict) for value in values]
        if extra := set().union(*objects).difference(names):
            raise ValueError(f"has no place for its key {min(extra)!r}")
        rows = [list(map(one.get, names)) for one in objects]
    else:
        rows = [nested_value(value, list) for value in values]
        if any(len(row) != len(converters) for row in rows):
            raise ValueError(f"takes only a list of {len(converters)}")
    elements = (convert([row[at] for row in rows]) for at, convert in enumerate(converters))
    return list(zip(*elements, strict=True))
