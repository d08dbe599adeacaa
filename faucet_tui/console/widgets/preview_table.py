"""Shows a preview's rows as a table with a cursor."""

from typing import ClassVar

from rich.cells import cell_len
from rich.style import Style
from rich.text import Text
from textual.binding import Binding, BindingType
from textual.events import Click
from textual.message import Message

from faucet_tui.console.escaping import sanitize
from faucet_tui.console.palette import Palette
from faucet_tui.console.widgets.line_view import CURSOR_KEYS, LineView
from faucet_tui.control.inspection import MISSING, Preview

_MAX_COLUMN_WIDTH = 32
_GAP = 2
_EMPTY_LABELS = {None: "∅ null", MISSING: "· missing", "": '"" empty'}


def cell_text(value: str | None, palette: Palette, *, keep: str = "") -> Text:
    if value is None or value in _EMPTY_LABELS:
        return Text(_EMPTY_LABELS[value], palette.muted + Style(italic=True))
    return Text(sanitize(value, keep=keep), palette.text)


class PreviewTable(LineView):
    DEFAULT_CSS = "PreviewTable { padding: 0; }"
    BINDINGS: ClassVar[list[BindingType]] = [
        *CURSOR_KEYS,
        Binding("left,h", "shift(-1)", "Column to the left", show=False),
        Binding("right,l", "shift(1)", "Column to the right", show=False),
    ]

    heading_height = 2

    class Moved(Message):
        """The cursor moved to another cell."""

    def __init__(self) -> None:
        super().__init__()
        self.preview = Preview(columns=[], rows=[], note="", warnings=[])
        self.row = self.column = self._leftmost = 0
        self._widths: dict[int, int] = {}

    def show(self, preview: Preview) -> None:
        self.preview, self._widths = preview, {}
        self.set_row_count(len(preview.rows))
        self._move_to(0, self.column)

    def action_move(self, by: int) -> None:
        self._move_to(self.row + by, self.column)

    def action_page(self, by: int) -> None:
        self.action_move(by * self.page)

    def action_shift(self, by: int) -> None:
        self._move_to(self.row, self.column + by)

    def action_first(self) -> None:
        self._move_to(self.row, 0)

    def action_last(self) -> None:
        self._move_to(self.row, len(self.preview.columns))

    def on_resize(self) -> None:
        self._move_to(self.row, self.column)

    def on_click(self, event: Click) -> None:
        if (offset := event.get_content_offset(self)) is None:
            return
        row, edge = self.row_at(offset.y), 1
        for column in self._visible():
            edge += self._width(column) + _GAP
            if offset.x < edge:
                self._move_to(self.row if row is None else row, column if offset.x else column - 1)
                return

    def row_at(self, y: int) -> int | None:
        # The types are a second line of heading.
        return -1 if y == 1 else super().row_at(y)

    def draw_heading(self, palette: Palette) -> Text:
        columns, bold = self.preview.columns, Style(bold=True)
        names = {
            at: Text(
                sanitize(columns[at].name), (palette.accent if at == self.column else palette.text) + bold
            )
            for at in self._visible()
        }
        line = self._line(names, "←" if self._leftmost else " ", palette)
        if line.cell_len > self.row_width:
            line.truncate(self.row_width - 2, pad=True)
            line.append(" →", palette.accent)
        return line

    def draw_row(self, row: int, palette: Palette) -> Text:
        if row >= len(self.preview.rows):
            return Text()
        if row < 0:
            cells = {
                at: Text(sanitize(self.preview.columns[at].type), palette.info) for at in self._visible()
            }
        else:
            cells = {at: cell_text(self.preview.rows[row][at], palette) for at in self._visible()}
        return self._line(cells, " ", palette, self.column if row == self.row else None)

    def _line(self, cells: dict[int, Text], margin: str, palette: Palette, cursor: int | None = None) -> Text:
        line = Text.assemble((margin, palette.accent))
        for column, cell in cells.items():
            cell.truncate(self._width(column), overflow="ellipsis", pad=True)
            line.append_text(
                Text.assemble(" ", cell, " ", style=palette.selected if column == cursor else "")
            )
        return line

    def _width(self, column: int) -> int:
        # Measured as they come into view: a row may have thousands of fields.
        if column not in self._widths:
            heading, palette = self.preview.columns[column], Palette.of(self.app)
            cells = [cell_text(row[column], palette).plain for row in self.preview.rows]
            texts = [sanitize(heading.name), sanitize(heading.type), *cells]
            self._widths[column] = min(
                _MAX_COLUMN_WIDTH, max(cell_len(text[: _MAX_COLUMN_WIDTH * 2]) for text in texts)
            )
        return self._widths[column]

    def _visible(self) -> list[int]:
        columns, edge = [], 1
        for column in range(self._leftmost, len(self.preview.columns)):
            if edge > self.row_width:
                break
            columns.append(column)
            edge += self._width(column) + _GAP
        return columns

    def _move_to(self, row: int, column: int) -> None:
        if not self.preview.columns:
            return
        self.row = max(0, min(row, len(self.preview.rows) - 1))
        self.column = first = max(0, min(column, len(self.preview.columns) - 1))
        room = self.row_width - 3 - self._width(first) - _GAP
        while first > self._leftmost and (room := room - self._width(first - 1) - _GAP) >= 0:
            first -= 1
        self._leftmost = first
        self.reveal(self.row)
        self.refresh()
        self.post_message(self.Moved())
