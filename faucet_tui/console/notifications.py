"""Tells the user of stalls, failures and finished backfills, by the bell and the terminal's title."""

import math
from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import dataclass, field

from textual.notifications import SeverityLevel

from faucet_tui.console.escaping import literal
from faucet_tui.console.status_bars import Fact, live_partitions, run_facts
from faucet_tui.control.messages import RunSnapshot, ended_badly, failed_to_start
from faucet_tui.core.text import counted, shorten

TOGETHER_S = 30.0
"""Partitions that stall this soon after one another are one event."""

_SAVE, _RESTORE = "\x1b[22;0t", "\x1b[23;0t"
_MOST_FACTS = 2


# What deserves the bell: a new stall, a failure, a finished backfill. Each is told once.


@dataclass(frozen=True, slots=True)
class Alert:
    run: RunSnapshot
    title: str
    cause: str
    severity: SeverityLevel = "error"


@dataclass(slots=True)
class _Told:
    stalled: set[tuple[str, str]] = field(default_factory=set)
    stalled_at: float = -math.inf
    failed_rows: set[str] = field(default_factory=set)


class Alerts:
    def __init__(self) -> None:
        self._told: dict[str, _Told] = {}
        self._false_start: dict[str, str | None] = {}
        """By kind, the cause that was last told."""

    def news(
        self, live: Sequence[RunSnapshot], ended: Sequence[RunSnapshot], launched: Container[str] = ()
    ) -> list[Alert]:
        self._told = {run.id: self._told.get(run.id) or _Told() for run in live}
        found = [alert for run in live for alert in (*self._stalls(run), *self._failed_rows(run))]
        return found + [alert for run in ended for alert in self._end(run, run.id in launched)]

    def _stalls(self, run: RunSnapshot) -> Iterator[Alert]:
        told = self._told[run.id]
        stalled = [each for each in live_partitions(run) if each.state == "stalled"]
        before, told.stalled = told.stalled, {(each.row, each.id) for each in stalled}
        if fresh := [each for each in stalled if (each.row, each.id) not in before]:
            together = before and run.taken_at - told.stalled_at < TOGETHER_S
            told.stalled_at = run.taken_at
            if not together:
                which = shorten(fresh[0].id, 40) if len(fresh) == 1 else counted(len(fresh), "partition")
                yield Alert(run, f"{which} stalled", fresh[0].error or "A batch has failed.")

    def _failed_rows(self, run: RunSnapshot) -> Iterator[Alert]:
        told, rows = self._told[run.id], run.progress.rows
        fresh = [row for row in rows if row.state == "failed" and row.id not in told.failed_rows]
        # With no row left to go on, the run's own failure is a moment away.
        if fresh and run.kind == "run" and run.progress.state == "running" and len(rows) > 1:
            told.failed_rows |= {row.id for row in fresh}
            which = f"Row {shorten(fresh[0].id, 40)}" if len(fresh) == 1 else counted(len(fresh), "row")
            yield Alert(run, f"{which} failed", fresh[0].error or "The other rows go on.")

    def _end(self, run: RunSnapshot, launched_here: bool) -> Iterator[Alert]:
        progress = run.progress
        if failed_to_start(run):
            repeated = self._false_start.get(run.kind) == progress.error
            self._false_start[run.kind] = progress.error
            # A refusal of the user's own launch is put to them as a question.
            if not (progress.remedies if launched_here else repeated):
                yield Alert(run, f"The {run.kind} did not start", progress.error or "")
            return
        self._false_start.pop(run.kind, None)
        if ended_badly(run):
            yield Alert(run, f"The {run.kind} {progress.state}", progress.error or _left_undone(run))
        elif progress.backfill and progress.state == "completed":
            done = counted(len(progress.backfill.states), "window")
            summary = f"{done}, {counted(progress.rows_written, 'row')} written."
            yield Alert(run, "The backfill finished", summary, "information")


def _left_undone(run: RunSnapshot) -> str:
    if backfill := run.progress.backfill:
        return f"{counted(backfill.counts['failed'], 'window')} failed."
    return f"It abandoned {counted(run.progress.abandoned_batches, 'batch')}."


def title_of(name: str, runs: Sequence[RunSnapshot], otherwise: Fact) -> str:
    """The state comes first, since a narrow tab cuts the end. Rates and ages would only flicker."""
    said = sorted(
        (fact.rank, (run.progress.live and fact.brief) or fact.text)
        for run, fact in zip(runs, run_facts(runs, now=0), strict=True)
    )
    states = list(dict.fromkeys(words for _, words in said))[:_MOST_FACTS] or [otherwise.text]
    return " · ".join(filter(None, [*states, name]))


class TerminalTitle:
    def __init__(self, write: Callable[[str], None]) -> None:
        self._write = write
        self._shown: str | None = None

    def show(self, title: str) -> None:
        if title != self._shown:
            words = "".join(filter(str.isprintable, literal(shorten(title, 200))))
            self._write(f"{_SAVE if self._shown is None else ''}\x1b]2;{words}\x1b\\")
            self._shown = title

    def restore(self) -> None:
        if self._shown is not None:
            # A terminal that keeps no earlier title is left with none, rather than a stale alarm.
            self._write(f"\x1b]2;\x1b\\{_RESTORE}")
            self._shown = None
