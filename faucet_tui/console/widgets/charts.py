"""Draws sparklines, and braille charts of values over time with axes, a limit line and event marks."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Literal, NamedTuple

from rich.segment import Segment
from rich.style import Style
from rich.text import Text
from textual import events
from textual.geometry import Region
from textual.message import Message
from textual.strip import Strip
from textual.widget import Widget

from faucet_tui.console.palette import Palette
from faucet_tui.core.text import compact

Values = Sequence[float | None]
"""Evenly spaced samples, oldest first. None is a gap: nothing is known about that time."""

Tone = Literal["text", "muted", "faint", "accent", "good", "warn", "bad", "info"]
Pattern = Literal["area", "line", "dotted"]

_LEVELS = "▁▂▃▄▅▆▇"
_BRAILLE = 0x2800
_DOTS = ((0x40, 0x04, 0x02, 0x01), (0x80, 0x20, 0x10, 0x08))
"""The bit of each dot in a braille cell: the left column and then the right, from the bottom up."""
_SWATCHES: dict[Pattern, str] = {"area": "⣶", "line": "⠤", "dotted": "⠄"}
_ROUND_TOPS = (1, 1.2, 1.6, 2, 3, 4, 5, 6, 8, 10)
_TICK_STEPS_S = (10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200, 86400)
_TWO_AXIS_LINES_FROM = 7
_BOLD = Style(bold=True)


class Series(NamedTuple):
    """Holds one line of a chart. Give each a pattern of its own, to tell them apart without colour."""

    name: str
    values: Values
    tone: Tone = "accent"
    pattern: Pattern = "area"


class AxisMark(NamedTuple):
    """Marks an event on the time axis. Of several in one cell, the last is drawn."""

    at: float
    symbol: str
    tone: Tone


@dataclass(frozen=True, slots=True)
class Plot:
    """Holds what a chart shows. Every series runs from `start` to `end`, which are Unix times."""

    title: str
    series: Sequence[Series]
    start: float
    end: float
    format: Callable[[float], str] = compact
    limit: float | None = None
    marks: Sequence[AxisMark] = ()
    cursor: float | None = None
    """The time at which to draw a vertical line. The legend shows the values there, or else the latest."""
    empty_text: str = "no data"


def resample(values: Values, count: int) -> list[float | None]:
    """Stretches or shrinks samples to `count`. Shrinking keeps the largest of each group, so peaks show."""
    size = len(values)
    if size <= count:
        return [values[at * size // count] if size else None for at in range(count)]
    groups = (values[at * size // count : (at + 1) * size // count] for at in range(count))
    return [max((each for each in group if each is not None), default=None) for group in groups]


def sparkline(values: Values, width: int) -> str:
    """Draws the latest `width` values, scaled from zero to the largest. Only zero gets the lowest bar."""
    latest = values[max(0, len(values) - width) :]
    scale = (len(_LEVELS) - 1) / (max(filter(None, latest), default=0) or 1)
    return "".join(
        " " if each is None else _LEVELS[max(1, round(each * scale)) if each > 0 else 0] for each in latest
    )


def axis_top(largest: float) -> float:
    """Returns the smallest round number that is at least `largest`."""
    if largest <= 0:
        return 1
    unit = 10.0 ** math.floor(math.log10(largest))
    return next(top * unit for top in _ROUND_TOPS if top * unit >= largest * (1 - 1e-9))


class Canvas:
    """Draws a plot at one size, as lines of Segments."""

    def __init__(self, plot: Plot, width: int, height: int, palette: Palette) -> None:
        self._plot, self._palette = plot, palette
        self._rows = max(1, height - 1 - (height >= _TWO_AXIS_LINES_FROM))
        known = [each for series in plot.series for each in series.values if each is not None]
        largest = max(known, default=0)
        self._top = plot.limit if plot.limit and plot.limit >= largest else axis_top(largest)
        self._labels = self._value_labels(largest) if known else {}
        self._margin = max([3, *map(len, self._labels.values())]) + 1
        self._columns = max(1, width - self._margin)
        self._cells = [[(" ", palette.faint)] * self._columns for _ in range(self._rows)]
        if known:
            self._draw_limit()
            self._draw_series()
        else:
            text = plot.empty_text[: self._columns].center(self._columns)
            self._cells[self._rows // 2] = [(each, palette.muted) for each in text]
        self._draw_cursor()
        self.lines = [*map(self._line, reversed(range(self._rows))), *self._time_axis(height - self._rows)]

    def time_at(self, x: int) -> float:
        """Returns the time in the middle of the cell at `x`, counted from the chart's left edge."""
        column = min(max(0, x - self._margin), self._columns - 1)
        return self._plot.start + (column + 0.5) * self.seconds_per_cell

    @property
    def seconds_per_cell(self) -> float:
        return max(1e-9, self._plot.end - self._plot.start) / self._columns

    def _column(self, at: float) -> int | None:
        if not self._plot.start <= at <= self._plot.end:
            return None
        return min(self._columns - 1, int((at - self._plot.start) / self.seconds_per_cell))

    def _dot(self, value: float) -> int:
        """Returns a value's height in dots. Only zero is on the lowest."""
        return max(1, round(value / self._top * (4 * self._rows - 1))) if value > 0 else 0

    def _value_labels(self, largest: float) -> dict[int, str]:
        plot, labels = self._plot, {0: "0"}
        if largest or plot.limit:
            middle = plot.format(self._top / 2)
            if self._rows >= 5 and middle not in (plot.format(self._top), plot.format(0)):
                labels[self._rows // 2] = middle
            labels[self._rows - 1] = plot.format(self._top)
        if plot.limit:
            labels[self._dot(plot.limit) // 4] = plot.format(plot.limit)
        return labels

    def _draw_limit(self) -> None:
        if self._plot.limit:
            self._cells[self._dot(self._plot.limit) // 4] = [("┄", self._palette.warn)] * self._columns

    def _draw_series(self) -> None:
        drawn: dict[tuple[int, int], int] = {}
        for series in sorted(self._plot.series, key=lambda each: each.pattern != "area"):
            style = getattr(self._palette, series.tone)
            for (row, column), bits in self._trace(series).items():
                # A line that runs inside an area takes the whole cell, or it would not show without colour.
                under = 0 if (row + 1, column) in drawn else drawn.get((row, column), 0)
                drawn[row, column] = bits | under
                self._cells[row][column] = chr(_BRAILLE + (bits | under)), style

    def _trace(self, series: Series) -> dict[tuple[int, int], int]:
        """Returns the dots of a series, by each cell's row and column."""
        cells: dict[tuple[int, int], int] = {}
        before = None
        for x, value in enumerate(resample(series.values, 2 * self._columns)):
            if value is None:
                before = None
                continue
            low = high = dot = self._dot(value)
            if series.pattern == "area":
                low = 0
            elif series.pattern == "dotted" and x % 2:
                continue
            elif series.pattern == "line" and before is not None:
                low, high = min(dot, before + 1), max(dot, before - 1)
            before, dots = dot, _DOTS[x % 2]
            for row in range(low // 4, high // 4 + 1):
                bits = sum(dots[max(0, low - 4 * row) : high - 4 * row + 1])
                cells[row, x // 2] = cells.get((row, x // 2), 0) | bits
        return cells

    def _draw_cursor(self) -> None:
        if self._plot.cursor is not None and (column := self._column(self._plot.cursor)) is not None:
            for row in self._cells:
                character = row[column][0]
                row[column] = "│" if character in " ┄" else character, self._palette.text

    def _line(self, row: int) -> list[Segment]:
        label = self._labels.get(row, "")
        return [
            Segment(label.rjust(self._margin - 1), self._palette.muted),
            Segment("┤" if label else "│", self._palette.faint),
            *_segments(self._cells[row]),
        ]

    def _time_axis(self, lines: int) -> list[list[Segment]]:
        """Draws the axis and its marks. The times go on a second line, or else between the marks."""
        palette = self._palette
        axis = [("─", palette.faint)] * self._columns
        for mark in self._plot.marks:
            if (column := self._column(mark.at)) is not None:
                axis[column] = mark.symbol, getattr(palette, mark.tone) + _BOLD
        times = [(" ", palette.muted)] * self._columns if lines > 1 else axis
        free = " " if lines > 1 else "─"
        for column, label in self._time_labels():
            first = min(max(0, column - len(label) // 2), self._columns - len(label))
            room = times[max(0, first - 1) : first + len(label) + 1]
            if first >= 0 and all(character == free for character, _ in room):
                times[first : first + len(label)] = [(each, palette.muted) for each in label]
                if lines > 1 and axis[column][0] == "─":
                    axis[column] = "┬", palette.faint
        corner = Segment("└".rjust(self._margin), palette.faint)
        return [[corner, *_segments(axis)], [Segment(" " * self._margin), *_segments(times)]][:lines]

    def _time_labels(self) -> list[tuple[int, str]]:
        """Lists round local times and their columns, latest first."""
        start, end, cell_s = self._plot.start, self._plot.end, self.seconds_per_cell
        fitting = (each for each in _TICK_STEPS_S if each / cell_s >= (11 if each < 60 else 8))
        step = next(fitting, _TICK_STEPS_S[-1])
        pattern = "%H:%M:%S" if step < 60 else "%H:%M" if step < 86400 else "%b %d"
        last = int(end) - (int(end) + time.localtime(end).tm_gmtoff) % step
        ticks = range(last, math.ceil(start) - 1, -step)[: self._columns]
        return [(self._column(at) or 0, time.strftime(pattern, time.localtime(at))) for at in ticks]


def _segments(cells: Sequence[tuple[str, Style]]) -> list[Segment]:
    runs = (list(run) for _, run in groupby(cells, key=lambda cell: id(cell[1])))
    return [Segment("".join(character for character, _ in run), run[0][1]) for run in runs]


def value_shown(plot: Plot, values: Values) -> float | None:
    """Returns the value at the plot's cursor, or the latest if it has none."""
    if plot.cursor is None or not values or not plot.start <= plot.cursor <= plot.end:
        return next((each for each in reversed(values) if each is not None), None)
    share = (plot.cursor - plot.start) / max(1e-9, plot.end - plot.start)
    return values[min(len(values) - 1, int(share * len(values)))]


def draw_legend(plot: Plot, palette: Palette, width: int) -> tuple[Text, Text]:
    """Draws the title, and each series' pattern, name and value: after the title, or apart if long."""
    title, legend = Text.assemble((plot.title, palette.text + _BOLD)), Text()
    for series in plot.series:
        if series.name:
            legend.append(f" {_SWATCHES[series.pattern]}", getattr(palette, series.tone))
            legend.append(f" {series.name}", palette.muted)
        if (value := value_shown(plot, series.values)) is not None:
            legend.append(f" {plot.format(value)}", palette.text)
    if plot.limit:
        legend.append(f" of {plot.format(plot.limit)}", palette.muted)
    return (title + legend, Text()) if title.cell_len + legend.cell_len <= width else (title, legend[1:])


class Chart(Widget):
    """Frames a plot, with its legend as the title. It is drawn again only when it changes."""

    DEFAULT_CSS = """
    Chart { width: 1fr; height: 1fr; border: round $border-blurred; border-subtitle-color: $text-muted; }
    """
    ALLOW_SELECT = False

    @dataclass
    class Clicked(Message):
        at: float
        seconds_per_cell: float

    plot: Plot | None = None
    _canvas: Canvas | None = None
    _strips: Sequence[Strip] = ()
    _legend = (Text(), Text())

    def show(self, plot: Plot) -> None:
        if plot != self.plot:
            self.plot = plot
            self._redraw()

    def on_mount(self) -> None:
        self.app.theme_changed_signal.subscribe(self, lambda _: self._redraw())

    def on_resize(self) -> None:
        self._redraw()

    def on_click(self, event: events.Click) -> None:
        if self._canvas and (offset := event.get_content_offset(self)) is not None:
            self.post_message(self.Clicked(self._canvas.time_at(offset.x), self._canvas.seconds_per_cell))

    def render_lines(self, crop: Region) -> list[Strip]:
        if self._canvas and not self._strips:
            background = self.rich_style
            self._strips = [
                Strip(Segment.apply_style(line, background)).adjust_cell_length(self.size.width, background)
                for line in self._canvas.lines
            ]
        return super().render_lines(crop)

    def render_line(self, y: int) -> Strip:
        return self._strips[y] if y < len(self._strips) else Strip.blank(self.size.width, self.rich_style)

    def _redraw(self) -> None:
        if self.plot is None or not self.size:
            return
        palette = Palette.of(self.app)
        self._canvas, self._strips = Canvas(self.plot, *self.size, palette), ()
        if (legend := draw_legend(self.plot, palette, self.size.width - 4)) != self._legend:
            self._legend, self.border_title, self.border_subtitle = legend, legend[0], legend[1] or None
        self.refresh()
