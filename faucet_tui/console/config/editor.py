"""Edits YAML, keeps the file's exact text, and marks problems where they are."""

import re
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Iterator, Sequence
from difflib import SequenceMatcher
from typing import ClassVar

from rich.segment import Segment
from rich.style import Style
from rich.text import Text
from textual.binding import Binding, BindingType
from textual.cache import LRUCache
from textual.events import Key, Paste
from textual.geometry import Offset, Region
from textual.strip import Strip
from textual.widgets import TextArea
from textual.widgets.text_area import Edit, EditResult, Selection, TextAreaTheme

from faucet_tui.config.syntax.diagnostics import Diagnostic, Fix
from faucet_tui.console.config.problems import mark_of
from faucet_tui.console.palette import Palette
from faucet_tui.console.widgets.yaml import block_scalar_rows, highlight_line, opens_block_scalar
from faucet_tui.core.text import printable

_BOM = "\ufeff"
_LINE_END = re.compile(r"(\r\n|\r|\n)")
_CONTROLS = [code for code in range(0x2070) if printable(chr(code), keep="\t\n") != chr(code)]
# Plane 13 is unassigned, so text has no character there to be mistaken for a placeholder.
_PLACEHOLDERS = {code: 0xD0000 + code for code in _CONTROLS}
_ORIGINALS = {placeholder: code for code, placeholder in _PLACEHOLDERS.items()}
_SYMBOLS = {
    placeholder: 0x2400 + code if code < 0x20 else 0xFFFD for code, placeholder in _PLACEHOLDERS.items()
}

_KEY_IN_LIST = re.compile(r" *(?:- +)+(?=[\w.-]+:(?: |$))")
_OPENS_BLOCK = re.compile(r"^[^#]*:(?: +#.*| *)$")
_BRACKET = re.compile(r"[][(){}]")
_UNDERLINE = Style(underline=True)
_CURRENT_MATCH = Style(reverse=True)
_MARK_WIDTH = 2
_INDENT = "  "


def editable(text: str) -> str:
    """Normalises line ends to line feeds, and replaces each control character with a placeholder."""
    return _LINE_END.sub("\n", text).translate(_PLACEHOLDERS)


def with_control_symbols(line: str) -> str:
    """Replaces each placeholder in an editable line with a visible symbol, one cell wide."""
    return line.translate(_SYMBOLS)


class TextFormat:
    """Remembers a file's BOM, line ends and control characters, to restore them on save.

    TextArea supports one kind of line end, splits lines at form feeds and the like, and would send control
    characters to the terminal. So it is given plain lines, and the rest is put back afterwards.
    """

    def __init__(self, original: str) -> None:
        self._bom = _BOM if original.startswith(_BOM) else ""
        body = original.removeprefix(_BOM)
        self.editable = editable(body)
        parts = _LINE_END.split(body)
        self._originals, ends = parts[::2], parts[1::2]
        self._default_end = Counter(ends).most_common(1)[0][0] if ends else "\n"
        self._ends = [*ends, self._default_end]

    def restore(self, edited: str) -> str:
        """Returns the text to save. Untouched lines are exact, and new ones get the commonest line end."""
        before, after = self.editable.split("\n"), edited.split("\n")
        lines = [line.translate(_ORIGINALS) for line in after]
        ends = [self._default_end] * len(after)
        for old, new in _matching_lines(before, after):
            ends[new] = self._ends[old]
            if before[old] == after[new]:
                lines[new] = self._originals[old]
        ends[-1] = ""
        return self._bom + "".join(line + end for line, end in zip(lines, ends, strict=True))


def _matching_lines(before: list[str], after: list[str]) -> Iterator[tuple[int, int]]:
    """Yields the old and new index of each line that was kept or rewritten."""
    head = _common_prefix(before, after)
    tail = _common_prefix(before[head:][::-1], after[head:][::-1])
    yield from ((at, at) for at in range(head))
    yield from ((len(before) - at, len(after) - at) for at in range(1, tail + 1))
    middle = SequenceMatcher(None, before[head : len(before) - tail], after[head : len(after) - tail])
    for _, old, old_end, new, new_end in middle.get_opcodes():
        yield from zip(range(head + old, head + old_end), range(head + new, head + new_end), strict=False)


