"""Compares values that a database may hold as text, where `10` sorts before `9` and offsets mislead."""

import re
import unicodedata
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any

_DAY = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")
_NUMBER = re.compile(r"[+-]?[0-9]+(\.[0-9]+)?")


def instant(value: object) -> datetime | None:
    """Gives the time that ISO text spells, if it is such text. With no zone, it counts as UTC."""
    if not isinstance(value, str) or not _DAY.match(value):
        return None
    try:
        time = datetime.fromisoformat(value)
    except ValueError:
        return None
    return time if time.tzinfo else time.replace(tzinfo=UTC)


def version_order(value: object) -> tuple[Any, ...]:
    """Gives a sort key for versions: null is the oldest, numbers go by size and times by the clock."""
    if value is None:
        return (0,)
    if isinstance(value, int | float):
        return (1, value)
    if isinstance(value, str) and _NUMBER.fullmatch(value):
        return (1, Decimal(value))
    if time := instant(value):
        # The text settles what is finer than the microseconds that `time` holds.
        finer = re.search(r"\.[0-9]{6}([0-9]+)", str(value))
        return (2, time, finer[1].rstrip("0") if finer else "")
    return (3, value) if isinstance(value, str) else (4, value)


def is_above(value: object, bound: float | str) -> bool | None:
    """Compares in the order of versions. None if the two are not of one kind."""
    mine, other = version_order(value), version_order(bound)
    if mine[0] == other[0]:
        return mine > other
    return value > bound if isinstance(value, str) and isinstance(bound, str) else None


def key_identity(value: object) -> object:
    """Gives one value for all spellings that a table may take for one key, such as `É` and `e `."""
    if not isinstance(value, str):
        return repr(value) if isinstance(value, list | dict) else value
    text = value.strip()
    if _NUMBER.fullmatch(text):
        return Decimal(text)
    if not text.isascii():
        text = "".join(
            part for part in unicodedata.normalize("NFKD", text) if not unicodedata.combining(part)
        )
    return instant(text) or text.casefold()
