"""Lists the stretches of the map that are not done, since one failure in a long strip is easy to miss."""

import re

from rich.text import Text
from textual import events
from textual.message import Message

from faucet_tui.console.backfill.coverage import GAPS, Grid
from faucet_tui.console.palette import Palette
from faucet_tui.console.widgets.line_view import LineView
from faucet_tui.console.widgets.status_marks import COVERAGE_MARKS

_STRETCH = re.compile("|".join(f"{code}+" for code in GAPS))


class GapList(LineView, can_focus=False):
    class Picked(Message):
        def __init__(self, indexes: range) -> None:
            super().__init__()
            self.indexes = indexes

    def __init__(self) -> None:
        super().__init__()
        self._grid: Grid | None = None
        self._states = ""
        self._stretches: list[range] = []

    def show(self, grid: Grid, states: str) -> None:
        if grid is not self._grid or states != self._states:
            self._grid, self._states = grid, states
            self._stretches = [range(*found.span()) for found in _STRETCH.finditer(states)]
            self.label(
                f"Gaps · {len(self._stretches):,}", "click one to select it" if self._stretches else ""
            )
            self.set_row_count(len(self._stretches))

    def on_click(self, event: events.Click) -> None:
        offset = event.get_content_offset(self)
        if offset is not None and (row := self.row_at(offset.y)) is not None and row < len(self._stretches):
            self.post_message(self.Picked(self._stretches[row]))

    def draw_row(self, row: int, palette: Palette) -> Text:
        if self._grid is None or row >= len(self._stretches):
            waiting = "q" in self._states or "r" in self._states
            nothing = "What is not done is running or queued." if waiting else "Every window is done."
            return Text("" if row else nothing, palette.muted)
        grid, stretch = self._grid, self._stretches[row]
        mark = COVERAGE_MARKS[self._states[stretch[0]]]
        # The first window and the last, both included.
        names = dict.fromkeys(grid.name(at) for at in (stretch[0], stretch[-1]))
        count = f"{mark.symbol} {len(stretch):,} {mark.word}"
        dates = " … ".join(names)
        if len(dates) + max(15, len(count)) >= self.row_width and len(names) > 1:
            dates = f"from {next(iter(names))}"
        return Text.assemble((f"{count:<15} ", mark.style(palette)), (dates, palette.text))
