"""Lays the map's windows out to fill a pane: as a calendar where one fits, or else along a strip."""

import bisect
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import NamedTuple

from faucet_tui.console.backfill.coverage import Grid
from faucet_tui.core.windows import Window

_MAX_CALENDAR_WINDOWS = 4000
_MAX_TILE_WIDTH = 32
_MAX_TILE_HEIGHT = 9
_STRIP_COLUMNS = (1, 2, 3, 4, 6, 8, 10, 12, 20, 24, 30, 48, 60, 72, 96, 120, 144, 180, 240, 360)
_WEEKDAYS = ("Mo", "Tu", "We", "Th", "Fr", "Sa", "Su")
_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")


@dataclass(frozen=True, slots=True)
class GridLayout:
    rows: Sequence[Sequence[int | None]]
    """Each cell's window, as an index into the grid. Indexes rise along a row and from row to row."""
    label: Callable[[int], str]
    """Returns the label of a row."""
    margin: int
    """The width of the labels."""
    cell: int
    height: int = 1
    """Lines to a row. More than one only if every row is in view."""
    heading: str = ""

    def place(self, index: int) -> tuple[int, int]:
        """Returns a window's row and column."""
        row = bisect.bisect_right(self.rows, index, key=_first) - 1
        return row, self.rows[row].index(index)

    def nearest(self, row: int, column: int) -> int:
        cells = self.rows[max(0, min(row, len(self.rows) - 1))]
        return min((abs(at - column), index) for at, index in enumerate(cells) if index is not None)[1]


class _Calendar(NamedTuple):
    columns: Sequence[str]
    place: Callable[[datetime], tuple[str, int]]
    """Returns the label of a window's row, and its column."""
    narrowest: int = 2


def _week_place(start: datetime) -> tuple[str, int]:
    return f"{start - timedelta(days=start.weekday()):%b %d}", start.weekday()


def _quarter_place(start: datetime) -> tuple[str, int]:
    quarter = (start.month - 1) // 3
    days = (start.date() - start.date().replace(month=3 * quarter + 1, day=1)).days
    return f"{start.year} Q{quarter + 1}", days // 7


def _calendars(window: Window | None) -> Iterator[_Calendar]:
    """Yields the calendars that suit a window's length, the roomiest first."""
    if window == Window(1, "d"):
        yield _Calendar(_WEEKDAYS, _week_place, 3)
        yield _Calendar([str(day) for day in range(1, 32)], lambda start: (f"{start:%b %Y}", start.day - 1))
    elif window in (Window(1, "w"), Window(7, "d")):
        yield _Calendar([f"w{week}" for week in range(1, 15)], _quarter_place)
    elif window == Window(1, "mo"):
        yield _Calendar(_MONTHS, lambda start: (str(start.year), start.month - 1))
    elif window and window.unit == "h" and 24 % (hours := window.count) == 0:
        columns = [f"{hour:02}" for hour in range(0, 24, hours)]
        yield _Calendar(columns, lambda start: (f"{start:%a %b %d}", start.hour // hours))


def lay_out(grid: Grid, width: int, height: int) -> GridLayout:
    if grid.bookmarks:
        return _bookmarks(grid, width, height)
    calendars = _calendars(grid.window) if len(grid) <= _MAX_CALENDAR_WINDOWS else ()
    fitting = [layout for each in calendars if (layout := _calendar(grid, each, width, height))]
    if not fitting:
        return _strip(grid, width, height)
    # A few weeks that scroll read better than months without figures.
    return next((each for each in fitting if len(each.rows) <= max(height - 1, 10)), fitting[-1])


def _first(cells: Sequence[int | None]) -> int:
    return next(index for index in cells if index is not None)


def _tile_height(rows: int, lines: int, cell: int) -> int:
    return max(1, min(lines // rows, _MAX_TILE_HEIGHT, cell))


def _calendar(grid: Grid, calendar: _Calendar, width: int, height: int) -> GridLayout | None:
    """Lays out a calendar, if it fits. An hour that daylight saving repeats gets a `+` column."""
    labels: list[str] = []
    placed: list[dict[tuple[int, int], int]] = []
    seen: Counter[int] = Counter()
    for index in range(len(grid)):
        label, column = calendar.place(grid.time(index))
        if not labels or labels[-1] != label:
            labels.append(label)
            placed.append({})
            seen.clear()
        placed[-1][column, seen[column]] = index
        seen[column] += 1
    slots = sorted({(column, 0) for column in range(len(calendar.columns))}.union(*placed))
    margin = max(map(len, labels)) + 1
    cell = min((width - margin) // len(slots), _MAX_TILE_WIDTH)
    if cell < calendar.narrowest:
        return None
    heading = ""
    for at, (column, repeat) in enumerate(slots):
        if not heading or len(heading) < at * cell + 1:
            heading = heading.ljust(at * cell + 1) + ("+" if repeat else calendar.columns[column])
    rows = [[row.get(slot) for slot in slots] for row in placed]
    lines = _tile_height(len(rows), height - 1, cell)
    return GridLayout(rows, labels.__getitem__, margin, cell, lines, heading)


def _strip(grid: Grid, width: int, height: int) -> GridLayout:
    count, label_width = len(grid), len(grid.name(0))
    margin = label_width + 1 if width >= label_width + 14 else 0
    room = max(1, width - margin)

    def tile_size(columns: int) -> tuple[int, int]:
        lines = min(height // -(-count // columns), _MAX_TILE_HEIGHT)
        return min(room // columns, 4 * lines, _MAX_TILE_WIDTH), -columns if lines else columns

    fitting = [each for each in _STRIP_COLUMNS if each <= room]
    on_the_clock = [each for each in fitting if grid.window and _is_round(each * grid.window.nominal_seconds)]
    columns = max(on_the_clock if len(on_the_clock) > 2 else fitting, key=tile_size)
    rows = [range(first, min(count, first + columns)) for first in range(0, count, columns)]
    cell = min(room // columns, _MAX_TILE_WIDTH)

    def label(row: int) -> str:
        return grid.name(rows[row][0]) if margin else ""

    return GridLayout(rows, label, margin, cell, _tile_height(len(rows), height, cell))


def _is_round(seconds: int) -> bool:
    """Tells whether rows of this length begin at round times, such as on each hour."""
    return any(unit % seconds == 0 == seconds % part for unit, part in ((3600, 1), (86400, 3600))) or not (
        seconds % 86400
    )


def _bookmarks(grid: Grid, width: int, height: int) -> GridLayout:
    labels = [grid.name(index) for index in range(len(grid))]
    margin = min(max(map(len, labels)) + 1, width * 2 // 3)
    cell = max(1, min(width - margin, _MAX_TILE_WIDTH))
    rows = [[index] for index in range(len(grid))]
    return GridLayout(rows, labels.__getitem__, margin, cell, min(4, _tile_height(len(rows), height, cell)))
