"""Shows completions in a pop-up list at the cursor."""

import asyncio
from dataclasses import dataclass
from pathlib import Path

from rich.cells import cell_len
from textual.content import Content
from textual.events import Key
from textual.geometry import Offset
from textual.widget import Widget
from textual.widgets import OptionList

from faucet_tui.config.assist.completion import ColumnsAt, Completion, Completions, complete
from faucet_tui.console.config.editor import Editor
from faucet_tui.console.escaping import sanitize

_DEBOUNCE_S = 0.04
_MAX_LISTED = 60
_MAX_HEIGHT = 8
_MAX_WIDTH = 68
_BORDER = 2
_PADDING = 1
_MOVES = {"up": "cursor_up", "down": "cursor_down", "pageup": "page_up", "pagedown": "page_down"}


@dataclass(frozen=True, slots=True)
class _Candidates:
    text: str
    index: int
    found: Completions

    @property
    def typed(self) -> str:
        return self.text[self.found.start : self.index]

    @property
    def finished(self) -> bool:
        """Tells whether the word at the cursor may be complete: a choice, a number or a new path."""
        word = self.text[self.found.start : self.found.end]
        return word[:1].isdigit() or any(
            word.strip("'\"") == each.label or each.detail in ("file", "folder") for each in self.found.items
        )


