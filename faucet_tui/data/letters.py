"""Dead letters: faucet-stream's envelope, plus where the record came from and how far it got."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal
from uuid import uuid4

from faucet_tui.core.errors import RecordError
from faucet_tui.data.batch import Batch, Record
from faucet_tui.data.payload_types import types_in
from faucet_tui.data.source import Position
from faucet_tui.data.values import cell_text, json_text

FORMAT = 1

Reason = Literal["decode", "transform", "partial", "dlq_all", "skipped"]
Form = Literal["text", "read", "transformed"]
"""What a payload is: the text of an undecodable record, or a record before or after the transforms."""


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
