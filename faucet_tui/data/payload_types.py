"""The values that a letter's JSON spells as text, noted so that a replay can give them back (rule 9)."""

import base64
import math
from collections.abc import Callable, Iterator, Mapping
from copy import deepcopy
from datetime import date, datetime, time
from typing import Any

from faucet_tui.core.errors import RecordError
from faucet_tui.data.batch import Record

_NAMES: Mapping[type, str] = {bytes: "bytes", datetime: "timestamp", date: "date", time: "time"}
_READERS: Mapping[str, tuple[str, Callable[[str], Any]]] = {
    "bytes": ("base64", lambda text: base64.b64decode(text, validate=True)),
    "timestamp": ("an ISO timestamp", datetime.fromisoformat),
    "date": ("an ISO date", date.fromisoformat),
    "time": ("an ISO time", time.fromisoformat),
    "float": ("a number", float),
}
_ADVICE = "mend the payload, or its entry in payload_types"


def types_in(record: Record) -> dict[str, str]:
    """By JSON Pointer, such as `/parts/0`."""
    return {pointer: name for pointer, holder, key in _places(record) if (name := _type_of(holder[key]))}


def restored(payload: Record, types: Mapping[str, str]) -> Record:
    """A value that someone has since made null, or anything else but text, is left so."""
    record = deepcopy(payload)
    places = {pointer: (holder, key) for pointer, holder, key in _places(record)}
    for pointer, name in types.items():
        if pointer not in places:
            raise RecordError(f"the payload has no {pointer}, which held a value of type {name}; {_ADVICE}")
        if name not in _READERS:
            raise RecordError(f"{pointer} has the type {name!r}, not one of {', '.join(_READERS)}; {_ADVICE}")
        (holder, key), (spelling, read) = places[pointer], _READERS[name]
        if isinstance(holder[key], str):
            try:
                holder[key] = read(holder[key])
            except ValueError:
                raise RecordError(f"the payload's {pointer} is not {spelling}; {_ADVICE}") from None
    return record


def _type_of(value: Any) -> str | None:
    return "float" if isinstance(value, float) and not math.isfinite(value) else _NAMES.get(type(value))


def _places(record: Record) -> Iterator[tuple[str, Any, str | int]]:
    """Each value's pointer, the object or list that holds it, and its key there."""
    holders: list[tuple[str, Any]] = [("", record)]
    while holders:
        above, holder = holders.pop()
        for key in holder if isinstance(holder, dict) else range(len(holder)):
            pointer = f"{above}/{str(key).replace('~', '~0').replace('/', '~1')}"
            yield pointer, holder, key
            if isinstance(holder[key], dict | list):
                holders.append((pointer, holder[key]))
