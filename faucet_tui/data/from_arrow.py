"""Converts Arrow columns to Record values, exactly or not at all (rule 9)."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, date, timedelta
from decimal import Decimal
from itertools import islice
from typing import Any

import pyarrow as pa

from faucet_tui.core.errors import RecordError
from faucet_tui.core.text import shorten
from faucet_tui.data.arrow_types import Array, is_json, is_list, list_items, plain
from faucet_tui.data.values import DECODER, UNREADABLE, cell_text, escaped, field_error, why_unreadable

UNIT_DIGITS = {"s": 0, "ms": 3, "us": 6, "ns": 9}
_OUT_OF_RANGE = "it holds a date outside the years 1 to 9999"

_DAY_SECONDS = 86_400
_CYCLE_YEARS, _CYCLE_DAYS = 400, 146_097
"""After which the calendar repeats."""


@contextmanager
def converting(name: str, column: Array | list[Any] | None = None) -> Iterator[None]:
    """Names the field in whatever goes wrong with its values, and quotes the one of `column` at fault."""
    try:
        yield
    except (pa.ArrowException, *UNREADABLE) as error:
        value = None if column is None or isinstance(column, list) else first_refused(column)
        raise field_error(
            name, why_refused(error) if value is None else f"{why_refused(error)}: {value}"
        ) from None


def why_refused(error: Exception) -> str:
    if isinstance(error, UnicodeError):
        return "it holds text that is not UTF-8"
    return _OUT_OF_RANGE if isinstance(error, OverflowError) else why_unreadable(error)


def values_of(array: Array) -> list[Any]:
    """Gives an array's values. Call it within `converting`."""
    array = plain(array)
    kind = array.type
    if isinstance(kind, pa.BaseExtensionType):
        return _extension(array)
    if pa.types.is_struct(kind):
        return _objects(array)
    if pa.types.is_map(kind):
        return _maps(array)
    if is_list(kind):
        items = iter(values_of(list_items(array)))
        return [None if size is None else list(islice(items, size)) for size in _sizes(array)]
    if pa.types.is_time(kind):
        _require_within_a_day(array)
    if pa.types.is_timestamp(kind) or pa.types.is_time64(kind):
        return _times(array)
    if pa.types.is_duration(kind):
        counts = array.cast(pa.int64()).to_pylist()
        return [None if count is None else _duration(count, kind.unit) for count in counts]
    if pa.types.is_float32(kind):
        # By way of its shortest digits, or 0.1 would arrive as 0.10000000149011612.
        array = array.cast(pa.string()).cast(pa.float64())
    values: list[Any] = array.to_pylist()
    return values


def _extension(array: Array) -> list[Any]:
    if is_json(array.type):
        return [None if text is None else DECODER.decode(text) for text in array.storage.to_pylist()]
    if isinstance(array.type, pa.UuidType):
        return [value and str(value) for value in array.to_pylist()]
    return values_of(array.storage)


def _objects(array: Array) -> list[Any]:
    names = [field.name for field in array.type]
    if len(set(names)) < len(names):
        raise ValueError("its objects have the same key twice")
    rows = zip(array.is_valid().to_pylist(), *map(values_of, array.flatten()), strict=True)
    return [dict(zip(names, values, strict=True)) if valid else None for valid, *values in rows]


def _maps(array: Array) -> list[Any]:
    """Gives objects where the keys are text, else lists of `{key, value}`."""
    entry = pa.struct([("key", array.type.key_type), ("value", array.type.item_type)])
    maps = values_of(array.cast(pa.list_(entry)))
    if array.type.key_type not in (pa.string(), pa.large_string()):
        return maps
    objects = [None if pairs is None else {pair["key"]: pair["value"] for pair in pairs} for pairs in maps]
    if any(pairs and len(pairs) != len(found or ()) for pairs, found in zip(maps, objects, strict=True)):
        raise ValueError("one of its maps has the same key twice")
    return objects


def _sizes(lists: Array) -> list[Any]:
    import pyarrow.compute as pc

    return list(pc.list_value_length(lists).to_pylist())


def _require_within_a_day(times: Array) -> None:
    """Refuses a time outside its day, since Arrow would give 24:00 as 00:00."""
    try:
        times.validate(full=True)
    except pa.ArrowInvalid:
        raise ValueError("it holds a time of day that is not before 24:00, or is negative") from None


