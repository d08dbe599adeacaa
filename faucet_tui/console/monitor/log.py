"""A run's latest log lines."""

from collections import deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rich.cells import cell_len
from rich.text import Text

from faucet_tui.console.monitor.summary import time_of_day
from faucet_tui.console.palette import Palette
from faucet_tui.console.widgets.lines import Lines
from faucet_tui.control.messages import LogLine
from faucet_tui.core.text import printable, shorten

KEPT_LINES = 1000
_LONGEST_MESSAGE = 4000
_MARGIN = len("03:12:44 ERROR ")


class _Row(NamedTuple):
    line: LogLine
    words: str
    first: bool


class RunLog(Lines):
    """Follows its tail, unless it has been scrolled away from there."""

    def __init__(self) -> None:
        super().__init__()
        self._lines: deque[LogLine] = deque(maxlen=KEPT_LINES)
        self._rows: list[_Row] = []
        self._wrapped_to = 0
        self._following = True
        self.label("Log")

    def start_over(self) -> None:
        self._lines.clear()
        self._rows, self._following = [], True
        self._settle()

    def add(self, lines: Sequence[LogLine]) -> None:
        last = self._lines[-1].number if self._lines else 0
        if not (fresh := [line for line in lines[-KEPT_LINES:] if line.number > last]):
            return
        self._lines.extend(fresh)
        if self._wrapped_to:
            oldest = self._lines[0].number
            kept = [row for row in self._rows if row.line.number >= oldest]
            if not self._following:
                dropped = len(self._rows) - len(kept)
                self.scroll_to(y=self.scroll_y - dropped, animate=False, immediate=True)
            self._rows = kept + [row for line in fresh for row in self._wrap(line)]
            self._settle()

    def on_resize(self) -> None:
        if self.row_width != self._wrapped_to:
            self._wrapped_to = self.row_width
            self._rows = [row for line in self._lines for row in self._wrap(line)]
        self._settle()

    def watch_scroll_y(self, old_value: float, new_value: float) -> None:
        super().watch_scroll_y(old_value, new_value)
        at_tail = round(new_value) >= self.max_scroll_y
        if at_tail or new_value < old_value:
            self._following = at_tail
            self.label("Log", "" if at_tail else "end follows")

    def draw_row(self, row: int, palette: Palette) -> Text:
        if row >= len(self._rows):
            return Text("" if row else "Nothing has been logged.", palette.muted)
        line, words, first = self._rows[row]
        level = printable(line.level.upper().replace("WARNING", "WARN"))[:5]
        alarm = {"WARN": palette.warn, "ERROR": palette.bad, "CRITI": palette.bad}.get(level)
        margin = Text(" " * _MARGIN)
        if first:
            margin = Text.assemble(
                (time_of_day(line.at), palette.muted), (f" {level:5} ", alarm or palette.muted)
            )
        return Text.assemble(margin, (words, palette.text))

    def _wrap(self, line: LogLine) -> Iterator[_Row]:
        width = max(10, self._wrapped_to - _MARGIN)
        words = printable(shorten(line.message, _LONGEST_MESSAGE).expandtabs(4), keep="\n")
        if "\n" not in words and cell_len(words) <= width:
            yield _Row(line, words, True)
            return
        for index, part in enumerate(Text(words).wrap(self.app.console, width)):
            yield _Row(line, part.plain, index == 0)

    def _settle(self) -> None:
        self.set_row_count(len(self._rows))
        if self._following:
            self.scroll_end(animate=False)
