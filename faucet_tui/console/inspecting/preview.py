"""The first rows that a config would write."""

from functools import partial
from typing import ClassVar

from rich.text import Text
from textual import work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import HorizontalGroup
from textual.widgets import Input, Label

from faucet_tui.config.loading import Loaded
from faucet_tui.console.inspecting.rows import Rows, cell_text
from faucet_tui.console.inspecting.sheet import Sheet
from faucet_tui.console.literal import literal
from faucet_tui.console.palette import Palette
from faucet_tui.console.widgets.drawing import quoted, stack
from faucet_tui.console.widgets.picture import Pane
from faucet_tui.control.inspection import Preview, preview
from faucet_tui.core.text import shorten

_ROWS = 50
_LONGEST_VALUE = 10_000


class PreviewSheet(Sheet):
    DEFAULT_CSS = """
    PreviewSheet {
        & > Dialog { height: 1fr; }
        #window { padding: 0 2; }
        #window Label { color: $text-muted; margin-right: 1; }
        #window Input { max-width: 28; width: 1fr; background: $foreground 8%; }
        #window Input:focus { background: $primary 20%; }
        Rows { height: 1fr; }
        #about, #about:focus { border: none; padding: 0 2; max-height: 6; margin-bottom: 1; }
        #cell { border: none; border-top: solid $border-blurred; padding: 0 2; height: 3; }
        #cell:focus { border: none; border-top: solid $primary; height: 50%; }
        &.-short #about { margin: 0; max-height: 1; }
        &.-short #cell { height: 2; }
    }
    """
    AUTO_FOCUS = ""
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("f5", "read", "Read again", id="app.preview"),
        Binding("w", "window", "Choose a window"),
        Binding("enter", "zoom", "The whole value"),
    ]

    def __init__(self, loaded: Loaded, window_start: str) -> None:
        super().__init__("Preview", loaded)
        self.rows = Rows()
        self._windowed = loaded.needs_backfill or loaded.backfill.window is not None
        self._start = Input(window_start, placeholder="YYYY-MM-DD", compact=True, max_length=64)
        self._about = Pane(id="about")
        self._cell = Pane(id="cell")

    def compose(self) -> ComposeResult:
        with self.frame:
            if self._windowed:
                yield HorizontalGroup(Label("Window from"), self._start, id="window")
            yield from (self.said, self._about, self.rows, self._cell)

    def on_mount(self) -> None:
        self.action_read()

    def on_input_submitted(self) -> None:
        self.action_read()

    def on_rows_moved(self) -> None:
        rows = self.rows
        if rows.preview.rows:
            column, value = rows.preview.columns[rows.column], rows.preview.rows[rows.row][rows.column]
            place = f"row {rows.row + 1}, column {rows.column + 1:,} of {len(rows.preview.columns):,}"
            shown = (
                shorten(literal(value, keep="\n"), _LONGEST_VALUE)
                if value and len(value) > _LONGEST_VALUE
                else value
            )
            title = f" {shorten(literal(column.name), 60)} · {place} "
            self._cell.draw(title, lambda palette, _: cell_text(shown, palette, keep="\n"))

    def action_window(self) -> None:
        if self._windowed:
            self._start.focus()

    def action_zoom(self) -> None:
        if self._cell.display:
            (self.rows if self._cell.has_focus else self._cell).focus()

    @work(exclusive=True)
    async def action_read(self) -> None:
        self._about.display = self.rows.display = self._cell.display = False
        start = self._start.value.strip() if self._windowed else ""
        if self.loaded.needs_backfill and not start:
            self._ask_for_window()
            return
        read = partial(
            preview,
            self.loaded.path,
            self.loaded.text,
            self.loaded.choices,
            limit=_ROWS,
            window_start=start or None,
        )
        found = await self.wait_for("Reading the first rows. Nothing is written.", read)
        window = ["w window"] if self._windowed else []
        self.offer(
            *(["←↑↓→ move", "enter value"] if found and found.rows else []),
            *window,
            f"{Palette.of(self.app).keys.hint('app.preview', 'f5')} again",
            "esc close",
        )
        if found:
            self._show(found)

    def _ask_for_window(self) -> None:
        words = "This config reads a range of time. Type the start of a window, then press enter."
        self.said.display = True
        self.said.draw("", lambda palette, _: Text(words, palette.muted))
        self.offer("enter read", "esc close")
        self._start.focus()

    def _show(self, found: Preview) -> None:
        self._about.display = self.rows.display = True
        self._cell.display = bool(found.rows and found.columns)
        self._about.draw("", partial(_draw_about, found))
        self.rows.show(found)
        self.rows.focus()


def _draw_about(found: Preview, palette: Palette, _: int) -> Text:
    note = quoted(found.note, palette.muted)
    return stack([note, *(quoted(f"! {warning}", palette.warn) for warning in found.warnings)])
