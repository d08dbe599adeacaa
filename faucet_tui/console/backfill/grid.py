"""A cell for each window, and a cursor."""

from collections.abc import Callable
from itertools import groupby
from typing import ClassVar

from rich.style import Style
from rich.text import Text
from textual import events
from textual.binding import Binding, BindingType
from textual.message import Message

from faucet_tui.console.backfill.actions import link
from faucet_tui.console.backfill.layouts import Layout, lay_out
from faucet_tui.console.backfill.shading import HEIGHTS, Measure
from faucet_tui.console.backfill.standing import NO_STANDING, Standing
from faucet_tui.console.palette import Palette
from faucet_tui.console.widgets.lines import CURSOR_KEYS, Lines
from faucet_tui.console.widgets.marks import ODD, UNIT_MARKS, Mark
from faucet_tui.core.text import counted
from faucet_tui.planning.plan import Plan

_MARKS = UNIT_MARKS | {ODD.symbol: ODD} | {height: Mark(height, "done", "good") for height in HEIGHTS}
_NEXT_MEASURE: dict[Measure | None, Measure | None] = {None: "rows", "rows": "duration", "duration": None}


def draw_cells(
    layout: Layout, row: int, mark_of: Callable[[int], Mark], cursor: int, palette: Palette
) -> Text:
    def look(index: int | None) -> int | Mark | None:
        return index if index is None or index == cursor or layout.captions else mark_of(index)

    line = Text.assemble((layout.label(row).ljust(layout.margin), palette.muted))
    # Cells that look alike are drawn as one run: a dense strip has thousands on screen.
    for _, alike in groupby(layout.rows[row], key=look):
        index, *others = alike
        if index is None:
            line.append(" " * layout.cell * (1 + len(others)))
            continue
        mark = mark_of(index)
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
    ]

    class Moved(Message):
        """The cursor is on another window."""

    def __init__(self) -> None:
        super().__init__()
        self.cursor = 0
        self._plan: Plan | None = None
        self._standing = NO_STANDING
        self._measure: Measure | None = None
        self._places: Layout | None = None
        self._captioned: tuple[Text, Text | None] | None = None
        # Lines to a row: 2 only when the whole calendar shows, so scrolling need not know of it.
        self._pitch = 1
        # Until a window is picked the cursor goes to the first failure, or else follows the work.
        self._picked = False

    def show(self, plan: Plan, standing: Standing) -> None:
        before, self._plan = self._plan, plan
        was, self._standing, states = self._standing, standing, standing.states
        if before is plan and states == was.states and standing.shadings is was.shadings:
            return
        if was.ledger_id != standing.ledger_id:
            self.cursor, self._picked = 0, False
        if not self._picked:
            self.cursor = next((at for letter in "frq" if (at := states.find(letter)) >= 0), 0)
        if before is not plan:
            self._lay_out()
        elif self._places is not None and not self._picked:
            self.reveal(self._places.place(self.cursor)[0])
        self._caption()
        self.refresh()

    def next_shading(self) -> None:
        self._measure = _NEXT_MEASURE[self._measure]
        self._caption()
        self.refresh()

    def next_failed(self) -> bool:
        """Whether there is one. Likewise `next_odd`."""
        later = self._states.find("f", self.cursor + 1)
        if (found := later if later >= 0 else self._states.find("f")) >= 0:
            self.pick(found)
        return found >= 0

    def next_odd(self) -> bool:
        if odd := self._standing.odd:
            self.pick(min((index for index in odd if index > self.cursor), default=min(odd)))
        return bool(odd)

    def on_mount(self) -> None:
        self.app.theme_changed_signal.subscribe(self, lambda _: self._caption())

    def on_resize(self) -> None:
        self._lay_out()

    def action_step(self, windows: int) -> None:
        self.pick(self.cursor + windows)

    def action_move(self, rows: int) -> None:
        if self._places is not None:
            row, column = self._places.place(self.cursor)
            self.pick(self._places.nearest(row + rows, column))

    def action_turn(self, pages: int) -> None:
        self.action_move(pages * self.page)

    def action_first(self) -> None:
        self.pick(0)

    def action_last(self) -> None:
        self.pick(len(self._states) - 1)

    def on_click(self, event: events.Click) -> None:
        offset, layout = event.get_content_offset(self), self._places
        if offset is None or layout is None:
            return
        if (row := self.row_at(offset.y)) is not None and row < len(layout.rows) * self._pitch:
            self.pick(layout.nearest(row // self._pitch, (offset.x - layout.margin) // layout.cell))

    def draw_heading(self, palette: Palette) -> Text:
        layout = self._places
        return Text() if layout is None else Text(" " * layout.margin + layout.heading, palette.muted)

    def draw_row(self, row: int, palette: Palette) -> Text:
        row, spacer = divmod(row, self._pitch)
        if self._places is None or spacer or row >= len(self._places.rows):
            return Text()
        return draw_cells(self._places, row, self._mark_of, self.cursor, palette)

    def pick(self, index: int) -> None:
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

    @property
    def _states(self) -> str:
        return self._standing.states

    def _mark_of(self, index: int) -> Mark:
        standing = self._standing
        if (letter := standing.states[index]) == "d":
            if index in standing.odd:
                return ODD
            if self._measure in standing.shadings:
                return _MARKS.get(standing.shadings[self._measure].cells[index], _MARKS[letter])
        return _MARKS[letter]

    def _caption(self) -> None:
        shadings = self._standing.shadings
        legend = shadings[self._measure].legend if self._measure in shadings else "shade"
        title = Text(counted(len(self._states), "window"))
        subtitle = link("shade", legend, Palette.of(self.app)) if shadings else None
        if self._captioned != (title, subtitle):
            self.border_title, self.border_subtitle = self._captioned = title, subtitle
