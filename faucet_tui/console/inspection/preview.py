"""Shows the first rows that a config would write, as a table with a cursor."""

from functools import partial
from typing import ClassVar

from rich.cells import cell_len
from rich.style import Style
from rich.text import Text
from textual import work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import HorizontalGroup
from textual.events import Click
from textual.message import Message
from textual.widgets import Input, Label

from faucet_tui.config.loader import Config
from faucet_tui.console.escaping import sanitize
from faucet_tui.console.inspection.modal import InspectionModal
from faucet_tui.console.palette import Palette
from faucet_tui.console.widgets.drawing import data_text, stack
from faucet_tui.console.widgets.line_view import CURSOR_KEYS, LineView
from faucet_tui.console.widgets.text_view import Pane
from faucet_tui.control.inspection import MISSING, Preview, preview
from faucet_tui.core.text import shorten

_MAX_COLUMN_WIDTH = 32
_GAP = 2
_EMPTY_LABELS = {None: "∅ null", MISSING: "· missing", "": '"" empty'}

_ROWS = 50
_MAX_VALUE_CHARS = 10_000


def cell_text(value: str | None, palette: Palette, *, keep: str = "") -> Text:
    if value is None or value in _EMPTY_LABELS:
        return Text(_EMPTY_LABELS[value], palette.muted + Style(italic=True))
    return Text(sanitize(value, keep=keep), palette.text)


class PreviewTable(LineView):
    DEFAULT_CSS = "PreviewTable, PreviewTable:focus { border: none; padding: 0; }"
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
        row, edge = self.row_at(event.y), 1
        for column in self._visible():
            edge += self._width(column) + _GAP
            if event.x < edge:
                self._move_to(self.row if row is None else row, column if event.x else column - 1)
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


class PreviewModal(InspectionModal):
    DEFAULT_CSS = """
    PreviewModal {
        & > Dialog { height: 1fr; }
        #window { padding: 0 2; }
        #window Label { color: $text-muted; margin-right: 1; }
        #window Input { max-width: 28; width: 1fr; background: $foreground 8%; }
        #window Input:focus { background: $primary 20%; }
        PreviewTable { height: 1fr; }
        #notes, #notes:focus { border: none; padding: 0 2; max-height: 6; margin-bottom: 1; }
        #cell { border: none; border-top: solid $border-blurred; padding: 0 2; height: 3; }
        #cell:focus { border: none; border-top: solid $primary; height: 50%; }
        &.-short #notes { margin: 0; max-height: 1; }
        &.-short #cell { height: 2; }
    }
    """
    AUTO_FOCUS = ""
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("f5", "read", "Read again", id="app.preview"),
        Binding("w", "window", "Choose a window"),
        Binding("enter", "zoom", "The whole value"),
    ]

    def __init__(self, config: Config, window_start: str) -> None:
        super().__init__("Preview", config)
        self._config = config
        self.rows = PreviewTable()
        self._windowed = config.needs_backfill or config.backfill.window is not None
        self._start = Input(window_start, placeholder="YYYY-MM-DD", compact=True, max_length=64)
        self._notes = Pane(id="notes")
        self._cell = Pane(id="cell")

    def compose(self) -> ComposeResult:
        with self.frame:
            if self._windowed:
                yield HorizontalGroup(Label("Window from"), self._start, id="window")
            yield from (self.message_pane, self._notes, self.rows, self._cell)

    def on_mount(self) -> None:
        self.action_read()

    def on_input_submitted(self) -> None:
        self.action_read()

    def on_preview_table_moved(self) -> None:
        rows = self.rows
        if rows.preview.rows:
            column, value = rows.preview.columns[rows.column], rows.preview.rows[rows.row][rows.column]
            place = f"row {rows.row + 1}, column {rows.column + 1:,} of {len(rows.preview.columns):,}"
            shown = (
                shorten(sanitize(value, keep="\n"), _MAX_VALUE_CHARS)
                if value and len(value) > _MAX_VALUE_CHARS
                else value
            )
            title = f" {shorten(sanitize(column.name), 60)} · {place} "
            self._cell.draw(title, lambda palette, _: cell_text(shown, palette, keep="\n"))

    def action_window(self) -> None:
        if self._windowed:
            self._start.focus()

    def action_zoom(self) -> None:
        if self._cell.display:
            (self.rows if self._cell.has_focus else self._cell).focus()

    @work(exclusive=True)
    async def action_read(self) -> None:
        self._notes.display = self.rows.display = self._cell.display = False
        start = self._start.value.strip() if self._windowed else ""
        if self._config.needs_backfill and not start:
            self._ask_for_window()
            return
        read = partial(
            preview,
            self._config.path,
            self._config.text,
            self._config.choices,
            limit=_ROWS,
            window_start=start or None,
        )
        found = await self.wait_for("Reading the first rows. Nothing is written.", read)
        window = ["w window"] if self._windowed else []
        self.show_hints(
            *(["←↑↓→ move", "enter value"] if found and found.rows else []),
            *window,
            f"{Palette.of(self.app).keys.hint('app.preview', 'f5')} again",
            "esc close",
        )
        if found:
            self._show(found)

    def _ask_for_window(self) -> None:
        message = "This config reads a range of time. Type the start of a window, then press enter."
        self.message_pane.display = True
        self.message_pane.draw("", lambda palette, _: Text(message, palette.muted))
        self.show_hints("enter read", "esc close")
        self._start.focus()

    def _show(self, found: Preview) -> None:
        self._notes.display = self.rows.display = True
        self._cell.display = bool(found.rows and found.columns)
        self._notes.draw("", partial(_draw_notes, found))
        self.rows.show(found)
        self.rows.focus()


def _draw_notes(found: Preview, palette: Palette, _: int) -> Text:
    note = data_text(found.note, palette.muted)
    return stack([note, *(data_text(f"! {warning}", palette.warn) for warning in found.warnings)])
