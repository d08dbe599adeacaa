"""What sets a run's pace, and where its lag is heading. Nothing here draws."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from faucet_tui.console.monitor.figures import History, Lag
from faucet_tui.console.widgets.marks import MARKS, Mark
from faucet_tui.control.messages import RowProgress, RunSnapshot, Stage
from faucet_tui.core.durations import format_duration
from faucet_tui.core.sizes import format_size
from faucet_tui.core.text import compact, counted, printable, shorten

BUSY = 0.7
"""A stage that works for this share of its time is what the others wait for."""


class Load(NamedTuple):
    busy: float
    stage: Stage
    row: str


def busiest(rows: Sequence[RowProgress]) -> Load | None:
    """None if no live row says how busy it is."""
    loads = (Load(each.busy, stage, row.id) for row in rows if row.live for stage, each in row.effort.items())
    return max(loads, default=None)


def catch_up_s(lag: Lag, slope: float | None) -> float | None:
    return lag.amount / -slope if lag.amount and slope and slope < 0 else None


def outlook(lag: Lag, slope: float | None) -> str:
    if not lag.amount or slope is None:
        return ""
    if not slope:
        return "lag steady"
    speed = compact(max(1, abs(slope))) if lag.records else format_size(max(1, round(abs(slope))))
    if (left := catch_up_s(lag, slope)) is None:
        return f"lag grows {speed}/s"
    # Seconds of a long estimate are noise.
    rounded = max(1, round(left)) if left < 120 else round(left / 60) * 60
    return f"caught up in {'at least' if lag.at_least else 'about'} {format_duration(rounded)}"


def verdict(run: RunSnapshot, history: History) -> Mark:
    """Trouble first: a stage that is waiting out an error is not busy, and not keeping up either."""
    progress, growing = run.progress, (history.lag_slope or 0) > 0
    states = Counter(each.state for each in progress.partitions)
    for state in ("stalled", "retrying"):
        if count := states[state]:
            return MARKS[state]._replace(word=f"Held up by {counted(count, f'{state} partition')}")
    if progress.error and len(progress.rows) < 2:
        return Mark("!", "Held up", "warn")
    load, paused = busiest(progress.rows), states["paused"]
    # A source with nothing to give is waited on, which is not work.
    if load and load.busy >= BUSY and not (load.stage == "read" and history.lag.amount == 0):
        row = f" of {shorten(printable(load.row), 20)}" if len(progress.rows) > 1 else ""
        words = f"{_subject(load.stage, run)} the bottleneck{row}, {round(load.busy * 20) * 5}% busy"
        return MARKS["slow"]._replace(word=words) if growing else Mark("●", words, "info")
    if paused:
        return MARKS["paused"]._replace(word=f"{counted(paused, 'partition')} paused")
    if growing:
        cause = "though no stage is busy" if load else "for a cause that is unknown"
        return MARKS["slow"]._replace(word=f"Falling behind, {cause}")
    if load is None:
        return MARKS["unknown"]._replace(word="Bottleneck unknown")
    if states["idle"] and states.keys() <= {"idle", "done"}:
        return MARKS["idle"]._replace(word="Idle: nothing new to read")
    return MARKS["running"]._replace(word="Keeping up")


def _subject(stage: Stage, run: RunSnapshot) -> str:
    if stage != "transform":
        return "The source is" if stage == "read" else "The sink is"
    if not run.config:
        return "Transforming or encoding is"
    has_steps = any("transforms" in key and value != "[]" for key, value in run.config.items())
    return "The transforms are" if has_steps else "Encoding is"