def _common_prefix(before: list[str], after: list[str]) -> int:
    differing = (at for at, (old, new) in enumerate(zip(before, after, strict=False)) if old != new)
    return next(differing, min(len(before), len(after)))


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
        Binding("ctrl+z", "undo", "Undo", show=False, tooltip="Take back an edit, a fix, or a reload"),
        Binding("ctrl+y", "redo", "Redo", show=False, tooltip="Make it again"),
        Binding("tab", "indent", "Indent", show=False, tooltip="At the cursor, or the selected lines"),
        Binding("shift+tab", "outdent", "Outdent", show=False, tooltip="The line, or the selected lines"),
        Binding("alt+a", "select_everything", "Select all", show=False, tooltip="Select the whole text"),
        Binding("enter", "new_line", show=False),
        Binding("escape", "deselect", show=False),
    ]

    def __init__(self) -> None:
        self._marks: dict[int, list[Diagnostic]] = {}
        self._search_pattern: re.Pattern[str] | None = None
        self._block_scalar_rows: set[int] | None = None
        self._strip_cache: LRUCache[tuple[object, ...], Strip] = LRUCache(512)
        self._widths = (0, 0)
        self._just_entered: tuple[int, int] | None = None
        """Where enter left the cursor, if that was the last key."""
        self._indented_by_hand: int | None = None
        self.key_filter: Callable[[Key], Awaitable[bool]] | None = None
        """Sees each key before the editor does, and returns whether it handled the key."""
        super().__init__(tab_behavior="indent", show_line_numbers=True, read_only=True)
        self.indent_width = len(_INDENT)
        self.cursor_blink = False

    def on_mount(self) -> None:
        self._apply_theme()
        self.app.theme_changed_signal.subscribe(self, lambda _: self._apply_theme())

    def on_resize(self) -> None:
        # The list of problems grows over the lines that are being typed.
        self.call_after_refresh(self.scroll_cursor_visible)

    @property
    def cursor_index(self) -> int:
        return self.index_of(self.cursor_location)

    def index_of(self, location: tuple[int, int]) -> int:
        row, column = location
        return sum(map(len, self.document.lines[:row])) + row + column

    def location_of(self, index: int) -> tuple[int, int]:
        text = self.text
        return text.count("\n", 0, index), index - text.rfind("\n", 0, index) - 1

    def show_text(self, text: str) -> None:
        """Replaces all the text and keeps the cursor's position. Undo restores the earlier text."""
        cursor = self.cursor_location
        if self.text:
            self.rewrite(text, (0, 0), self.document.end)
        else:
            self.load_text(text)
        self.move_cursor(cursor)

    def rewrite(self, text: str, start: tuple[int, int], end: tuple[int, int]) -> None:
        """Replaces a range as one undo step, and leaves the cursor after it."""
        self.history.checkpoint()
        self.replace(text, start, end, maintain_selection_offset=False)
        self.history.checkpoint()

    def apply(self, fix: Fix) -> None:
        start, end = (fix.line - 1, fix.column - 1), (fix.end_line - 1, fix.end_column - 1)
        self.rewrite(fix.text, start, end)

    def mark(self, diagnostics: Sequence[Diagnostic]) -> None:
        """Underlines each diagnostic on its first line, and marks it in the gutter."""
        marks = defaultdict(list)
        for each in sorted(diagnostics, key=lambda each: each.severity != "error"):
            marks[min(each.line, self.document.line_count) - 1].append(each)
        if marks != self._marks:
            self._marks = dict(marks)
            # Only TextArea's own cache has the marked rows.
            super().notify_style_update()
            self.refresh()

    def highlight_matches(self, pattern: re.Pattern[str] | None) -> None:
        self._search_pattern = pattern
        self._redraw()

    def edit(self, edit: Edit) -> EditResult:
        edit.text = editable(edit.text)
        return super().edit(edit)

    def update_suggestion(self) -> None:
        # TextArea calls this after every change of the text, before it draws.
        self._block_scalar_rows = None

    async def on_key(self, event: Key) -> None:
        entered, self._just_entered = self._just_entered, None
        if event.key == "space" and entered and self.selection == Selection.cursor(entered):
            # A user who types their own indentation gets no automatic one, here or on the next line.
            self._indented_by_hand = entered[0]
            self.delete((entered[0], 0), entered)
        used = self.key_filter is not None and await self.key_filter(event)
        if used or await self._run_binding(event):
            event.stop().prevent_default()

    def on_paste(self, event: Paste) -> None:
        """Drops the automatic indentation before a block of lines, or an indented one, which has its own."""
        entered, self._just_entered = self._just_entered, None
        has_its_own = event.text.startswith(" ") or "\n" in event.text.replace("\r", "\n").rstrip("\n")
        if entered and has_its_own and self.selection == Selection.cursor(entered):
            self.selection = Selection((entered[0], 0), entered)

    async def _run_binding(self, event: Key) -> bool:
        """Runs the editor's binding for the key, before TextArea can take enter, tab or escape for itself."""
        return event.key in _ACTIONS and await self.app.run_action(_ACTIONS[event.key], self)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        # The first two are TextArea's f6 and f7, which the console has other uses for.
        disabled = action in ("select_line", "select_all")
        return not (disabled or (self.read_only and action in ("new_line", "indent", "outdent")))

    def action_select_everything(self) -> None:
        self.select_all()

    async def action_deselect(self) -> None:
        if self.selection.is_empty:
            await self.app.run_action("leave_field")
        self.move_cursor(self.cursor_location)

    def action_new_line(self) -> None:
        (row, column), end = sorted(self.selection)
        before = self.document[row][:column]
        item = _KEY_IN_LIST.match(before)
        indent = " " * (item.end() if item else _indent_of(before))
        if _OPENS_BLOCK.match(before) or opens_block_scalar(before):
            indent += _INDENT
        if row == self._indented_by_hand:
            indent = ""
        start = (row, column if before.strip(" ") else 0)
        self.replace("\n" + indent, start, end, maintain_selection_offset=False)
        self._just_entered, self._indented_by_hand = self.cursor_location, None

    def action_delete_left(self) -> None:
        row, column = self.cursor_location
        if self.selection.is_empty and not self.read_only and 0 < column <= _indent_of(self.document[row]):
            self.delete((row, (column - 1) // len(_INDENT) * len(_INDENT)), (row, column))
        else:
            super().action_delete_left()

    def action_indent(self) -> None:
        if self.selection.is_empty:
            self.insert(_INDENT[self.cursor_location[1] % len(_INDENT) :])
        else:
            self._shift(lambda line: line and _INDENT + line)

    def action_outdent(self) -> None:
        self._shift(lambda line: line[min(len(_INDENT), _indent_of(line)) :])

    def _shift(self, moved: Callable[[str], str]) -> None:
        (top, _), (bottom, column) = sorted(self.selection)
        lines = self.document.lines[top : bottom + (column > 0 or top == bottom)]
        growth = {row: len(moved(line)) - len(line) for row, line in enumerate(lines, top)}
        ends = [(row, column and max(0, column + growth.get(row, 0))) for row, column in self.selection]
        if any(growth.values()):
            self.rewrite("\n".join(map(moved, lines)), (top, 0), (max(growth), len(lines[-1])))
            self.selection = Selection(*ends)

    def on_text_area_selection_changed(self) -> None:
        row, column = self.cursor_location
        self.border_subtitle = f"{row + 1}:{column + 1}"

    @property
    def gutter_width(self) -> int:
        return super().gutter_width + _MARK_WIDTH + 1

    def get_line(self, line_index: int) -> Text:
        palette = Palette.of(self.app)
        line = Text(with_control_symbols(self.document[line_index]), end="", no_wrap=True)
        highlight_line(line, palette, in_block_scalar=self._in_block_scalar(line_index))
        for each in reversed(self._marks.get(line_index, ())):
            start = max(0, min(each.column, len(line)) - 1)
            end = each.end_column - 1 if each.end_line == each.line else len(line)
            line.stylize(_UNDERLINE + mark_of(each.severity, palette)[1], start, max(end, start + 1))
        for found in self._search_pattern.finditer(line.plain) if self._search_pattern else ():
            current = self.selection == Selection((line_index, found.start()), (line_index, found.end()))
            line.stylize(
                _CURRENT_MATCH + palette.warn if current else palette.selected + _UNDERLINE, *found.span()
            )
        return line

    def notify_style_update(self) -> None:
        self._strip_cache.clear()
        super().notify_style_update()

    def render_lines(self, crop: Region) -> list[Strip]:
        self._widths = self.wrap_width, self.gutter_width
        return super().render_lines(crop)

    def render_line(self, y: int) -> Strip:
        # TextArea draws every row again at each key, and each at a cost that grows with the file.
        row, column = self.wrapped_document.offset_to_location(Offset(0, y + self.scroll_offset.y))
        line, (top, bottom) = self.document[row], sorted(self.selection)
        selected, last = top[0] <= row <= bottom[0], row == self.document.line_count - 1
        if selected or last or row in self._marks or _BRACKET.search(line):
            return self._draw(y, row, column)
        breaks = tuple(self.wrapped_document.get_offsets(row))
        key = (row, column, line, breaks, self._in_block_scalar(row), self._widths)
        if (strip := self._strip_cache.get(key)) is None:
            strip = self._strip_cache[key] = self._draw(y, row, column)
        return strip

    def _in_block_scalar(self, row: int) -> bool:
        if self._block_scalar_rows is None:
            self._block_scalar_rows = block_scalar_rows(self.document.lines)
        return row in self._block_scalar_rows

    def _draw(self, y: int, row: int, column: int) -> Strip:
        strip = super().render_line(y)
        if column or row not in self._marks or y + self.scroll_offset.y >= self.wrapped_document.height:
            return strip
        symbol, style = mark_of(self._marks[row][0].severity, Palette.of(self.app))
        gutter_style = next(iter(strip)).style or Style()
        return Strip([Segment(f" {symbol}", gutter_style + style), *strip.crop(_MARK_WIDTH)])

    def _apply_theme(self) -> None:
        self.register_theme(TextAreaTheme("console", cursor_style=Style(reverse=True)))
        self.theme = "console"
        self._redraw()

    def _redraw(self) -> None:
        self.notify_style_update()
        self.refresh()


_ACTIONS = {each.key: each.action for each in Binding.make_bindings([*TextArea.BINDINGS, *Editor.BINDINGS])}


def _indent_of(line: str) -> int:
    return len(line) - len(line.lstrip(" "))