def _times(array: Array) -> list[Any]:
    """Gives times, in UTC if zoned. Python has no nanoseconds, so a value with any is ISO text."""
    kind = array.type
    zoned = getattr(kind, "tz", None) is not None
    micros = pa.timestamp("us") if pa.types.is_timestamp(kind) else pa.time64("us")
    if kind.unit != "ns":
        values = array.cast(micros).to_pylist()
        return [value and value.replace(tzinfo=UTC) for value in values] if zoned else list(values)
    counts = array.cast(pa.int64()).to_pylist()
    whole: Array = pa.array([count and count // 1000 for count in counts], pa.int64()).cast(micros)
    values = whole.to_pylist()
    for index, (value, count) in enumerate(zip(values, counts, strict=True)):
        if count and count % 1000:
            values[index] = f"{value.isoformat(timespec='microseconds')}{count % 1000:03}{'Z' * zoned}"
        elif zoned and value:
            values[index] = value.replace(tzinfo=UTC)
    return list(values)


def _duration(count: int, unit: str) -> str:
    seconds = Decimal(f"{abs(count)}e-{UNIT_DIGITS[unit]}")
    return f"{'-' * (count < 0)}PT{seconds:f}S"


def salvaged_values(array: Array) -> list[Any]:
    """Does as `values_of`, with a stand-in for each value that it refuses."""
    array = plain(array)
    if (values := _exact(array)) is not None:
        return values
    if len(array) <= 1:
        return [_stand_in(array)] if len(array) else []
    middle = len(array) // 2
    return salvaged_values(array[:middle]) + salvaged_values(array[middle:])


def first_refused_row(array: Array) -> int:
    """Finds the first value that `values_of` refuses, by bisecting."""
    start, stop = 0, len(array)
    while stop - start > 1:
        middle = (start + stop) // 2
        start, stop = (start, middle) if _exact(array[start:middle]) is None else (middle, stop)
    return start


def first_refused(array: Array) -> str | None:
    """Gives the first value that `values_of` refuses, as an error quotes it."""
    array = plain(array)
    array = array.slice(first_refused_row(array), 1)
    if not len(array) or _exact(array) is not None:
        return None
    try:
        return shorten(cell_text(_stand_in(array)), 80)
    except RecordError:  # It holds a NaN as well.
        return None


def _exact(array: Array) -> list[Any] | None:
    try:
        with converting(""):
            return values_of(array)
    except RecordError:
        return None


def _stand_in(one: Array) -> Any:
    kind = one.type
    if not one[0].is_valid:
        return None
    if isinstance(kind, pa.BaseExtensionType):
        return salvaged_values(one.storage)[0]
    if pa.types.is_struct(kind):
        fields = zip(kind, one.flatten(), strict=True)
        pairs = [(field.name, salvaged_values(cell)[0]) for field, cell in fields]
        return (
            dict(pairs)
            if len(dict(pairs)) == len(pairs)
            else [{"key": key, "value": at} for key, at in pairs]
        )
    if pa.types.is_map(kind):
        keys, items = map(salvaged_values, one[0].values.flatten())
        return [{"key": key, "value": item} for key, item in zip(keys, items, strict=True)]
    if is_list(kind):
        return salvaged_values(list_items(one))
    if kind == pa.string():
        return escaped(one.view(pa.binary())[0].as_py())
    if pa.types.is_date(kind):
        return _day(one[0].value // (1 if kind == pa.date32() else _DAY_SECONDS * 1000))
    if pa.types.is_timestamp(kind):
        days, rest = divmod(one[0].value, _DAY_SECONDS * 10 ** UNIT_DIGITS[kind.unit])
        return f"{_day(days)}T{_clock(rest, kind.unit)}{'Z' if kind.tz else ''}"
    if pa.types.is_time(kind):
        return _clock(one[0].value, kind.unit)
    return one.to_string(skip_new_lines=True)


def with_far_times(array: Array) -> list[Any]:
    """Gives dates or timestamps, with those that Python lacks as SQL spells them: `infinity`, or `... BC`."""
    with suppress(OverflowError):
        return values_of(array)
    if len(array) > 1:
        return with_far_times(array[: len(array) // 2]) + with_far_times(array[len(array) // 2 :])
    count = array[0].value
    if abs(count) == 2 ** (array.type.bit_width - 1) - 1:
        return ["infinity" if count > 0 else "-infinity"]
    year, rest = _stand_in(array)[1:].split("-", 1)
    return [f"{year}-{rest}" if count > 0 else f"{int(year) + 1:04}-{rest} BC"]


def _day(days: int) -> str:
    """Spells a day as ISO 8601 writes a year beyond four digits: with its sign."""
    cycles, rest = divmod(days, _CYCLE_DAYS)
    day = date(1970, 1, 1) + timedelta(rest)
    return f"{day.year + cycles * _CYCLE_YEARS:+05}-{day:%m-%d}"


def _clock(count: int, unit: str) -> str:
    seconds, fraction = divmod(abs(count), 10 ** UNIT_DIGITS[unit])
    text = f"{'-' * (count < 0)}{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
    return f"{text}.{fraction:0{UNIT_DIGITS[unit]}}" if fraction else text
