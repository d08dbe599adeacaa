"""Draws a cell for each window, on a calendar, in rows of days or along a strip, with a cursor."""

import bisect
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from itertools import groupby
from typing import ClassVar, Literal

from rich.style import Style
from rich.text import Text
from textual import events
from textual.binding import Binding, BindingType
from textual.message import Message

from faucet_tui.backfill.plan.planner import Plan
from faucet_tui.console.backfill.actions import link
from faucet_tui.console.backfill.status import HEIGHTS, NO_STATUS, BackfillStatus, Measure
from faucet_tui.console.palette import Palette
from faucet_tui.console.widgets.line_view import CURSOR_KEYS, LineView
from faucet_tui.console.widgets.status_marks import FLAGGED, WINDOW_MARKS, Mark
from faucet_tui.core.text import counted
from faucet_tui.core.windows import Window

Shape = Literal["calendar", "hours", "strip"]

_MAX_CALENDAR_DAYS = 400
_MAX_HOURLY_WINDOWS = 2400
_MAX_SPACED_WINDOWS = 600

_MARKS = (
    WINDOW_MARKS | {FLAGGED.symbol: FLAGGED} | {height: Mark(height, "done", "good") for height in HEIGHTS}
)
_NEXT_MEASURE: dict[Measure | None, Measure | None] = {None: "rows", "rows": "duration", "duration": None}


@dataclass(frozen=True, slots=True)
class GridLayout:
    rows: Sequence[Sequence[int | None]]
    """Each cell's window, as an index into the plan. Indexes rise along a row and from row to row."""
    label: Callable[[int], str]
    """Returns the label of a row."""
    margin: int
    """The width of the labels."""
    cell: int
    heading: str = ""
    captions: Sequence[str] = ()
    """The text before each window's symbol, if there is room for it."""

    def place(self, index: int) -> tuple[int, int]:
        """Returns a window's row and column."""
        row = bisect.bisect_right(self.rows, index, key=_first) - 1
        return row, self.rows[row].index(index)

    def nearest(self, row: int, column: int) -> int:
        cells = self.rows[max(0, min(row, len(self.rows) - 1))]
        return min((abs(at - column), index) for at, index in enumerate(cells) if index is not None)[1]


def shape_of(plan: Plan) -> Shape:
    window, count = plan.window, len(plan.units)
    if window == Window(1, "d") and count <= _MAX_CALENDAR_DAYS:
        return "calendar"
    if (
        window
        and window.unit == "h"
        and window.count in (1, 2, 3, 4, 6, 8, 12)
        and count <= _MAX_HOURLY_WINDOWS
    ):
        return "hours"
    return "strip"


