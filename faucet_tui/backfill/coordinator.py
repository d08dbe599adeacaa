"""Runs a plan: hands its units to an executor, and alone writes their outcomes to the ledger."""

import logging
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass

from msgspec.structs import replace

from faucet_tui.backfill.admission import Mode, admit
from faucet_tui.backfill.board import Board
from faucet_tui.backfill.executor import Executor, Report, Task
from faucet_tui.config.clock import UnitSpan
from faucet_tui.config.loading import Loaded
from faucet_tui.control.messages import Progress, RunState, UnitState
from faucet_tui.core.durations import format_duration
from faucet_tui.core.text import counted
from faucet_tui.planning.plan import Plan
from faucet_tui.planning.refusals import rendering
from faucet_tui.state.ledger import Ledger

_log = logging.getLogger(__name__)

_TICK_SECONDS = 0.05
_DRAIN_GRACE_SECONDS = 2.0


@dataclass(slots=True)
class Attempt:
    unit: UnitSpan
    covers_future: bool
    """Whether it started before its window had ended, so that rows may still arrive in it."""
    state: UnitState = "running"
    error: str | None = None


class Coordinator:
    def __init__(
        self, loaded: Loaded, plan: Plan, mode: Mode, executor: Executor, now: Callable[[], float] = time.time
    ) -> None:
        self.attempts: dict[str, Attempt] = {}
        """The units that this launch has started, by id, in that order."""
        self.skipped = 0
        self.concluded = False
        """True once `run` has returned, rather than been refused or broken off."""
        self._loaded = loaded
        self._plan = plan
        self._ledger_id = plan.ledger_id
        self._mode = mode
        self._executor = executor
        self._now = now
        self._board = Board(plan)
        self._queue: deque[int] = deque()
        self._filled_sinks: set[bytes] = set()
        self._admitted = False
        self._stop_at: float | None = None

    def run(self) -> Progress:
        # The executor closes first: no unit outlives the claim on the backfill.
        with self._plan.pipeline.state.open() as database, closing(self._executor):
            ledger = Ledger(database)
            admit(ledger, self._plan, self._mode)
            self._fill_queue(ledger)
            self._admitted = True
            self._advance(ledger, [])
            while self._board.running and self._stop_at is None:
                self._advance(ledger, self._executor.reports(_TICK_SECONDS))
            self._drain(ledger)
        self.concluded = True
        return self._verdict()

    def stop(self) -> None:
        """Start nothing more, and drain what runs. Safe from any thread and from a signal handler."""
        if self._stop_at is None:
            self._stop_at = time.monotonic()

    def progress(self) -> Progress:
        if not self._admitted:
            return Progress()
        if self._stop_at is None:
            return replace(self._board.progress(), state="running")
        return replace(self._board.progress(), state="draining", drain_left_s=max(0, self._drain_left()))

    def _fill_queue(self, ledger: Ledger) -> None:
        known = ledger.units(self._ledger_id)
        for index, unit in enumerate(self._plan.units):
            record = known.get(unit.id)
            if record and record.state == "done":
                self._board.mark(index, "done")
                self._note_rows(unit, record.rows)
                self.skipped += 1
            else:
                self._queue.append(index)
        if self._mode == "resume" and not known:
            _log.warning("nothing is known of this range, window and zone, so every unit runs")
        _log.info("%s to run, %s already done", counted(len(self._queue), "unit"), f"{self.skipped:,}")

    def _advance(self, ledger: Ledger, reports: Sequence[Report]) -> None:
        ended = [report for report in reports if not report.progress.live]
        for report in reports:
            if report.progress.live:
                self._board.update(report.unit_id, report.progress)
        if not ended and not self._has_room():
            return
        # One sync to disk covers both the units that end and those that take their place.
        tasks = []
        with ledger.together():
            for report in ended:
                self._end(ledger, report)
            while self._has_room():
                tasks.append(self._start(ledger, self._queue.popleft()))
        for task in tasks:
            self._executor.start(task)

    def _has_room(self) -> bool:
        return (
            bool(self._queue) and self._stop_at is None and len(self._board.running) < self._plan.concurrency
        )

    def _start(self, ledger: Ledger, index: int) -> Task:
        unit = self._plan.units[index]
        ledger.start_unit(self._ledger_id, unit.id, unit.start, unit.end)
        self._board.start(index, unit.id)
        self.attempts[unit.id] = Attempt(unit, covers_future=unit.end.timestamp() > self._now())
        may_create = rendering(self._loaded, "sink", unit) not in self._filled_sinks
        return Task(self._loaded.path, self._loaded.text, unit, may_create)

    def _end(self, ledger: Ledger, report: Report) -> None:
        attempt, progress = self.attempts[report.unit_id], report.progress
        seconds = report.seconds or self._board.seconds(report.unit_id)
        # A process that died could not count its rows.
        progress = max(progress, self._board.latest(report.unit_id), key=lambda each: each.rows_read)
        rows = progress.rows_written
        if report.progress.state == "completed":
            attempt.state = "partial" if attempt.covers_future else "done"
            _log.info(
                "%s %s: %s in %s",
                report.unit_id,
                attempt.state,
                counted(rows, "row"),
                format_duration(seconds),
            )
        elif report.progress.state == "failed":
            attempt.state, attempt.error = "failed", report.progress.error
            _log.error("%s failed: %s", report.unit_id, attempt.error)
        else:
            attempt.state = "queued"
            _log.info("%s was cancelled", report.unit_id)
        if attempt.state == "done":
            self._note_rows(attempt.unit, rows)
        elif attempt.state != "partial" and self._plan.pipeline.replacing:
            rows = 0  # What it had staged was discarded.
        ledger.end_unit(self._ledger_id, report.unit_id, attempt.state, rows, seconds, attempt.error)
        self._board.end(report.unit_id, attempt.state, replace(progress, rows_written=rows))

    def _note_rows(self, unit: UnitSpan, rows: int | None) -> None:
        """A done unit's rows prove that its table once existed, so a missing one is not made anew."""
        if rows:
            self._filled_sinks.add(rendering(self._loaded, "sink", unit))

    def _drain(self, ledger: Ledger) -> None:
        self._executor.cancel()
        while self._board.running and self._drain_left() > -_DRAIN_GRACE_SECONDS:
            self._advance(ledger, self._executor.reports(_TICK_SECONDS))
        self._executor.close()
        self._advance(ledger, [Report(unit_id, Progress(state="stopped")) for unit_id in self._board.running])

    def _drain_left(self) -> float:
        return (self._stop_at or 0) + self._plan.pipeline.checkpoint.drain_timeout - time.monotonic()

    def _verdict(self) -> Progress:
        failed = [attempt for attempt in self.attempts.values() if attempt.state == "failed"]
        state: RunState = "failed" if failed else "completed"
        if self._queue or any(attempt.state == "queued" for attempt in self.attempts.values()):
            state = "stopped"
        progress, error = self._board.progress(), None
        if failed:
            error = (
                f"{counted(len(failed), 'unit')} failed, and --resume tries again. "
                f"{failed[0].unit.id}: {failed[0].error}"
            )
        elif progress.abandoned_batches:
            abandoned = counted(progress.abandoned_batches, "batch")
            error = f"the drain abandoned {abandoned}; --resume runs the unfinished units again"
        return replace(progress, state=state, error=error, read_rate=None, write_rate=None)
