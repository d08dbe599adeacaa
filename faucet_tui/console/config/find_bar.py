"""The one-line bar that finds text, or goes to a line."""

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

_PLACE = re.compile(r" *([0-9]{1,9})(?::([0-9]{0,9}))? *")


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
        self._outcome = Static()
        self._finding = True
        self._last_sought = ""
        self._origin = Selection()

    def compose(self) -> ComposeResult:
        yield from (self._label, self._field, self._outcome)

    def find(self) -> None:
        if self.display and self._finding:
            self.action_step(1)
            return
        selected = self._editor.selected_text
        self._open("Find", selected if selected and "\n" not in selected else self._last_sought, finding=True)

    def go_to_line(self) -> None:
        self._open("Go to line", "", finding=False)

    def on_input_changed(self, event: Input.Changed) -> None:
        event.stop()
        if self.display:
            self._follow()

    def on_input_submitted(self, event: Input.Submitted) -> None:
        event.stop()
        if self._finding:
            self.action_step(1)
        elif self._go():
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
        self._follow()

    def _close(self) -> None:
        self.screen.set_focus(self._editor)
        self._hide()

    def _hide(self) -> None:
        self.display = False
        self._editor.light_up(None)

    def _follow(self) -> None:
        if self._finding:
            self._last_sought = self._field.value
            self._seek(self._origin, 0)
        else:
            self._editor.light_up(None)
            self._go()

    def _seek(self, since: Selection, step: int) -> None:
        """Select the match `step` away from `since`. Case matters once a capital is typed."""
        editor, sought = self._editor, self._field.value
        pattern = re.compile(re.escape(sought), re.IGNORECASE if sought.islower() else 0) if sought else None
        starts = [found.start() for found in pattern.finditer(editor.text)] if pattern else []
        editor.light_up(pattern)
        if not starts:
            editor.selection = self._origin
            self._say("no match" if sought else "", "esc close", "$error")
            return
        at = (bisect_left(starts, editor.index_of(min(since))) + step) % len(starts)
        self._select(editor.location_of(starts[at]), editor.location_of(starts[at] + len(sought)))
        self._say(f"{at + 1:,} of {len(starts):,}", "↓ next · ↑ previous · esc close")

    def _go(self) -> bool:
        """Whether the field names a place. One past the end means the end."""
        document, place = self._editor.document, _PLACE.fullmatch(self._field.value)
        if place is None:
            self._editor.selection = self._origin
            colour = "$error" if self._field.value else "$foreground"
            self._say(f"a number from 1 to {document.line_count}", "esc cancel", colour)
            return False
        row = max(1, min(int(place[1]), document.line_count)) - 1
        line = document[row]
        column = min(max(0, int(place[2]) - 1), len(line)) if place[2] else len(line) - len(line.lstrip())
        self._select((row, column), (row, column))
        self._say(f"{row + 1:,} of {document.line_count:,}", "enter go · esc cancel")
        return True

    def _select(self, start: tuple[int, int], end: tuple[int, int]) -> None:
        editor = self._editor
        top = editor.scroll_offset.y
        editor.selection = Selection(start, end)
        if editor.scroll_offset.y != top:
            editor.scroll_cursor_visible(center=True)

    def _say(self, outcome: str, keys: str, colour: str = "$foreground") -> None:
        self._outcome.update(Content.assemble((outcome, f"bold {colour}"), "  ", (keys, "$foreground-muted")))
