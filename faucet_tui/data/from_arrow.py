"""Arrow columns as Record values, exactly or not at all (rule 9)."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC
from decimal import Decimal
from itertools import islice
from typing import Any

import pyarrow as pa

from faucet_tui.data.arrow_types import Array, is_json, is_list, plain
from faucet_tui.data.values import DECODER, UNREADABLE, field_error, why_unreadable

UNIT_DIGITS = {"s": 0, "ms": 3, "us": 6, "ns": 9}
_OUT_OF_RANGE = "it holds a date outside the years 1 to 9999"


@contextmanager
def converting(name: str, column: Array | list[Any] | None = None) -> Iterator[None]:
    """Name the field in whatever goes wrong with its values, and quote the one of `column` at fault."""
    try:
        yield
    except (pa.ArrowException, *UNREADABLE) as error:
        from faucet_tui.data.stand_ins import first_refused

        value = None if column is None or isinstance(column, list) else first_refused(column)
        raise field_error(
            name, why_refused(error) if value is None else f"{why_refused(error)}: {value}"
        ) from None


def why_refused(error: Exception) -> str:
    if isinstance(error, UnicodeError):
        return "it holds text that is not UTF-8"
    return _OUT_OF_RANGE if isinstance(error, OverflowError) else why_unreadable(error)


def values_of(array: Array) -> list[Any]:
    """Call it within `converting`."""
    array = plain(array)
    kind = array.type
    if isinstance(kind, pa.BaseExtensionType):
        return _extension(array)
    if pa.types.is_struct(kind):
        return _objects(array)
    if pa.types.is_map(kind):
        return _maps(array)
    if is_list(kind):
        items = iter(values_of(array.flatten()))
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
    """Objects where the keys are text, else lists of `{key, value}`."""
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
    """Arrow would give 24:00 as 00:00."""
    try:
        times.validate(full=True)
    except pa.ArrowInvalid:
        raise ValueError("it holds a time of day that is not before 24:00, or is negative") from None


def _times(array: Array) -> list[Any]:
    """Zoned timestamps are given in UTC. Python has no nanoseconds, so a value with any is ISO text."""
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
