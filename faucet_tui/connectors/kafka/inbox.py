"""The messages of one partition, between the consumer's thread and the engine's reader."""

import threading
import time
from bisect import bisect_left
from collections import deque
from typing import NamedTuple

from confluent_kafka import Message

from faucet_tui.connectors.kafka.cluster import Place
from faucet_tui.data.batch import BATCH_BYTES

_MESSAGE_OVERHEAD = 200


def offset_of(message: Message) -> int:
    return message.offset() or 0


def memory_of(messages: list[Message]) -> int:
    """An estimate: every key is taken to be the size of the first."""
    first = messages[0]
    return sum(map(len, messages)) + len(messages) * (_MESSAGE_OVERHEAD + len(first.key() or b""))


class Run(NamedTuple):
    """Consecutive messages."""

    messages: list[Message]
    nbytes: int


class Inbox:
    """`changed` guards it, and is shared by all the inboxes of a consumer."""

    def __init__(
        self, place: Place, start: int, changed: threading.Condition, stop: int | None = None
    ) -> None:
        self.place = place
        self.start = start
        self.stop = stop
        """Where a read between times ends."""
        self.end = stop
        """What lag is measured to."""
        self.next = start
        """The offset after all that has come in."""
        self.given: int | None = None
        """The last position that the engine was given."""
        self.nbytes = 0
        self.touched_at = time.monotonic()
        self.caught_up = False
        self.sealed = False
        """It takes no more, and its partition ends when it is empty."""
        self.misplaced = False
        """The consumer is somewhere other than `next`, so what it delivers is dropped."""
        self._runs: deque[Run] = deque()
        self._changed = changed

    @property
    def has_news(self) -> bool:
        return bool(self._runs) or self.given != self.next

    @property
    def count(self) -> int:
        return sum(len(run.messages) for run in self._runs)

    def gave(self, offset: int) -> bool:
        """False for a watermark from an earlier time that the partition was ours (rule 7)."""
        return self.start <= offset <= (self.start if self.given is None else self.given)

    def put(self, messages: list[Message]) -> int:
        """Returns how many it took."""
        with self._changed:
            if self.sealed or self.misplaced:
                return 0
            last = offset_of(messages[-1])
            if self.stop is not None and last >= self.stop:
                messages = messages[: bisect_left(messages, self.stop, key=offset_of)]
            if messages:
                if not self._runs:
                    self.touched_at = time.monotonic()
                self._runs.append(Run(messages, memory_of(messages)))
                self.nbytes += self._runs[-1].nbytes
            self.caught_up = False
            self._advance(last + 1)
            return len(messages)

    def reach_end(self, offset: int) -> None:
        """The end can lie past the last message: after a transaction's marker, or after compaction."""
        with self._changed:
            if not (self.sealed or self.misplaced):
                self.caught_up = True
                self._advance(offset)

    def skip_to(self, offset: int) -> None:
        with self._changed:
            self.start = min(self.start, offset)
            self._advance(offset)

    def peek(self, most: int | None) -> tuple[list[Message], int]:
        """The next batch, and the position after it. They stay here until `drop`, as decoding may fail."""
        with self._changed:
            messages: list[Message] = []
            nbytes = 0
            for run in self._runs:
                if nbytes >= BATCH_BYTES or (most and len(messages) >= most):
                    return messages, offset_of(messages[-1]) + 1
                if most and len(messages) + len(run.messages) > most:
                    messages += run.messages[: most - len(messages)]
                    return messages, offset_of(messages[-1]) + 1
                messages += run.messages
                nbytes += run.nbytes
            return messages, self.next

    def drop(self, count: int, position: int) -> None:
        with self._changed:
            while count:
                run = self._runs.popleft()
                self.nbytes -= run.nbytes
                if rest := run.messages[count:]:
                    self._runs.appendleft(Run(rest, run.nbytes * len(rest) // len(run.messages)))
                    self.nbytes += self._runs[0].nbytes
                count -= len(run.messages) - len(rest)
            self.given, self.touched_at = position, time.monotonic()
            self._changed.notify_all()

    def rewind(self, offset: int) -> None:
        with self._changed:
            self._runs.clear()
            self.nbytes, self.caught_up, self.misplaced = 0, False, True
            self.start = min(self.start, offset)
            self.given = self.next = offset
            if self.stop is not None:
                self.sealed = offset >= self.stop
            self._changed.notify_all()

    def _advance(self, offset: int) -> None:
        if self.stop is not None and offset >= self.stop:
            offset, self.sealed = self.stop, True
        self.next = offset
        self._changed.notify_all()
