"""Where each unit of a backfill stands, and what that adds up to. No I/O."""

import statistics
import threading
import time
from collections import deque
from collections.abc import Collection
from dataclasses import dataclass, field

from msgspec.structs import replace

from faucet_tui.control.messages import UNIT_LETTERS, BackfillSnapshot, Progress, UnitState
from faucet_tui.planning.plan import Plan

_RATE_SECONDS = 5.0
_TIMED_UNITS = 50


@dataclass(slots=True)
class _Running:
    index: int
    began: float = field(default_factory=time.monotonic)
    progress: Progress = field(default_factory=Progress)


class Board:
    """One thread writes to it; any may ask for its progress."""

    def __init__(self, plan: Plan) -> None:
        self._ledger_id = plan.ledger_id
        self._concurrency = plan.concurrency
        self._lock = threading.Lock()
        self._states = bytearray(UNIT_LETTERS["queued"].encode() * len(plan.units))
        self._running: dict[str, _Running] = {}
        self._ended = Progress()
        self._abandoned = 0
        self._durations: deque[float] = deque(maxlen=_TIMED_UNITS)
        self._samples: deque[tuple[float, int, int]] = deque()

    @property
    def running(self) -> Collection[str]:
        return self._running.keys()

    def mark(self, index: int, state: UnitState) -> None:
        self._states[index] = ord(UNIT_LETTERS[state])

    def start(self, index: int, unit_id: str) -> None:
        with self._lock:
            self._running[unit_id] = _Running(index)
            self.mark(index, "running")

    def update(self, unit_id: str, progress: Progress) -> None:
        self._running[unit_id].progress = progress

    def latest(self, unit_id: str) -> Progress:
        return self._running[unit_id].progress

    def seconds(self, unit_id: str) -> float:
        return time.monotonic() - self._running[unit_id].began

    def end(self, unit_id: str, state: UnitState, progress: Progress) -> None:
        with self._lock:
            self._durations.append(self.seconds(unit_id))
            self.mark(self._running.pop(unit_id).index, state)
            self._ended = _sum([self._ended, progress])
            # What a failed unit left unwritten is told by its error, and is no fault of a later drain.
            if state == "queued":
                self._abandoned += progress.abandoned_batches

    def progress(self) -> Progress:
        """Rows are this launch's. A running unit's partitions and trouble carry its id."""
        with self._lock:
            units = {unit_id: running.progress for unit_id, running in self._running.items()}
            total = _sum([self._ended, *units.values()])
            total.abandoned_batches = self._abandoned
            total.read_rate, total.write_rate = self._rates(total)
            total.partitions = [
                replace(partition, id=f"{unit_id}/{partition.id}")
                for unit_id, progress in units.items()
                for partition in progress.partitions
            ]
            total.error = next((f"{name}: {each.error}" for name, each in units.items() if each.error), None)
            total.backfill = BackfillSnapshot(
                ledger_id=self._ledger_id,
                states=self._states.decode(),
                concurrency=self._concurrency,
                eta_s=self._eta(),
            )
            return total

    def _rates(self, total: Progress) -> tuple[float | None, float | None]:
        # From the totals, since a small unit ends before it has a rate of its own.
        now = time.monotonic()
        self._samples.append((now, total.rows_read, total.rows_written))
        while len(self._samples) > 2 and now - self._samples[1][0] > _RATE_SECONDS:
            self._samples.popleft()
        then, read, written = self._samples[0]
        if now - then < 0.1:
            return None, None
        seconds = now - then
        return max(0, total.rows_read - read) / seconds, max(0, total.rows_written - written) / seconds

    def _eta(self) -> float | None:
        if not self._durations or not self._running:
            return None
        usual = statistics.median(self._durations)
        queued = self._states.count(UNIT_LETTERS["queued"].encode())
        left = [max(0, usual - self.seconds(unit_id)) for unit_id in self._running]
        return max(*left, (sum(left) + queued * usual) / self._concurrency)


def _sum(parts: list[Progress]) -> Progress:
    return Progress(
        rows_read=sum(part.rows_read for part in parts),
        rows_written=sum(part.rows_written for part in parts),
    )
