"""What all the backfills into one destination have covered, as a line and in words."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from rich.text import Text

from faucet_tui.backfill.plan.coverage import CoverageInterval, coverage
from faucet_tui.backfill.plan.planner import Plan
from faucet_tui.backfill.plan.times import format_moment, midnight
from faucet_tui.console.palette import Palette
from faucet_tui.console.widgets.status_marks import FILLS, UNIT_MARKS
from faucet_tui.core.text import counted
from faucet_tui.state.ledger import Outcome, UnitSpanRecord

# Where several stretches share a cell the last of these shows, so one lost minute in a year does.
_LETTERS = {"done": "d", "running": "r", "partial": "p", "missing": "q", "failed": "f"}
_OUTCOMES: dict[str, Outcome] = {"d": "done", "r": "running", "p": "partial", "q": "queued", "f": "failed"}
_SHORTEST_LINE = 10


@dataclass(frozen=True, slots=True)
class Coverage:
    stretches: Sequence[CoverageInterval]
    """At least one."""
    zone: ZoneInfo
    gaps: Sequence[CoverageInterval]

    @staticmethod
    def of(stretches: Sequence[CoverageInterval], zone: ZoneInfo) -> "Coverage | None":
        gaps = [each for each in stretches if each.state not in ("done", "running")]
        return Coverage(stretches, zone, gaps) if stretches else None

    @staticmethod
    def of_one(plan: Plan, states: str) -> "Coverage | None":
        """Of a pipeline's only backfill, without reading its units a second time."""
        spans: list[UnitSpanRecord] = []
        for (start, end), letter in zip(plan.periods, states, strict=False):
            joins = spans and spans[-1].end == start and spans[-1].state == _OUTCOMES[letter]
            spans.append(UnitSpanRecord(spans.pop().start if joins else start, end, _OUTCOMES[letter]))
        return Coverage.of(coverage(spans), plan.zone)

    @property
    def bounds(self) -> tuple[str, str]:
        first, last = self.stretches[0], self.stretches[-1]
        return format_moment(first.start, self.zone), format_moment(last.end, self.zone)


def draw_line(coverage: Coverage, palette: Palette, width: int) -> Text:
    """Between its first and last dates, if they leave it room."""
    first, last = coverage.stretches[0].start, coverage.stretches[-1].end
    start, end = f"{brief(first, coverage.zone)} ", f" {brief(last, coverage.zone)}"
    if width - len(start) - len(end) < 2 * _SHORTEST_LINE:
        start = end = ""
    cells = ["d"] * max(_SHORTEST_LINE, width - len(start) - len(end))
    origin, rank = first.timestamp(), list(_LETTERS.values()).index
    scale = len(cells) / (last.timestamp() - origin)
    for stretch in coverage.stretches:
        left = min(round((stretch.start.timestamp() - origin) * scale), len(cells) - 1)
        for at in range(left, max(left + 1, round((stretch.end.timestamp() - origin) * scale))):
            cells[at] = max(cells[at], _LETTERS[stretch.state], key=rank)
    line = Text.assemble((start, palette.muted))
    for letter in cells:
        line.append(FILLS[letter], palette.warn if letter == "q" else UNIT_MARKS[letter].style(palette))
    return line.append(end, palette.muted)


def draw_gaps(coverage: Coverage, palette: Palette, room: int) -> Text:
    """As many by name as `room` cells hold."""
    if not coverage.gaps:
        return Text("no gaps", palette.good)
    words, left = f"{counted(len(coverage.gaps), 'gap')}: ", len(coverage.gaps)
    for gap in coverage.gaps:
        name = f"{_named(gap, coverage.zone)} {gap.state}"
        if left < len(coverage.gaps) and len(words) + len(name) + (12 if left > 1 else 0) > room:
            return Text(f"{words}and {left:,} more", palette.warn)
        words, left = f"{words}{name}, ", left - 1
    return Text(words.removesuffix(", "), palette.warn)


def brief(moment: datetime, zone: ZoneInfo) -> str:
    """On the zone's clocks, without its offset."""
    return format_moment(moment, zone)[:19].replace("T", " ").removesuffix(":00")


def _named(gap: CoverageInterval, zone: ZoneInfo) -> str:
    first, after = midnight(gap.start, zone), midnight(gap.end, zone)
    if first and after and after - first == timedelta(days=1):
        return brief(gap.start, zone)
    return f"{brief(gap.start, zone)} → {brief(gap.end, zone)}"
