"""What a backfill's running and ended units add up to. No I/O."""

import statistics
import threading
import time
from collections import deque
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from faucet_tui.config.pipeline import Pipeline
from faucet_tui.control.messages import (
    BackfillSnapshot,
    Progress,
    RowProgress,
    RunState,
    Stage,
    StageEffort,
    UnitState,
)

_RATE_SECONDS = 5.0
_TIMED_UNITS = 50


@dataclass(slots=True)
class _Running:
    began: float = field(default_factory=time.monotonic)
    progress: Progress = field(default_factory=Progress)


class Board:
    """One thread writes to it; any may ask for its progress."""

    def __init__(self, pipeline: Pipeline) -> None:
        self._lock = threading.Lock()
        self._running: dict[str, _Running] = {}
        self._ended = RowProgress(
            id=pipeline.row,
            source=pipeline.source.type_name,
            sink=pipeline.sink.type_name,
            state="running",
            dlq=pipeline.dlq.sink.type_name if pipeline.dlq else None,
        )
        self._abandoned = 0
        self._durations: deque[float] = deque(maxlen=_TIMED_UNITS)
        self._samples: deque[tuple[float, int, int]] = deque()

    @property
    def running(self) -> Collection[str]:
        return self._running.keys()

    def start(self, unit_id: str) -> None:
        with self._lock:
            self._running[unit_id] = _Running()

    def update(self, unit_id: str, progress: Progress) -> None:
        self._running[unit_id].progress = progress

    def latest(self, unit_id: str) -> Progress:
        return self._running[unit_id].progress

    def seconds(self, unit_id: str) -> float:
        return time.monotonic() - self._running[unit_id].began

    def end(self, unit_id: str, state: UnitState, progress: Progress) -> None:
        with self._lock:
            self._durations.append(self.seconds(unit_id))
            del self._running[unit_id]
            self._ended = _added(self._ended, [progress], live=False)
            # What a failed unit left unwritten is told by its error, and is no fault of a later drain.
            if state == "queued":
                self._abandoned += progress.abandoned_batches

    def progress(self, state: RunState, backfill: BackfillSnapshot) -> Progress:
        """Rows are this launch's, over all attempts. A running unit's partitions and trouble carry its id."""
        with self._lock:
            units = {unit_id: running.progress for unit_id, running in self._running.items()}
            row = replace(_added(self._ended, list(units.values()), live=True), state=state)
            read_rate, write_rate = self._rates(row)
            waits = [each.unacknowledged_s for each in units.values() if each.unacknowledged_s is not None]
            return Progress(
                state=state,
                error=next((f"{name}: {each.error}" for name, each in units.items() if each.error), None),
                rows_read=row.rows_read,
                rows_written=row.rows_written,
                dead_letters=row.dead_letters,
                read_rate=read_rate,
                write_rate=write_rate,
                partitions=[
                    replace(partition, id=f"{unit_id}/{partition.id}")
                    for unit_id, progress in units.items()
                    for partition in progress.partitions
                ],
                rows=[row],
                unacknowledged_s=max(waits, default=None),
                abandoned_batches=self._abandoned,
                backfill=replace(backfill, eta_s=self._eta(backfill)),
            )

    def _rates(self, total: RowProgress) -> tuple[float | None, float | None]:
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

    def _eta(self, backfill: BackfillSnapshot) -> float | None:
        if not self._durations or not self._running or backfill.paused or backfill.halted:
            return None
        usual = statistics.median(self._durations)
        left = [max(0, usual - self.seconds(unit_id)) for unit_id in self._running]
        return max(*left, (sum(left) + backfill.counts["queued"] * usual) / backfill.concurrency)


def _added(total: RowProgress, units: Sequence[Progress], *, live: bool) -> RowProgress:
    """Only live units have calls in flight, or are busy."""
    effort = dict(total.effort)
    for unit in units:
        for row in unit.rows:
            _add_effort(effort, row.effort, share=1 / len(units) if live else 0)
    return replace(
        total,
        rows_read=total.rows_read + sum(unit.rows_read for unit in units),
        rows_written=total.rows_written + sum(unit.rows_written for unit in units),
        dead_letters=total.dead_letters + sum(unit.dead_letters for unit in units),
        effort=effort,
    )


def _add_effort(totals: dict[Stage, StageEffort], more: dict[Stage, StageEffort], share: float) -> None:
    for stage, effort in more.items():
        total = totals.get(stage) or StageEffort(durations=[0] * len(effort.durations))
        totals[stage] = StageEffort(
            durations=[ours + theirs for ours, theirs in zip(total.durations, effort.durations, strict=True)],
            seconds=total.seconds + effort.seconds,
            in_flight=total.in_flight + (effort.in_flight if share else 0),
            passing_errors=total.passing_errors + effort.passing_errors,
            permanent_errors=total.permanent_errors + effort.permanent_errors,
            busy=total.busy + effort.busy * share,
        )
