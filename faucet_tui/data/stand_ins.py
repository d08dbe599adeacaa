"""Arrow values that no Record can hold, spelled so that a dead letter or an error loses nothing of them."""

from datetime import date, timedelta
from typing import Any

import pyarrow as pa

from faucet_tui.core.errors import RecordError
from faucet_tui.core.text import shorten
from faucet_tui.data.arrow_types import Array, is_list, plain
from faucet_tui.data.escaping import escaped
from faucet_tui.data.from_arrow import UNIT_DIGITS, converting, values_of
from faucet_tui.data.values import cell_text

_DAY_SECONDS = 86_400
_CYCLE_YEARS, _CYCLE_DAYS = 400, 146_097
"""After which the calendar repeats."""


def salvaged_values(array: Array) -> list[Any]:
    """As `values_of`, with a stand-in for each value that it refuses."""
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
    """The first value that `values_of` refuses, as an error quotes it."""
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
        return salvaged_values(one.flatten())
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


def _day(days: int) -> str:
    """As ISO 8601 writes a year beyond four digits: with its sign."""
    cycles, rest = divmod(days, _CYCLE_DAYS)
    day = date(1970, 1, 1) + timedelta(rest)
    return f"{day.year + cycles * _CYCLE_YEARS:+05}-{day:%m-%d}"


def _clock(count: int, unit: str) -> str:
    seconds, fraction = divmod(abs(count), 10 ** UNIT_DIGITS[unit])
    text = f"{'-' * (count < 0)}{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
    return f"{text}.{fraction:0{UNIT_DIGITS[unit]}}" if fraction else text
