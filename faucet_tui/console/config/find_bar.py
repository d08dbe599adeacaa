"""Shows the one-line bar that finds text or goes to a line."""

import re
from bisect import bisect_left
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal
from textual.content import Content
from textual.widgets import Input, Static
from textual.widgets.text_area import Selection

from faucet_tui.console.config.editor import Editor
from faucet_tui.console.widgets.hints import hint_line

_LINE_COLUMN = re.compile(r" *([0-9]{1,9})(?::([0-9]{0,9}))? *")


class FindBar(Horizontal):
    DEFAULT_CSS = """
    FindBar {
        display: none; height: 1; background: $surface;
        & > Static { width: auto; padding: 0 1; }
        & > Input, & > Input:focus { width: 1fr; background: $surface; background-tint: transparent; }
    }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("down", "step(1)", show=False),
        Binding("up", "step(-1)", show=False),
        Binding("escape", "leave", show=False),
    ]

    def __init__(self, editor: Editor) -> None:
        super().__init__()
        self._editor = editor
        self._label = Static()
        self._field = Input(compact=True)
        self._result = Static()
        self._finding = True
        self._last_query = ""
        self._origin = Selection()

    def compose(self) -> ComposeResult:
        yield from (self._label, self._field, self._result)

    def find(self) -> None:
        if self.display and self._finding:
            self.action_step(1)
            return
        selected = self._editor.selected_text
        self._open("Find", selected if selected and "\n" not in selected else self._last_query, finding=True)

    def go_to_line(self) -> None:
        self._open("Go to line", "", finding=False)

    def on_input_changed(self, event: Input.Changed) -> None:
        event.stop()
        if self.display:
            self._apply_input()

    def on_input_submitted(self, event: Input.Submitted) -> None:
        event.stop()
        if self._finding:
            self.action_step(1)
        elif self._go_to_position():
            self._close()

    def on_descendant_blur(self) -> None:
        # The whole terminal losing the focus is no reason to close.
        if self.app.app_focus and self.screen.focused is not self._field:
            self._hide()

    def action_step(self, step: int) -> None:
        if self._finding:
            self._seek(self._editor.selection, step)

    def action_leave(self) -> None:
        if not self._finding:
            self._editor.selection = self._origin
        self._close()

    def _open(self, label: str, value: str, *, finding: bool) -> None:
        self._finding, self._origin = finding, self._editor.selection
        self._label.update(Content.styled(label, "bold $primary"))
        self._field.value = value
        self._field.select_all()
        self.display = True
        # At once: `focus` waits a turn, and what is typed meanwhile would go into the config.
        self.screen.set_focus(self._field)
        self._apply_input()

    def _close(self) -> None:
        self.screen.set_focus(self._editor)
        self._hide()

    def _hide(self) -> None:
        self.display = False
        self._editor.highlight_matches(None)

    def _apply_input(self) -> None:
        if self._finding:
            self._last_query = self._field.value
            self._seek(self._origin, 0)
        else:
            self._editor.highlight_matches(None)
            self._go_to_position()

    def _seek(self, since: Selection, step: int) -> None:
        """Selects the match `step` away from `since`. A query with a capital letter is case-sensitive."""
        editor, query = self._editor, self._field.value
        pattern = re.compile(re.escape(query), re.IGNORECASE if query.islower() else 0) if query else None
        starts = [found.start() for found in pattern.finditer(editor.text)] if pattern else []
        editor.highlight_matches(pattern)
        if not starts:
            editor.selection = self._origin
            self._show_result("no match" if query else "", "esc close", "$error")
            return
        at = (bisect_left(starts, editor.index_of(min(since))) + step) % len(starts)
        self._select(editor.location_of(starts[at]), editor.location_of(starts[at] + len(query)))
        self._show_result(f"{at + 1:,} of {len(starts):,}", "↓ next · ↑ previous · esc close")

    def _go_to_position(self) -> bool:
        """Moves the cursor to the typed line, clamped to the text, and tells whether the input is valid."""
        document, position = self._editor.document, _LINE_COLUMN.fullmatch(self._field.value)
        if position is None:
            self._editor.selection = self._origin
            colour = "$error" if self._field.value else "$foreground"
            self._show_result(f"a number from 1 to {document.line_count}", "esc cancel", colour)
            return False
        row = max(1, min(int(position[1]), document.line_count)) - 1
        line = document[row]
        column = (
            min(max(0, int(position[2]) - 1), len(line)) if position[2] else len(line) - len(line.lstrip())
        )
        self._select((row, column), (row, column))
        self._show_result(f"{row + 1:,} of {document.line_count:,}", "enter go · esc cancel")
        return True

    def _select(self, start: tuple[int, int], end: tuple[int, int]) -> None:
        editor = self._editor
        top = editor.scroll_offset.y
        editor.selection = Selection(start, end)
        if editor.scroll_offset.y != top:
            editor.scroll_cursor_visible(center=True)

    def _show_result(self, result: str, keys: str, colour: str = "$foreground") -> None:
        self._result.update(Content.assemble((result, f"bold {colour}"), "  ", hint_line(keys)))
