"""The table of a folder's configs."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from rich.cells import cell_len
from rich.text import Text
from textual.binding import Binding, BindingType
from textual.events import Click
from textual.message import Message

from faucet_tui.console.facts import Fact
from faucet_tui.console.literal import literal
from faucet_tui.console.palette import Palette
from faucet_tui.console.starting.survey import Standing
from faucet_tui.console.widgets.drawing import elide
from faucet_tui.console.widgets.lines import CURSOR_KEYS, Lines

_GAP = "  "
_CHECK_WIDTH = 12
_ROUTE_WIDTH = 21
_RUN_WIDTH = 14


class Configs(Lines):
    BINDINGS: ClassVar[list[BindingType]] = [*CURSOR_KEYS, Binding("enter", "choose", "Open")]

    heading_height = 1

    class Moved(Message):
        """Another config is under the cursor, or there is news of it."""

    @dataclass
    class Chosen(Message):
        path: Path

    def __init__(self, selected: Path | None) -> None:
        super().__init__()
        self.selected = selected
        self.paths: Sequence[Path] = ()
        self.standings: dict[Path, Standing] = {}
        self._longest_name = 0

    def show(self, paths: Sequence[Path]) -> None:
        """The cursor stays on its config as others come and go."""
        if paths != self.paths:
            self.paths = paths
            self._longest_name = max((cell_len(literal(path.name)) for path in paths), default=0)
            self.set_row_count(len(paths))
            self._go(self._cursor)

    def update(self, path: Path, standing: Standing) -> None:
        if self.standings.get(path) != standing:
            self.standings[path] = standing
            self.refresh()
            self.post_message(self.Moved())

    def action_move(self, by: int) -> None:
        self._go(self._cursor + by)

    def action_turn(self, by: int) -> None:
        self.action_move(by * self.page)

    def action_first(self) -> None:
        self._go(0)

    def action_last(self) -> None:
        self._go(len(self.paths))

    def action_choose(self) -> None:
        if self.selected and self.selected in self.paths:
            self.post_message(self.Chosen(self.selected))

    def on_resize(self) -> None:
        self.reveal(self._cursor)

    def on_click(self, event: Click) -> None:
        offset = event.get_content_offset(self)
        if offset and (row := self.row_at(offset.y)) is not None and row < len(self.paths):
            self._go(row)
            if event.chain > 1:
                self.action_choose()

    def draw_heading(self, palette: Palette) -> Text:
        return self._line(*(Text(word, palette.heading) for word in ("FILE", "CONFIG", "PIPELINE", "RUN")))

    def draw_row(self, row: int, palette: Palette) -> Text:
        if row >= len(self.paths):
            return Text()
        path, (name_width, *_, run_width) = self.paths[row], self._widths()
        name = Text(elide(literal(path.name), name_width), palette.text)
        if standing := self.standings.get(path):
            check = _said(standing.verdict.fact, _CHECK_WIDTH, palette)
            route = Text(literal(standing.verdict.route), palette.muted)
            run = (
                _said(standing.run, run_width, palette) if standing.run else Text("never run", palette.faint)
            )
            line = self._line(name, check, route, run)
        else:
            line = self._line(name, Text("◌", palette.faint), Text(), Text())
        if path == self.selected:
            line.stylize(palette.selected)
        return line

    @property
    def _cursor(self) -> int:
        return self.paths.index(self.selected) if self.selected in self.paths else 0

    def _go(self, row: int) -> None:
        if self.paths:
            self.selected = self.paths[max(0, min(row, len(self.paths) - 1))]
            self.reveal(self._cursor)
        self.refresh()
        self.post_message(self.Moved())

    def _widths(self) -> tuple[int, int, int, int]:
        """A column that does not fit has none."""
        room = self.row_width
        check = _CHECK_WIDTH if room >= 46 else 1
        route = _ROUTE_WIDTH if room >= 72 else 0
        room -= check + route + len(_GAP) * (3 if route else 2)
        name = max(4, min(self._longest_name, room - _RUN_WIDTH))
        return name, check, route, max(1, room - name)

    def _line(self, *cells: Text) -> Text:
        shown = [(cell, width) for cell, width in zip(cells, self._widths(), strict=True) if width]
        for cell, width in shown:
            cell.truncate(width, overflow="ellipsis" if width > 1 else "crop", pad=True)
        return Text(_GAP).join(cell for cell, _ in shown)


def _said(fact: Fact, width: int, palette: Palette) -> Text:
    words = fact.text if cell_len(fact.text) <= width else fact.brief or fact.text
    return Text(words, getattr(palette, fact.tone))
