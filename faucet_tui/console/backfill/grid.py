"""A cell for each window, and a cursor."""

from itertools import groupby
from typing import ClassVar

from rich.style import Style
from rich.text import Text
from textual import events
from textual.binding import Binding, BindingType
from textual.message import Message

from faucet_tui.console.backfill.layouts import Layout, lay_out
from faucet_tui.console.palette import Palette
from faucet_tui.console.widgets.lines import CURSOR_KEYS, Lines
from faucet_tui.console.widgets.marks import UNIT_MARKS
from faucet_tui.core.text import counted
from faucet_tui.planning.plan import Plan


def draw_cells(layout: Layout, row: int, states: str, cursor: int, palette: Palette) -> Text:
    def look(index: int | None) -> int | str | None:
        return index if index is None or index == cursor or layout.captions else states[index]

    line = Text.assemble((layout.label(row).ljust(layout.margin), palette.muted))
    # Cells that look alike are drawn as one run: a dense strip has thousands on screen.
    for _, alike in groupby(layout.rows[row], key=look):
        index, *others = alike
        if index is None:
            line.append(" " * layout.cell * (1 + len(others)))
            continue
        mark = UNIT_MARKS[states[index]]
        style = mark.style(palette)
        if index != cursor and not layout.captions:
            line.append(mark.symbol.rjust(min(2, layout.cell)).ljust(layout.cell) * (1 + len(others)), style)
            continue
        if layout.cell < 3:
            line.append(" " * (layout.cell - 1)).append(mark.symbol, style + Style(reverse=True))
            continue
        before, after = "[]" if index == cursor else "  "
        caption = layout.captions[index] if layout.captions else ""
        cell = Text.assemble(
            (before, palette.accent), (caption, palette.text), (mark.symbol, style), (after, palette.accent)
        )
        if index == cursor:
            cell.stylize(palette.selected + Style(bold=True))
        line.append_text(cell).append(" " * (layout.cell - len(cell)))
    return line


class WindowGrid(Lines):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("left,h", "step(-1)", "Previous window", show=False),
        Binding("right,l", "step(1)", "Next window", show=False),
        *CURSOR_KEYS,
        Binding("n", "next_failed", "Next failed", tooltip="Go to the next window that failed"),
    ]

    class Moved(Message):
        """The cursor is on another window."""

    def __init__(self) -> None:
        super().__init__()
        self.cursor = 0
        self._plan: Plan | None = None
        self._states = ""
        self._places: Layout | None = None
        # Lines to a row: 2 only when the whole calendar shows, so scrolling need not know of it.
        self._pitch = 1
        # Until a window is picked the cursor goes to the first failure, or else follows the work.
        self._picked = False

    def show(self, plan: Plan, states: str) -> None:
        before, self._plan = self._plan, plan
        if before is plan and states == self._states:
            return
        self._states = states
        if before is None or before.ledger_id != plan.ledger_id:
            self.cursor, self._picked = 0, False
        if not self._picked:
            self.cursor = next((at for letter in "frq" if (at := states.find(letter)) >= 0), 0)
        if before is not plan:
            self._lay_out()
        elif self._places is not None and not self._picked:
            self.reveal(self._places.place(self.cursor)[0])
        self.refresh()

    def on_resize(self) -> None:
        self._lay_out()

    def action_step(self, windows: int) -> None:
        self._pick(self.cursor + windows)

    def action_move(self, rows: int) -> None:
        if self._places is not None:
            row, column = self._places.place(self.cursor)
            self._pick(self._places.nearest(row + rows, column))

    def action_turn(self, pages: int) -> None:
        self.action_move(pages * self.page)

    def action_first(self) -> None:
        self._pick(0)

    def action_last(self) -> None:
        self._pick(len(self._states) - 1)

    def action_next_failed(self) -> None:
        later = self._states.find("f", self.cursor + 1)
        if (found := later if later >= 0 else self._states.find("f")) >= 0:
            self._pick(found)

    def on_click(self, event: events.Click) -> None:
        offset, layout = event.get_content_offset(self), self._places
        if offset is None or layout is None:
            return
        if (row := self.row_at(offset.y)) is not None and row < len(layout.rows) * self._pitch:
            self._pick(layout.nearest(row // self._pitch, (offset.x - layout.margin) // layout.cell))

    def draw_heading(self, palette: Palette) -> Text:
        layout = self._places
        return Text() if layout is None else Text(" " * layout.margin + layout.heading, palette.muted)

    def draw_row(self, row: int, palette: Palette) -> Text:
        row, spacer = divmod(row, self._pitch)
        if self._places is None or spacer or row >= len(self._places.rows):
            return Text()
        return draw_cells(self._places, row, self._states, self.cursor, palette)

    def _pick(self, index: int) -> None:
        if self._places is not None:
            self.cursor, self._picked = max(0, min(index, len(self._states) - 1)), True
            self.reveal(self._places.place(self.cursor)[0])
            self.refresh()
            self.post_message(self.Moved())

    def _lay_out(self) -> None:
        if self._plan is not None:
            self._places = lay_out(self._plan, self.row_width or self.app.size.width)
            self.heading_height = 1 if self._places.heading else 0
            weeks = len(self._places.rows) if self._places.captions else 0
            self._pitch = 2 if 0 < 2 * weeks <= self.page else 1
            self.set_row_count(len(self._places.rows))
            self.reveal(self._places.place(self.cursor)[0])
            self.label(counted(len(self._states), "window"))