class Suggestions(OptionList, can_focus=False):
    """Lists completions. The editor keeps the focus, and passes its keys to `consume_key`."""

    DEFAULT_CSS = """
    Suggestions {
        display: none; layer: above; position: absolute; padding: 0; max-height: initial;
        border: round $primary 60%; background: $surface; border-subtitle-color: $foreground-muted;
        text-wrap: nowrap; text-overflow: ellipsis;
        & > .option-list--option { padding: 0 1; }
        & > .option-list--option-highlighted { background: $primary 30%; text-style: bold; }
        &:nocolor > .option-list--option-highlighted { text-style: reverse; }
    }
    """

    def __init__(self, path: Path, editor: Editor, columns_at: ColumnsAt) -> None:
        super().__init__()
        self._columns_at = columns_at
        self._path = path
        self._editor = editor
        self._candidates: _Candidates | None = None
        self._widest = 0
        self._wanted = False
        """Whether the last key was one that opens or updates the list."""
        self._explicit = False
        """Whether the user opened the list or moved in it, rather than it opening by itself."""
        self._stale = asyncio.Event()
        editor.key_filter = self.consume_key

    def on_mount(self) -> None:
        self.run_worker(self._follow_typing())
        self.watch(self._editor, "scroll_y", self._reposition, init=False)

    async def consume_key(self, event: Key) -> bool:
        """Handles a key of the editor, and tells whether the list consumed it."""
        key, candidates = event.key, self._candidates
        if event.is_printable or key == "backspace":
            self._wanted, self._explicit = True, False
            self._stale.set()
            return False
        if key in ("ctrl+space", "ctrl+@"):
            await self.open()
            return True
        if key == "tab" and self._wanted and self._past_indent and not self._is_current(candidates):
            # Typed ahead of the list. Later keys wait, so the outcome is the same at any speed.
            await self._refresh()
            candidates = self._candidates
        if candidates and self._is_current(candidates):
            if key in _MOVES:
                self._explicit = True
                await self.run_action(_MOVES[key])
                self._show_key_hint(candidates)
                return True
            if key == "tab" or (key == "enter" and self._enter_accepts(candidates)):
                self._accept(candidates, self.highlighted or 0)
                return True
        self.close()
        return key == "escape" and candidates is not None

    async def open(self) -> None:
        self._wanted = self._explicit = True
        await self._refresh()
        if self._candidates is None:
            self.notify("Nothing to suggest here.", timeout=2)

    def close(self) -> None:
        self._wanted = self._explicit = False
        self._show(None)

    def cursor_moved(self) -> None:
        """Closes the list if the cursor moved other than by typing, such as by a click or a paste."""
        if self._candidates and not self._stale.is_set() and not self._is_current(self._candidates):
            self.close()

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        event.stop()
        if self._candidates and self._is_current(self._candidates):
            self._accept(self._candidates, event.option_index)

    async def _follow_typing(self) -> None:
        while True:
            await self._stale.wait()
            await asyncio.sleep(_DEBOUNCE_S)
            if not self._wanted or await self._refresh():
                self._stale.clear()

    async def _refresh(self) -> bool:
        """Computes the completions, and returns False if the text changed in the meantime."""
        editor = self._editor
        text, index = editor.text, editor.cursor_index
        found = await asyncio.to_thread(complete, text, index, self._path, self._columns_at)
        candidates = _Candidates(text, index, found)
        if not self._is_current(candidates):
            return False
        possible = self._wanted and candidates.found.items and not editor.read_only
        self._show(candidates if possible and (self._explicit or self._worth_opening(candidates)) else None)
        return True

    def _worth_opening(self, candidates: _Candidates) -> bool:
        return self._past_indent and [each.insert for each in candidates.found.items] != [candidates.typed]

    @property
    def _past_indent(self) -> bool:
        """Tells whether the cursor is past the indentation, where tab and the arrows are the editor's."""
        row, column = self._editor.cursor_location
        return bool(self._editor.document[row][:column].strip())

    def _is_current(self, candidates: _Candidates | None) -> bool:
        editor = self._editor
        return candidates is not None and (candidates.index, candidates.text) == (
            editor.cursor_index,
            editor.text,
        )

    def _enter_accepts(self, candidates: _Candidates) -> bool:
        return self._explicit or (bool(candidates.typed) and not candidates.finished)

    def _accept(self, candidates: _Candidates, at: int) -> None:
        editor, found = self._editor, candidates.found
        item = found.items[at]
        self.close()
        editor.rewrite(item.insert, editor.location_of(found.start), editor.location_of(found.end))
        if item.cursor is not None:
            editor.move_cursor(editor.location_of(found.start + item.cursor))
        if editor.text[: editor.cursor_index].endswith((" ", "/", ".")):
            # A key leads on to its values, and a folder to its files.
            self._wanted = True
            self._stale.set()

    def _show(self, candidates: _Candidates | None) -> None:
        if candidates is not None and candidates != self._candidates:
            items = candidates.found.items[:_MAX_LISTED]
            rows = _rows(items)
            self.set_options(rows)
            self.highlighted = next(
                (at for at, each in enumerate(items) if each.label == candidates.typed), 0
            )
            self._widest = max(row.cell_length for row in rows)
        if candidates is not None:
            self._show_key_hint(candidates)
        self._candidates = candidates
        self.display = candidates is not None
        self._reposition()

    def _show_key_hint(self, candidates: _Candidates) -> None:
        more = len(candidates.found.items) - _MAX_LISTED
        keys = "tab or enter" if self._enter_accepts(candidates) else "tab"
        self.border_subtitle = f"{keys} accepts" + (f" · type for {more} more" if more > 0 else "")

    def _reposition(self) -> None:
        """Puts the list under the word, or above it if there is more room there, inside the tab."""
        if self._candidates is None:
            return
        area = self.query_ancestor("ConfigTab", Widget).content_region
        x, y = self._editor.cursor_screen_offset - area.offset
        y = max(0, min(y, area.height - 1))
        below = area.height - y - 1
        height = min(self.option_count, _MAX_HEIGHT) + _BORDER
        # It covers the help and the problems only if it must.
        under = y + height < self._editor.region.bottom - area.y or (y < height and below >= y)
        height = min(height, below if under else y)
        width = min(max(self._widest + 2 * _PADDING + _BORDER + 1, 28), _MAX_WIDTH, area.width)
        left = max(0, min(x - cell_len(self._candidates.typed) - _PADDING - 1, area.width - width))
        self.styles.width, self.styles.height = width, height
        self.offset = Offset(left, y + 1 if under else y - height)


def _rows(items: list[Completion]) -> list[Content]:
    labels = [sanitize(each.label) for each in items]
    width = min(max(map(cell_len, labels)), _MAX_WIDTH // 2)
    return [
        Content.assemble(
            label,
            " " * max(0, width - cell_len(label)),
            (f"  {sanitize(each.detail)}".rstrip(), "not bold $foreground-muted"),
        )
        for label, each in zip(labels, items, strict=True)
    ]
