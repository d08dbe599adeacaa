"""Lists the windows that are running, with their progress."""

import bisect
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from rich.text import Text
from textual import events
from textual.message import Message

from faucet_tui.config.clock import UnitSpan
from faucet_tui.console.backfill.coverage import CoverageMap
from faucet_tui.console.palette import Palette
from faucet_tui.console.widgets.drawing import filled_cells
from faucet_tui.console.widgets.line_view import LineView
from faucet_tui.console.widgets.status_marks import MARKS
from faucet_tui.control.messages import PartitionSnapshot, RunSnapshot
from faucet_tui.core.durations import format_timer
from faucet_tui.core.text import compact

_PROBLEMS = ("stalled", "retrying")


@dataclass(frozen=True, slots=True)
class Running:
    index: int
    """The map's window in which it starts."""
    unit: UnitSpan
    seconds: float
    rows: int
    reading: bool
    """False while it waits for its first rows, as for a slow query."""
    expected_rows: float | None
    """The usual rows of a done window, scaled to its length."""
    partitions: Sequence[PartitionSnapshot]

    @property
    def share(self) -> float | None:
        """Estimates how much is written. None once it has outgrown the estimate."""
        expected = self.expected_rows
        return min(0.99, self.rows / expected) if expected and self.rows <= expected * 1.1 else None

    @property
    def problem(self) -> str | None:
        return next(
            (state for state in _PROBLEMS if any(each.state == state for each in self.partitions)), None
        )

    @property
    def brief(self) -> str:
        if not self.reading:
            return "…"
        return compact(self.rows) if self.share is None else f"~{self.share:.0%}"

    def bar(self, width: int) -> str:
        filled = filled_cells(self.share or 0, width)
        return "" if self.share is None else "━" * filled + "┄" * (width - filled)


def running_windows(coverage: CoverageMap, workers: Iterable[RunSnapshot]) -> Iterator[Running]:
    edges = coverage.grid.edges
    for worker in workers:
        backfill = worker.progress.backfill
        if backfill is None or (own := coverage.own.get(backfill.ledger_id)) is None:
            continue
        partitions = defaultdict(list)
        for partition in worker.progress.partitions:
            partitions[partition.id.partition("/")[0]].append(partition)
        for each in backfill.running:
            at = min(bisect.bisect_left(own.units, each.unit, key=lambda unit: unit.id), len(own.units) - 1)
            if not (over := coverage.grid.over(own.starts[at], own.ends[at])):
                continue
            scale = (own.ends[at] - own.starts[at]) / (edges[over[0] + 1] - edges[over[0]])
            expected = coverage.usual_rows * scale if coverage.usual_rows and coverage.grid.window else None
            figures = each.seconds, each.rows_written, each.rows_read > 0
            yield Running(over[0], own.units[at], *figures, expected, partitions[each.unit])


class RunningList(LineView, can_focus=False):
    class Picked(Message):
        def __init__(self, index: int) -> None:
            super().__init__()
            self.index = index

    def __init__(self) -> None:
        super().__init__()
        self._windows: Sequence[Running] = ()
        self._idle_text = ""

    def show(self, windows: Sequence[Running], idle_text: str) -> None:
        if (windows, idle_text) != (self._windows, self._idle_text):
            self._windows, self._idle_text = windows, idle_text
            self.label(f"Running · {len(windows):,}")
            self.set_row_count(len(windows))

    def on_click(self, event: events.Click) -> None:
        offset = event.get_content_offset(self)
        if offset is not None and (row := self.row_at(offset.y)) is not None and row < len(self._windows):
            self.post_message(self.Picked(self._windows[row].index))

    def draw_row(self, row: int, palette: Palette) -> Text:
        if row >= len(self._windows):
            return Text("" if row else self._idle_text, palette.muted)
        running, unit = self._windows[row], self._windows[row].unit
        whole_days = unit.start.time() == unit.end.time()
        name = (
            "bookmarks" if unit.bookmarks else unit.start.strftime("%b %d" if whole_days else "%b %d %H:%M")
        )
        timer = format_timer(running.seconds)
        room = max(0, self.row_width - len(name) - len(timer) - 2)
        if running.problem:
            middle = MARKS[running.problem].draw(palette)
        elif not running.reading:
            words = "waiting for its first rows"
            middle = Text(words if len(words) <= room else "waiting for rows", palette.muted)
        elif running.share is None:
            middle = Text(f"{running.rows:,} rows", palette.text)
        else:
            figures = f" {running.brief:>4} {compact(running.rows):>5}"
            middle = Text.assemble(
                (running.bar(max(0, room - len(figures))), palette.info), (figures, palette.text)
            )
        middle.truncate(room, overflow="ellipsis", pad=True)
        return Text.assemble((f"{name} ", palette.text), middle, (f" {timer}", palette.muted))
