"""Tells the user of stalls, failures and finished backfills, by the bell and the terminal's title."""

import math
from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import dataclass, field

from textual.notifications import SeverityLevel

from faucet_tui.console.escaping import sanitize
from faucet_tui.console.status_bars import StatusItem, live_partitions, run_statuses
from faucet_tui.control.messages import RunSnapshot, ended_badly, failed_to_start
from faucet_tui.core.text import counted, shorten

STALL_GROUPING_S = 30.0
"""Partitions that stall within this time of one another raise one alert."""

_SAVE, _RESTORE = "\x1b[22;0t", "\x1b[23;0t"
_MAX_TITLE_STATES = 2


@dataclass(frozen=True, slots=True)
class Alert:
    run: RunSnapshot
    title: str
    cause: str
    severity: SeverityLevel = "error"


@dataclass(slots=True)
class _Alerted:
    stalled: set[tuple[str, str]] = field(default_factory=set)
    stalled_at: float = -math.inf
    failed_rows: set[str] = field(default_factory=set)


class Alerts:
    """Finds new stalls, failures and finished backfills in snapshots, and reports each once."""

    def __init__(self) -> None:
        self._alerted: dict[str, _Alerted] = {}
        self._start_errors: dict[str, str | None] = {}
        """The last reported reason for failing to start, by kind of run."""

    def new_alerts(
        self, live: Sequence[RunSnapshot], ended: Sequence[RunSnapshot], launched: Container[str] = ()
    ) -> list[Alert]:
        self._alerted = {run.id: self._alerted.get(run.id) or _Alerted() for run in live}
        found = [alert for run in live for alert in (*self._stalls(run), *self._failed_rows(run))]
        return found + [alert for run in ended for alert in self._end(run, run.id in launched)]

    def _stalls(self, run: RunSnapshot) -> Iterator[Alert]:
        alerted = self._alerted[run.id]
        stalled = [each for each in live_partitions(run) if each.state == "stalled"]
        before, alerted.stalled = alerted.stalled, {(each.row, each.id) for each in stalled}
        if new := [each for each in stalled if (each.row, each.id) not in before]:
            grouped = before and run.taken_at - alerted.stalled_at < STALL_GROUPING_S
            alerted.stalled_at = run.taken_at
            if not grouped:
                subject = shorten(new[0].id, 40) if len(new) == 1 else counted(len(new), "partition")
                yield Alert(run, f"{subject} stalled", new[0].error or "A batch has failed.")

    def _failed_rows(self, run: RunSnapshot) -> Iterator[Alert]:
        alerted, rows = self._alerted[run.id], run.progress.rows
        new = [row for row in rows if row.state == "failed" and row.id not in alerted.failed_rows]
        # With a single matrix row, the run itself is about to fail and raise its own alert.
        if new and run.kind == "run" and run.progress.state == "running" and len(rows) > 1:
            alerted.failed_rows |= {row.id for row in new}
            subject = (
                f"Matrix row {shorten(new[0].id, 40)}" if len(new) == 1 else counted(len(new), "matrix row")
            )
            yield Alert(run, f"{subject} failed", new[0].error or "The other matrix rows continue.")

    def _end(self, run: RunSnapshot, launched_here: bool) -> Iterator[Alert]:
        progress = run.progress
        if failed_to_start(run):
            repeated = self._start_errors.get(run.kind) == progress.error
            self._start_errors[run.kind] = progress.error
            # If the user's own launch is refused, a dialog offers the remedies instead.
            if not (progress.remedies if launched_here else repeated):
                yield Alert(run, f"The {run.kind} did not start", progress.error or "")
            return
        self._start_errors.pop(run.kind, None)
        if ended_badly(run):
            yield Alert(run, f"The {run.kind} {progress.state}", progress.error or _unfinished_work(run))
        elif progress.backfill and progress.state == "completed":
            done = counted(len(progress.backfill.states), "window")
            summary = f"{done}, {counted(progress.rows_written, 'row')} written."
            yield Alert(run, "The backfill finished", summary, "information")


def _unfinished_work(run: RunSnapshot) -> str:
    if backfill := run.progress.backfill:
        return f"{counted(backfill.counts['failed'], 'window')} failed."
    return f"It abandoned {counted(run.progress.abandoned_batches, 'batch')}."


def terminal_title(name: str, runs: Sequence[RunSnapshot], fallback: StatusItem) -> str:
    """Builds the terminal's title, with the state first because a narrow tab cuts off the end.

    Rates and ages are left out: they would only flicker.
    """
    ranked = sorted(
        (item.rank, (run.progress.live and item.brief) or item.text)
        for run, item in zip(runs, run_statuses(runs, now=0), strict=True)
    )
    states = list(dict.fromkeys(text for _, text in ranked))[:_MAX_TITLE_STATES] or [fallback.text]
    return " · ".join(filter(None, [*states, name]))


class TerminalTitle:
    def __init__(self, write: Callable[[str], None]) -> None:
        self._write = write
        self._shown: str | None = None

    def show(self, title: str) -> None:
        if title != self._shown:
            text = "".join(filter(str.isprintable, sanitize(shorten(title, 200))))
            self._write(f"{_SAVE if self._shown is None else ''}\x1b]2;{text}\x1b\\")
            self._shown = title

    def restore(self) -> None:
        if self._shown is not None:
            # A terminal that keeps no earlier title is left with none, rather than a stale alarm.
            self._write(f"\x1b]2;\x1b\\{_RESTORE}")
            self._shown = None
