"""One process over time: its rates, and what is left when it stops answering. Nothing here does I/O."""

from collections import deque

from msgspec.structs import replace

from faucet_tui.control.messages import RunSnapshot
from faucet_tui.control.remote.translating import Reading

_SPAN_S = 5.0
"""Sinks write in bursts, so a rate over one second would jump about."""

_Counts = dict[str | tuple[str, str], int]


class Follower:
    def __init__(self) -> None:
        self.reading: Reading | None = None
        """The latest that there has been."""
        self.cause: str | None = None
        """Why there is no newer one."""
        self._marks: deque[tuple[float, _Counts]] = deque()

    def saw(self, reading: Reading, at: float) -> None:
        """`at` is on a clock that never steps. Fills in the reading's rates."""
        counts, progress = _counts(reading.run), reading.run.progress
        if self._marks and self._restarted(reading.run, counts):
            self._marks.clear()
        while len(self._marks) > 1 and self._marks[1][0] <= at - _SPAN_S:
            self._marks.popleft()
        if self._marks and progress.live:
            since, before = self._marks[0]
            rates = {
                key: (count - before[key]) / (at - since)
                for key, count in counts.items()
                if key in before and count >= before[key]
            }
            progress.read_rate, progress.write_rate = rates.get("read"), rates.get("written")
            for partition in progress.partitions:
                partition.rate = rates.get((partition.row, partition.id))
        self._marks.append((at, counts))
        self.reading, self.cause = reading, None

    def lost(self, cause: str) -> None:
        self.cause = cause
        # What answers next may be another process, whose counters have already passed these.
        self._marks.clear()
        if self.reading:
            self.reading = replace(self.reading, run=replace(self.reading.run, responding=False))

    def _restarted(self, run: RunSnapshot, counts: _Counts) -> bool:
        last = self._marks[-1][1]
        another = self.reading is not None and self.reading.run.id != run.id
        return another or counts["read"] < last["read"] or counts["written"] < last["written"]


def _counts(run: RunSnapshot) -> _Counts:
    progress = run.progress
    counts: _Counts = {"read": progress.rows_read, "written": progress.rows_written}
    for partition in progress.partitions:
        if partition.rows_written is not None:
            counts[partition.row, partition.id] = partition.rows_written
    return counts
