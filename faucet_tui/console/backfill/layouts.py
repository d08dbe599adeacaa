"""Where each window sits in the grid: on a calendar, in its day's row, or along a strip."""

import bisect
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Literal

from faucet_tui.core.windows import Window
from faucet_tui.planning.plan import Plan

Shape = Literal["calendar", "hours", "strip"]

_MOST_DAYS = 400
_MOST_HOURS = 2400
_MOST_SPACED = 600


@dataclass(frozen=True, slots=True)
class Layout:
    rows: Sequence[Sequence[int | None]]
    """Each cell's unit, by its index in the plan. Indexes rise along a row and from row to row."""
    label: Callable[[int], str]
    """Of a row."""
    margin: int
    """The width of the labels."""
    cell: int
    heading: str = ""
    captions: Sequence[str] = ()
    """What goes before each unit's symbol, where there is room for it."""

    def place(self, index: int) -> tuple[int, int]:
        """A unit's row and column."""
        row = bisect.bisect_right(self.rows, index, key=_first) - 1
        return row, self.rows[row].index(index)

    def nearest(self, row: int, column: int) -> int:
        cells = self.rows[max(0, min(row, len(self.rows) - 1))]
        return min((abs(at - column), index) for at, index in enumerate(cells) if index is not None)[1]


def shape_of(plan: Plan) -> Shape:
    window, count = plan.window, len(plan.units)
    if window == Window(1, "d") and count <= _MOST_DAYS:
        return "calendar"
    if window and window.unit == "h" and window.count in (1, 2, 3, 4, 6, 8, 12) and count <= _MOST_HOURS:
        return "hours"
    return "strip"


def width_wanted(plan: Plan) -> int:
    """The least that shows it well."""
    if shape_of(plan) == "calendar":
        return 8 + 7 * 3
    if shape_of(plan) == "hours" and plan.window:
        return 12 + (24 // plan.window.count + 1) * 3
    return 30 if len(plan.units) <= 10 else 72


def lay_out(plan: Plan, width: int) -> Layout:
    shape = shape_of(plan)
    if shape == "calendar":
        layout = _calendar(plan, width)
    elif shape == "hours" and plan.window:
        layout = _hours(plan, plan.window.count, width)
    else:
        return _strip(plan, width)
    # Two gaps in one day have only that day's place between them.
    placed = sum(cell is not None for row in layout.rows for cell in row) == len(plan.units)
    fits = layout.margin + len(layout.rows[0]) * layout.cell <= width
    return layout if placed and fits else _strip(plan, width)


def _first(cells: Sequence[int | None]) -> int:
    return next(index for index in cells if index is not None)


def _calendar(plan: Plan, width: int) -> Layout:
    weeks: dict[date, list[int | None]] = {}
    for index, unit in enumerate(plan.units):
        day = unit.start.date()
        weeks.setdefault(day - timedelta(days=day.weekday()), [None] * 7)[day.weekday()] = index
    labels = [f"{monday:%b %d}" for monday in weeks]
    cell = max(3, min(8, (width - 8) // 7))
    captions = [f"{unit.start.day:2} " for unit in plan.units] if cell >= 6 else []
    heading = "".join(day.ljust(cell) for day in (" Mo", " Tu", " We", " Th", " Fr", " Sa", " Su"))
    return Layout(list(weeks.values()), labels.__getitem__, 8, cell, heading, captions)


def _hours(plan: Plan, hours: int, width: int) -> Layout:
    """An hour that the clocks skip leaves a gap. One that they repeat gets a column of its own, `+`."""
    days: dict[date, dict[tuple[int, int], int]] = {}
    seen: Counter[tuple[date, int]] = Counter()
    for index, unit in enumerate(plan.units):
        day, hour = unit.start.date(), unit.start.hour // hours * hours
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
    return Layout(rows, labels.__getitem__, 12, cell, "".join(heading))


def _strip(plan: Plan, width: int) -> Layout:
    count = len(plan.units)
    letters = 10 if plan.window is None or plan.window.calendar else 16
    margin = letters + 2 if width >= letters + 14 else 0
    cell = 3 if count <= 60 else 2 if count <= _MOST_SPACED else 1
    fitting = max(1, (width - margin - 1) // cell)
    # A round number to a row makes the labels fall on round times.
    columns = fitting // 12 * 12 or fitting
    rows = [range(first, min(count, first + columns)) for first in range(0, count, columns)]

    def label(row: int) -> str:
        return plan.units[rows[row][0]].start.isoformat(" ")[:letters] if margin else ""

    return Layout(rows, label, margin, cell)
