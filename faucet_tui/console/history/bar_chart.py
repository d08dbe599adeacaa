"""Draws one measure of a config's runs as bars, oldest first, with the median and the outliers marked."""

from collections.abc import Sequence
from dataclasses import dataclass

from rich.style import Style
from rich.text import Text
from textual import events
from textual.message import Message
from textual.widget import Widget

from faucet_tui.console.history.comparison import Entry, Measure, is_comparable, norm_of
from faucet_tui.console.palette import Palette
from faucet_tui.console.widgets.drawing import filled_cells, stack
from faucet_tui.control.messages import ended_badly, failed_to_start

_EIGHTHS = " ▁▂▃▄▅▆▇█"
_AXIS = 7
_WIDEST_SLOT = 12
_HEADROOM = 4
"""The axis ends at this multiple of the largest usual value, so that one huge run flattens no other."""


class BarChart(Widget):
    DEFAULT_CSS = """
    BarChart {
        width: 1fr; height: 1fr; text-wrap: nowrap; text-overflow: clip;
        border: round $border-blurred; border-title-color: $text-muted; border-subtitle-color: $text-muted;
    }
    """
    ALLOW_SELECT = False

    @dataclass
    class Clicked(Message):
        run_id: str

    def __init__(self, measure: Measure) -> None:
        super().__init__()
        self._measure = measure
        self._entries: list[Entry] = []
        self._selected: str | None = None
        self._median: float | None = None

    def show(self, entries: Sequence[Entry], selected: str | None) -> None:
        started = (each for each in entries if not failed_to_start(each.run))
        self._entries, self._selected = sorted(started, key=lambda each: each.run.started_at), selected
        norm = norm_of([each.run for each in entries], self._measure)
        self._median = norm.median if norm else None
        usual = f" · ┄ median {self._measure.format(norm.median)}" if norm else ""
        self.border_title = Text(self._measure.name + usual)
        self.refresh()

    def _visible(self) -> tuple[list[Entry], int]:
        """Returns the newest runs that fit, or older ones to include the selected, and the cells for each."""
        room, entries = max(1, self.size.width - _AXIS), self._entries
        at = next((at for at, each in enumerate(entries) if each.id == self._selected), len(entries))
        shown = entries[min(at, max(0, len(entries) - room)) :][:room]
        return shown, min(_WIDEST_SLOT, room // max(1, len(shown)))

    def on_click(self, event: events.Click) -> None:
        (shown, slot), offset = self._visible(), event.get_content_offset(self)
        if offset and 0 <= (at := (offset.x - _AXIS) // slot) < len(shown):
            self.post_message(self.Clicked(shown[at].id))

    def render(self) -> Text:
        palette, measure, (shown, slot) = Palette.of(self.app), self._measure, self._visible()
        if not shown:
            return Text(" No run has started yet.", palette.muted)
        height, width = max(1, self.size.height - 1), max(1, slot - 1)
        values = [measure.of(each.run) for each in shown]
        usual = [measure.of(e.run) for e in shown if is_comparable(e.run) and measure.name not in e.outliers]
        top = max(values) or 1
        clipped = self._median is not None and 0 < _HEADROOM * max(usual, default=0) < top
        top = _HEADROOM * max(usual) if clipped else top
        eighths = [filled_cells(value / top, 8 * height) for value in values]
        median_level = min(height - 1, int(self._median / top * height)) if self._median else None
        styles = [self._style(each, palette) for each in shown]
        lines = []
        for level in reversed(range(height)):
            label = measure.format(top) + "+" * clipped if level == height - 1 else "" if level else "0"
            blank = "┄" if level == median_level else " "
            line = Text.assemble((f"{label:>{_AXIS - 1}}"[: _AXIS - 1], palette.muted), ("│", palette.faint))
            for filled, style in zip(eighths, styles, strict=True):
                part = max(0, min(8, filled - 8 * level))
                line.append(*((_EIGHTHS[part] * width, style) if part else (blank * width, palette.faint)))
                line.append(blank * (slot - width), palette.faint)
            lines.append(line)
        marks = Text(" " * _AXIS)
        figures = [measure.format(value) for value in values]
        roomy = max(map(len, figures)) + 1 < width
        for each, figure, style in zip(shown, figures, styles, strict=True):
            symbol = each.outliers.get(measure.name) or each.mark.symbol.strip("✓")
            label = symbol + figure if roomy else symbol or "·"
            before = (width - len(label)) // 2
            marks.append(" " * before).append(label, style + Style(reverse=each.id == self._selected))
            marks.append(" " * (slot - before - len(label)))
        return stack([*lines, marks])

    def _style(self, entry: Entry, palette: Palette) -> Style:
        if ended_badly(entry.run):
            return palette.bad
        if self._measure.name in entry.outliers:
            return palette.warn
        if entry.id == self._selected:
            return palette.text
        return palette.accent if is_comparable(entry.run) else palette.muted
