"""Draws what all the backfills into one destination have covered, as a timeline and a list of gaps."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from rich.text import Text

from faucet_tui.backfill.plan.coverage import CoverageInterval, coverage
from faucet_tui.backfill.plan.planner import Plan
from faucet_tui.backfill.plan.times import format_moment, midnight
from faucet_tui.console.palette import Palette
from faucet_tui.console.widgets.status_marks import FILLS, WINDOW_MARKS
from faucet_tui.core.text import counted
from faucet_tui.state.ledger import Outcome, UnitSpanRecord

# Where several intervals share a cell, the last of these wins, so one lost minute in a year shows.
_STATE_CODES = {"done": "d", "running": "r", "partial": "p", "missing": "q", "failed": "f"}
_OUTCOMES: dict[str, Outcome] = {"d": "done", "r": "running", "p": "partial", "q": "queued", "f": "failed"}
_SHORTEST_LINE = 10


@dataclass(frozen=True, slots=True)
class Coverage:
    intervals: Sequence[CoverageInterval]
    """Never empty."""
    zone: ZoneInfo
    gaps: Sequence[CoverageInterval]

    @staticmethod
    def of(intervals: Sequence[CoverageInterval], zone: ZoneInfo) -> "Coverage | None":
        gaps = [each for each in intervals if each.state not in ("done", "running")]
        return Coverage(intervals, zone, gaps) if intervals else None

    @staticmethod
    def of_plan(plan: Plan, states: str) -> "Coverage | None":
        """Builds the coverage of a pipeline's only backfill, without reading its windows again."""
        spans: list[UnitSpanRecord] = []
        for (start, end), code in zip(plan.periods, states, strict=False):
            joins = spans and spans[-1].end == start and spans[-1].state == _OUTCOMES[code]
            spans.append(UnitSpanRecord(spans.pop().start if joins else start, end, _OUTCOMES[code]))
        return Coverage.of(coverage(spans), plan.zone)

    @property
    def bounds(self) -> tuple[str, str]:
        first, last = self.intervals[0], self.intervals[-1]
        return format_moment(first.start, self.zone), format_moment(last.end, self.zone)


def draw_line(coverage: Coverage, palette: Palette, width: int) -> Text:
    """Draws the timeline, between its first and last dates if there is room for them."""
    first, last = coverage.intervals[0].start, coverage.intervals[-1].end
    start, end = f"{format_local(first, coverage.zone)} ", f" {format_local(last, coverage.zone)}"
    if width - len(start) - len(end) < 2 * _SHORTEST_LINE:
        start = end = ""
    cells = ["d"] * max(_SHORTEST_LINE, width - len(start) - len(end))
    origin, rank = first.timestamp(), list(_STATE_CODES.values()).index
    scale = len(cells) / (last.timestamp() - origin)
    for interval in coverage.intervals:
        left = min(round((interval.start.timestamp() - origin) * scale), len(cells) - 1)
        for at in range(left, max(left + 1, round((interval.end.timestamp() - origin) * scale))):
            cells[at] = max(cells[at], _STATE_CODES[interval.state], key=rank)
    line = Text.assemble((start, palette.muted))
    for code in cells:
        line.append(FILLS[code], palette.warn if code == "q" else WINDOW_MARKS[code].style(palette))
    return line.append(end, palette.muted)


def draw_gaps(coverage: Coverage, palette: Palette, room: int) -> Text:
    """Names as many gaps as fit in `room` cells, and counts the rest."""
    if not coverage.gaps:
        return Text("no gaps", palette.good)
    text, left = f"{counted(len(coverage.gaps), 'gap')}: ", len(coverage.gaps)
    for gap in coverage.gaps:
        name = f"{_gap_label(gap, coverage.zone)} {gap.state}"
        if left < len(coverage.gaps) and len(text) + len(name) + (12 if left > 1 else 0) > room:
            return Text(f"{text}and {left:,} more", palette.warn)
        text, left = f"{text}{name}, ", left - 1
    return Text(text.removesuffix(", "), palette.warn)


def format_local(moment: datetime, zone: ZoneInfo) -> str:
    """Formats a time in `zone`, without the offset."""
    return format_moment(moment, zone)[:19].replace("T", " ").removesuffix(":00")


def _gap_label(gap: CoverageInterval, zone: ZoneInfo) -> str:
    first, after = midnight(gap.start, zone), midnight(gap.end, zone)
    if first and after and after - first == timedelta(days=1):
        return format_local(gap.start, zone)
    return f"{format_local(gap.start, zone)} → {format_local(gap.end, zone)}"
