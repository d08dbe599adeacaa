"""Consecutive messages of one partition, kept as a list for each of their parts.

The client's own objects take twice the memory, and each look at one is a call.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from itertools import chain
from operator import itemgetter
from typing import Any

from confluent_kafka import Message

_VALUE_OVERHEAD = 48
_ENVELOPE_OVERHEAD = 80


class Unreadable(Enum):
    HEADERS = "The client cannot give headers if a name among them is not UTF-8."


Headers = list[tuple[str, bytes | None]] | Unreadable | None


@dataclass(frozen=True, slots=True)
class Received:
    """Never empty. Without envelopes, it has no keys, timestamps or headers."""

    offsets: Sequence[int]
    values: list[bytes | None]
    keys: list[bytes | None]
    timestamps: list[int]
    headers: list[Headers]
    nbytes: int
    """An estimate of the memory that it takes."""

    @classmethod
    def of(cls, messages: list[Message], *, envelopes: bool) -> "Received":
        offsets: Sequence[int] = range(offset_of(messages[0]), offset_of(messages[-1]) + 1)
        if len(offsets) != len(messages):
            offsets = list(map(offset_of, messages))
        values = list(map(Message.value, messages))
        nbytes = sum(map(len, messages)) + len(messages) * _VALUE_OVERHEAD
        if not envelopes:
            return cls(offsets, values, [], [], [], nbytes)
        keys, headers = list(map(Message.key, messages)), _headers_of(messages)
        timestamps = list(map(itemgetter(1), map(Message.timestamp, messages)))
        nbytes += sum(map(len, filter(None, keys))) + _memory_of(headers) + len(messages) * _ENVELOPE_OVERHEAD
        return cls(offsets, values, keys, timestamps, headers, nbytes)

    @classmethod
    def joined(cls, runs: Sequence["Received"]) -> "Received":
        offsets: Sequence[int] = range(runs[0].offsets[0], runs[-1].end)
        if len(offsets) != sum(map(len, runs)):
            offsets = list(chain.from_iterable(run.offsets for run in runs))
        whole = cls(offsets, [], [], [], [], sum(run.nbytes for run in runs))
        for run in runs:
            whole.values.extend(run.values)
            whole.keys.extend(run.keys)
            whole.timestamps.extend(run.timestamps)
            whole.headers.extend(run.headers)
        return whole

    def __len__(self) -> int:
        return len(self.values)

    @property
    def end(self) -> int:
        """The offset after the last."""
        return self.offsets[-1] + 1

    def slice(self, start: int, stop: int) -> "Received":
        part = slice(start, stop)
        values = self.values[part]
        nbytes = self.nbytes * len(values) // len(self)
        return Received(
            self.offsets[part], values, self.keys[part], self.timestamps[part], self.headers[part], nbytes
        )


def offset_of(message: Message) -> int:
    return message.offset() or 0


def _headers_of(messages: list[Message]) -> list[Any]:
    """Each is asked once: after a failure the client keeps a broken list, which would crash the process."""
    found: list[Any] = []
    unasked = map(Message.headers, messages)
    while len(found) < len(messages):
        try:
            found.extend(unasked)
        except (UnicodeError, SystemError):
            found.append(Unreadable.HEADERS)
    return found


def _memory_of(headers: list[Headers]) -> int:
    lists = [each for each in filter(None, headers) if isinstance(each, list)]
    return sum(len(name) + len(value or b"") + 150 for name, value in chain.from_iterable(lists))
