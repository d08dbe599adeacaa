"""Turns a config's runs into the entries of the Runs tab, and finds the outliers among them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import groupby
from statistics import median
from typing import NamedTuple

from faucet_tui.console.widgets.status_marks import MARKS, Mark
from faucet_tui.control.messages import RunSnapshot, ended_badly, failed_to_start
from faucet_tui.core.durations import format_duration
from faucet_tui.core.text import compact, counted

_FEWEST_TO_COMPARE = 5
_OUTLIER_RATIO = 2
_OUTLIER_DEVIATIONS = 5
"""In median absolute deviations: about 3.4 standard deviations of normally distributed values."""


class Measure(NamedTuple):
    name: str
    of: Callable[[RunSnapshot], float]
    format: Callable[[float], str]
    noise: float
    """A difference that is too small to matter, whatever its ratio."""


DURATION = Measure("Duration", lambda run: max(0, run.taken_at - run.started_at), format_duration, 2)
ROWS = Measure("Rows", lambda run: run.progress.rows_written, compact, 5)


class Norm(NamedTuple):
    """Describes the usual value of a measure."""

    median: float
    deviation: float


@dataclass(frozen=True, slots=True)
class Entry:
    run: RunSnapshot
    times: int
    """How many consecutive launches failed to start for this reason."""
    outliers: dict[str, str]
    """`▲` or `▼`, by the name of each measure in which the run is unusual."""

    @property
    def id(self) -> str:
        return self.run.id

    @property
    def mark(self) -> Mark:
        run = self.run
        if failed_to_start(run):
            return Mark("!", "did not start", "warn")
        if not run.responding:
            return MARKS["unresponsive"]._replace(word="unresponsive")
        if run.progress.live and any(each.fails_in_s is not None for each in run.progress.partitions):
            return MARKS["stalled"]
        mark = MARKS[run.progress.state]
        return mark._replace(symbol="✗", tone="bad") if ended_badly(run) else mark

    @property
    def cause(self) -> str | None:
        progress = self.run.progress
        if progress.abandoned_batches and not progress.error:
            return f"{counted(progress.abandoned_batches, 'batch')} abandoned"
        failures = (each.error for each in progress.partitions if each.error)
        return progress.error or next(failures, progress.backfill.last_failure if progress.backfill else None)

    @property
    def remarks(self) -> list[str]:
        run = self.run
        remarks = [
            run.kind == "backfill" and "backfill",
            self.times > 1 and f"{self.times} times",
            run.progress.live and f"pid {run.pid}",
            run.repairs and counted(len(run.repairs), "repair"),
            run.progress.trial,
        ]
        return [remark for remark in remarks if isinstance(remark, str)]


def is_comparable(run: RunSnapshot) -> bool:
    """Tells whether a run did the pipeline's usual work: a backfill, a trial or a stopped stream did not."""
    return run.kind == "run" and run.progress.state == "completed" and not run.progress.trial


def norm_of(runs: Sequence[RunSnapshot], measure: Measure) -> Norm | None:
    values = [measure.of(run) for run in runs if is_comparable(run)]
    if len(values) < _FEWEST_TO_COMPARE:
        return None
    middle = median(values)
    return Norm(middle, median(abs(value - middle) for value in values))


def entries_of(runs: Sequence[RunSnapshot]) -> list[Entry]:
    """Makes an entry of each run, and one of consecutive launches that did not start for one reason."""
    norms = [(measure, norm) for measure in (DURATION, ROWS) if (norm := norm_of(runs, measure))]
    grouped = groupby(runs, lambda run: (run.kind, run.progress.error) if failed_to_start(run) else run.id)
    entries = []
    for _, (run, *repeats) in grouped:
        found = {measure.name: _outlier(run, measure, norm) for measure, norm in norms if is_comparable(run)}
        entries.append(Entry(run, 1 + len(repeats), {name: mark for name, mark in found.items() if mark}))
    return entries


def _outlier(run: RunSnapshot, measure: Measure, norm: Norm) -> str:
    value = measure.of(run)
    if abs(value - norm.median) <= max(measure.noise, _OUTLIER_DEVIATIONS * norm.deviation):
        return ""
    if value >= norm.median * _OUTLIER_RATIO:
        return "▲"
    return "▼" if value <= norm.median / _OUTLIER_RATIO else ""
