"""The messages of one partition, between the consumer's thread and the engine's reader."""

import threading
import time
from bisect import bisect_left
from collections import deque

from faucet_tui.connectors.kafka.cluster import Place
from faucet_tui.connectors.kafka.received import Received
from faucet_tui.data.batch import BATCH_BYTES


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
        self._runs: deque[Received] = deque()
        self._changed = changed

    @property
    def has_news(self) -> bool:
        return bool(self._runs) or self.given != self.next

    @property
    def count(self) -> int:
        return sum(map(len, self._runs))

    def gave(self, offset: int) -> bool:
        """False for a watermark from an earlier time that the partition was ours (rule 7)."""
        return self.start <= offset <= (self.start if self.given is None else self.given)

    def put(self, run: Received) -> int:
        """Returns how many messages it took."""
        with self._changed:
            if self.sealed or self.misplaced:
                return 0
            end = run.end
            count = len(run) if self.stop is None else bisect_left(run.offsets, self.stop)
            if count:
                if not self._runs:
                    self.touched_at = time.monotonic()
                self._runs.append(run if count == len(run) else run.slice(0, count))
                self.nbytes += self._runs[-1].nbytes
            self.caught_up = False
            self._advance(end)
            return count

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

    def peek(self, most: int | None) -> tuple[Received | None, int]:
        """The next batch, and the position after it. They stay here until `drop`, as decoding may fail."""
        runs: list[Received] = []
        count = nbytes = 0
        with self._changed:
            for run in self._runs:
                if runs and (count == most or nbytes + run.nbytes // 2 > BATCH_BYTES):
                    break
                runs.append(run.slice(0, most - count) if most and count + len(run) > most else run)
                count += len(runs[-1])
                nbytes += run.nbytes
            position = self.next if count == self.count else runs[-1].end
        return Received.joined(runs) if runs else None, position

    def drop(self, count: int, position: int) -> None:
        with self._changed:
            while count > 0:
                run = self._runs.popleft()
                self.nbytes -= run.nbytes
                if count < len(run):
                    self._runs.appendleft(run.slice(count, len(run)))
                    self.nbytes += self._runs[0].nbytes
                count -= len(run)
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
