"""Dead letters: faucet-stream's envelope, plus where the record came from and how far it got."""

import base64
import math
from collections.abc import Callable, Iterator, Mapping
from copy import deepcopy
from dataclasses import dataclass
from datetime import date, datetime, time
from typing import Any, Literal
from uuid import uuid4

from faucet_tui.core.errors import RecordError
from faucet_tui.data.batch import Batch, Record
from faucet_tui.data.source import Position
from faucet_tui.data.values import cell_text, json_text

_NAMES: Mapping[type, str] = {bytes: "bytes", datetime: "timestamp", date: "date", time: "time"}
_READERS: Mapping[str, tuple[str, Callable[[str], Any]]] = {
    "bytes": ("base64", lambda text: base64.b64decode(text, validate=True)),
    "timestamp": ("an ISO timestamp", datetime.fromisoformat),
    "date": ("an ISO date", date.fromisoformat),
    "time": ("an ISO time", time.fromisoformat),
    "float": ("a number", float),
}
_ADVICE = "mend the payload, or its entry in payload_types"

FORMAT = 1

Reason = Literal["decode", "transform", "partial", "dlq_all", "skipped"]
Form = Literal["text", "read", "transformed"]
"""What a payload is: the text of an undecodable record, or a record before or after the transforms."""


# The values that a letter's JSON spells as text, noted so that a replay can give them back (rule 9).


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


@dataclass(frozen=True, slots=True)
class Rejected:
    """Consecutive records that share a fate."""

    content: Batch | str
    form: Form
    reason: Reason
    message: str
    index: int | None = None
    """Of the first one, in its batch as it was in this form."""

    @property
    def count(self) -> int:
        return 1 if isinstance(self.content, str) else self.content.rows


@dataclass(frozen=True, slots=True)
class Origin:
    pipeline: str
    row: str
    sink: str
    partition: str
    position: Position | None
    """Where the records' batch starts."""
    into: str | None = None
    """The named sink that they were bound for, if not the row's own."""


def envelopes(rejected: Rejected, origin: Origin, at_ms: int) -> Iterator[Record]:
    kind = {"decode": "source", "transform": "transform"}.get(rejected.reason, "sink")
    content = rejected.content
    payloads = [(content, None)] if isinstance(content, str) else _payloads(content)
    for at, (payload, types) in enumerate(payloads):
        yield {
            "error": {"kind": kind, "message": rejected.message},
            "reason": rejected.reason,
            "payload": payload,
            "ts_ms": at_ms,
            "sink": origin.sink,
            "pipeline": origin.pipeline,
            "row": origin.row,
            "record_index": None if rejected.index is None else rejected.index + at,
            "partition": origin.partition,
            "position": origin.position,
            "payload_form": rejected.form,
            "payload_types": types or None,
            "into": origin.into,
            "nonce": uuid4().hex,
            "format": FORMAT,
        }


def _payloads(batch: Batch) -> Iterator[tuple[Record, dict[str, str]]]:
    for record in batch.salvaged():
        yield {name: _storable(value) for name, value in record.items()}, types_in(record)


def _storable(value: Any) -> Any:
    """A record may be here for the very reason that JSON cannot hold it, as with NaN."""
    try:
        json_text(value)
    except RecordError:
        if isinstance(value, dict):
            return {key: _storable(item) for key, item in value.items()}
        if isinstance(value, list):
            return [_storable(item) for item in value]
        return cell_text(value).encode(errors="backslashreplace").decode()
    return value
