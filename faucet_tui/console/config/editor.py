"""A YAML editor that marks problems where they are."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import ClassVar

from rich.segment import Segment
from rich.style import Style
from rich.text import Text
from textual.binding import Binding, BindingType
from textual.events import Key
from textual.geometry import Offset
from textual.strip import Strip
from textual.widgets import TextArea
from textual.widgets.text_area import Edit, EditResult, TextAreaTheme

from faucet_tui.config.diagnostics import Diagnostic
from faucet_tui.console.config.problems import mark_of
from faucet_tui.console.config.spelling import editable, pictured
from faucet_tui.console.palette import Palette

# Strings keep the text colour, so that the tokens inside them stand out.
_HIGHLIGHTS = """
(block_mapping_pair key: (flow_node) @key)
(flow_pair key: (flow_node) @key)
[(boolean_scalar) (null_scalar) (integer_scalar) (float_scalar)] @constant
[(anchor) (alias) (tag)] @constant
["," "-" ":" ">" "|" "[" "]" "{" "}" "---"] @punctuation
(comment) @comment
"""
_TOKEN = re.compile(r"\$\{[^${}]*\}")
_UNDERLINE = Style(underline=True)
_MARK_WIDTH = 2
# Each keystroke highlights the whole text again.
_LONGEST_HIGHLIGHTED = 100_000
# tree-sitter-yaml overruns a buffer, and takes the process down, at about 250 levels of nesting.
_TOO_DEEP = re.compile(r"^[ \t?:-]{100}", re.MULTILINE)


class Editor(TextArea):
    DEFAULT_CSS = """
    Editor {
        border: round $border-blurred; padding: 0; background: $background;
        border-subtitle-color: $foreground-muted;
        &:focus { border: round $primary; }
        & .text-area--gutter { color: $foreground-disabled; }
        & .text-area--cursor-line { background: $surface; }
        & .text-area--cursor-gutter { color: $foreground; background: $surface; text-style: none; }
        & .text-area--matching-bracket { background: $panel; }
    }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("ctrl+z", "undo", "Undo", show=False, tooltip="Take back an edit, or a reload from disk"),
        Binding("ctrl+y", "redo", "Redo", show=False, tooltip="Make it again"),
    ]

    def __init__(self) -> None:
        self._marks: dict[int, list[Diagnostic]] = {}
        super().__init__(tab_behavior="indent", show_line_numbers=True, read_only=True)
        self.indent_width = 2
        self.cursor_blink = False
        self.update_highlight_query("yaml", _HIGHLIGHTS)

    def on_mount(self) -> None:
        self._follow_theme()
        self.app.theme_changed_signal.subscribe(self, lambda _: self._follow_theme())

    def show_text(self, text: str) -> None:
        """Replace everything, keeping the cursor's place. Undo brings back any earlier text."""
        cursor = self.cursor_location
        language = "yaml" if _can_highlight(text) else None
        if language != self.language:
            self.load_text("")
            self.language = language
        if self.text:
            self.history.checkpoint()
            self.replace(text, (0, 0), self.document.end)
        else:
            self.load_text(text)
        self.move_cursor(cursor)

    def mark(self, diagnostics: Sequence[Diagnostic]) -> None:
        """Underline each, on its first line."""
        marks = defaultdict(list)
        for each in sorted(diagnostics, key=lambda each: each.severity != "error"):
            marks[min(each.line, self.document.line_count) - 1].append(each)
        self._marks = dict(marks)
        self.notify_style_update()
        self.refresh()

    def edit(self, edit: Edit) -> EditResult:
        edit.text = editable(edit.text)
        before, after = (
            self.get_text_range((0, 0), edit.top),
            self.get_text_range(edit.bottom, self.document.end),
        )
        if self.language and not _can_highlight(before + edit.text + after):
            selection, self.language = self.selection, None
            self.selection = selection
        return super().edit(edit)

    def on_text_area_selection_changed(self) -> None:
        row, column = self.cursor_location
        self.border_subtitle = f"{row + 1}:{column + 1}"

    def on_key(self, event: Key) -> None:
        if event.key == "enter" and not self.read_only:
            event.stop()
            event.prevent_default()
            row, column = min(self.selection)
            before = self.document[row][:column]
            indent = len(before) - len(before.lstrip(" ")) + (2 if before.rstrip().endswith(":") else 0)
            self.replace("\n" + " " * indent, *self.selection, maintain_selection_offset=False)

    @property
    def gutter_width(self) -> int:
        return super().gutter_width + _MARK_WIDTH + 1

    def get_line(self, line_index: int) -> Text:
        line = Text(pictured(self.document[line_index]), end="", no_wrap=True)
        line.highlight_regex(_TOKEN, Palette.of(self.app).good)
        for each in self._marks.get(line_index, ()):
            start = max(0, min(each.column, len(line)) - 1)
            end = each.end_column - 1 if each.end_line == each.line else len(line)
            line.stylize(_UNDERLINE, start, max(end, start + 1))
        return line

    def render_line(self, y: int) -> Strip:
        strip = super().render_line(y)
        offset = y + self.scroll_offset.y
        if not self._marks or offset >= self.wrapped_document.height:
            return strip
        row, column = self.wrapped_document.offset_to_location(Offset(0, offset))
        if row not in self._marks:
            return strip
        symbol, colour = mark_of(self._marks[row][0].severity, Palette.of(self.app))
        gutter_style = next(iter(strip)).style or Style()
        # Syntax colours are laid over those of get_line, so the problem's colour goes on last.
        rest = (
            Segment(text, style + colour if style and style.underline else style)
            for text, style, _ in strip.crop(_MARK_WIDTH)
        )
        return Strip([Segment("  " if column else f" {symbol}", gutter_style + colour), *rest])

    def _follow_theme(self) -> None:
        palette = Palette.of(self.app)
        syntax = {
            "key": palette.accent,
            "constant": palette.info,
            "punctuation": palette.muted,
            "comment": palette.muted + Style(italic=True),
        }
        self.register_theme(TextAreaTheme("console", cursor_style=Style(reverse=True), syntax_styles=syntax))
        self.theme = "console"
        self.notify_style_update()


def _can_highlight(text: str) -> bool:
    return len(text) <= _LONGEST_HIGHLIGHTED and not _TOO_DEEP.search(text)