def min_width(plan: Plan) -> int:
    """Returns the narrowest width that shows the plan's grid well."""
    if shape_of(plan) == "calendar":
        return 8 + 7 * 3
    if shape_of(plan) == "hours" and plan.window:
        return 12 + (24 // plan.window.count + 1) * 3
    return 30 if len(plan.units) <= 10 else 72


def lay_out(plan: Plan, width: int) -> GridLayout:
    shape = shape_of(plan)
    if shape == "calendar":
        layout = _calendar(plan, width)
    elif shape == "hours" and plan.window:
        layout = _hours(plan, plan.window.count, width)
    else:
        return _strip(plan, width)
    # Two windows on one day would share a cell, so such a plan falls back to a strip.
    placed = sum(cell is not None for row in layout.rows for cell in row) == len(plan.units)
    fits = layout.margin + len(layout.rows[0]) * layout.cell <= width
    return layout if placed and fits else _strip(plan, width)


def _first(cells: Sequence[int | None]) -> int:
    return next(index for index in cells if index is not None)


def _calendar(plan: Plan, width: int) -> GridLayout:
    weeks: dict[date, list[int | None]] = {}
    for index, span in enumerate(plan.units):
        day = span.start.date()
        weeks.setdefault(day - timedelta(days=day.weekday()), [None] * 7)[day.weekday()] = index
    labels = [f"{monday:%b %d}" for monday in weeks]
    cell = max(3, min(8, (width - 8) // 7))
    captions = [f"{span.start.day:2} " for span in plan.units] if cell >= 6 else []
    heading = "".join(day.ljust(cell) for day in (" Mo", " Tu", " We", " Th", " Fr", " Sa", " Su"))
    return GridLayout(list(weeks.values()), labels.__getitem__, 8, cell, heading, captions)


def _hours(plan: Plan, hours: int, width: int) -> GridLayout:
    """Lays out a row a day. Daylight saving leaves a gap, or adds a `+` column for a repeated hour."""
    days: dict[date, dict[tuple[int, int], int]] = {}
    seen: Counter[tuple[date, int]] = Counter()
    for index, span in enumerate(plan.units):
        day, hour = span.start.date(), span.start.hour // hours * hours
        days.setdefault(day, {})[hour, seen[day, hour]] = index
        seen[day, hour] += 1
    slots = sorted({(hour, 0) for hour in range(0, 24, hours)}.union(*days.values()))
    cell = 3 if 12 + 3 * len(slots) <= width else 2
    heading = [" "] * (len(slots) * cell + 1)
    for column, (hour, repeat) in enumerate(slots):
        if repeat or cell == 3 or hour % (3 * hours) == 0:
            name = "+" if repeat else f"{hour:02}"
            heading[column * cell + 1 : column * cell + 1 + len(name)] = name
    labels = [f"{day:%a %b %d}" for day in days]
    rows = [[day.get(slot) for slot in slots] for day in days.values()]
    return GridLayout(rows, labels.__getitem__, 12, cell, "".join(heading))


def _strip(plan: Plan, width: int) -> GridLayout:
    count = len(plan.units)
    label_width = 10 if plan.window is None or plan.window.calendar else 16
    margin = label_width + 2 if width >= label_width + 14 else 0
    cell = 3 if count <= 60 else 2 if count <= _MAX_SPACED_WINDOWS else 1
    fitting = max(1, (width - margin - 1) // cell)
    # A round number to a row makes the labels fall on round times.
    columns = fitting // 12 * 12 or fitting
    rows = [range(first, min(count, first + columns)) for first in range(0, count, columns)]

    def label(row: int) -> str:
        return plan.units[rows[row][0]].start.isoformat(" ")[:label_width] if margin else ""

    return GridLayout(rows, label, margin, cell)


def draw_cells(
    layout: GridLayout, row: int, mark_of: Callable[[int], Mark], cursor: int, palette: Palette
) -> Text:
    def appearance(index: int | None) -> int | Mark | None:
        return index if index is None or index == cursor or layout.captions else mark_of(index)

    line = Text.assemble((layout.label(row).ljust(layout.margin), palette.muted))
    # Cells that look alike are drawn as one run: a dense strip has thousands on screen.
    for _, alike in groupby(layout.rows[row], key=appearance):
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


class WindowGrid(LineView):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("left,h", "step(-1)", "Previous window", show=False),
        Binding("right,l", "step(1)", "Next window", show=False),
        *CURSOR_KEYS,
    ]

    class Moved(Message):
        """The cursor moved to another window."""

    def __init__(self) -> None:
        super().__init__()
        self.cursor = 0
        self._plan: Plan | None = None
        self._status = NO_STATUS
        self._measure: Measure | None = None
        self._grid_layout: GridLayout | None = None
        self._border_labels: tuple[Text, Text | None] | None = None
        # Lines to a row: 2 only when the whole calendar shows, so scrolling need not know of it.
        self._lines_per_row = 1
        # Until a window is picked the cursor goes to the first failure, or else follows the work.
        self._picked = False

    def show(self, plan: Plan, status: BackfillStatus) -> None:
        before, self._plan = self._plan, plan
        previous, self._status, states = self._status, status, status.states
        if before is plan and states == previous.states and status.shadings is previous.shadings:
            return
        if previous.ledger_id != status.ledger_id:
            self.cursor, self._picked = 0, False
        if not self._picked:
            self.cursor = next((at for code in "frq" if (at := states.find(code)) >= 0), 0)
        if before is not plan:
            self._lay_out()
        elif self._grid_layout is not None and not self._picked:
            self.reveal(self._grid_layout.place(self.cursor)[0])
        self._update_border()
        self.refresh()

    def next_shading(self) -> None:
        self._measure = _NEXT_MEASURE[self._measure]
        self._update_border()
        self.refresh()

    def next_failed(self) -> bool:
        """Moves the cursor to the next failed window, and tells whether there is one."""
        later = self._states.find("f", self.cursor + 1)
        if (found := later if later >= 0 else self._states.find("f")) >= 0:
            self.pick(found)
        return found >= 0

    def next_flagged(self) -> bool:
        """Moves the cursor to the next flagged window, and tells whether there is one."""
        if flagged := self._status.flagged:
            self.pick(min((index for index in flagged if index > self.cursor), default=min(flagged)))
        return bool(flagged)

    def on_mount(self) -> None:
        self.app.theme_changed_signal.subscribe(self, lambda _: self._update_border())

    def on_resize(self) -> None:
        self._lay_out()

    def action_step(self, windows: int) -> None:
        self.pick(self.cursor + windows)

    def action_move(self, rows: int) -> None:
        if self._grid_layout is not None:
            row, column = self._grid_layout.place(self.cursor)
            self.pick(self._grid_layout.nearest(row + rows, column))

    def action_page(self, pages: int) -> None:
        self.action_move(pages * self.page)

    def action_first(self) -> None:
        self.pick(0)

    def action_last(self) -> None:
        self.pick(len(self._states) - 1)

    def on_click(self, event: events.Click) -> None:
        offset, layout = event.get_content_offset(self), self._grid_layout
        if offset is None or layout is None:
            return
        if (row := self.row_at(offset.y)) is not None and row < len(layout.rows) * self._lines_per_row:
            self.pick(layout.nearest(row // self._lines_per_row, (offset.x - layout.margin) // layout.cell))

    def draw_heading(self, palette: Palette) -> Text:
        layout = self._grid_layout
        return Text() if layout is None else Text(" " * layout.margin + layout.heading, palette.muted)

    def draw_row(self, row: int, palette: Palette) -> Text:
        row, spacer = divmod(row, self._lines_per_row)
        if self._grid_layout is None or spacer or row >= len(self._grid_layout.rows):
            return Text()
        return draw_cells(self._grid_layout, row, self._mark_of, self.cursor, palette)

    def pick(self, index: int) -> None:
        if self._grid_layout is not None:
            self.cursor, self._picked = max(0, min(index, len(self._states) - 1)), True
            self.reveal(self._grid_layout.place(self.cursor)[0])
            self.refresh()
            self.post_message(self.Moved())

    def _lay_out(self) -> None:
        if self._plan is not None:
            self._grid_layout = lay_out(self._plan, self.row_width or self.app.size.width)
            self.heading_height = 1 if self._grid_layout.heading else 0
            weeks = len(self._grid_layout.rows) if self._grid_layout.captions else 0
            self._lines_per_row = 2 if 0 < 2 * weeks <= self.page else 1
            self.set_row_count(len(self._grid_layout.rows))
            self.reveal(self._grid_layout.place(self.cursor)[0])

    @property
    def _states(self) -> str:
        return self._status.states

    def _mark_of(self, index: int) -> Mark:
        status = self._status
        if (code := status.states[index]) == "d":
            if index in status.flagged:
                return FLAGGED
            if self._measure in status.shadings:
                return _MARKS.get(status.shadings[self._measure].cells[index], _MARKS[code])
        return _MARKS[code]

    def _update_border(self) -> None:
        shadings = self._status.shadings
        legend = shadings[self._measure].legend if self._measure in shadings else "shade"
        title = Text(counted(len(self._states), "window"))
        subtitle = link("shade", legend, Palette.of(self.app)) if shadings else None
        if self._border_labels != (title, subtitle):
            self.border_title, self.border_subtitle = self._border_labels = title, subtitle
