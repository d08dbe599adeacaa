"""The list at the cursor of what could be typed there."""

import asyncio
from dataclasses import dataclass
from pathlib import Path

from rich.cells import cell_len
from textual.content import Content
from textual.events import Key
from textual.geometry import Offset
from textual.widget import Widget
from textual.widgets import OptionList

from faucet_tui.config.assist.completion import Completion, Completions, complete
from faucet_tui.console.config.editor import Editor
from faucet_tui.console.escaping import literal

_PAUSE_S = 0.04
_MOST_LISTED = 60
_TALLEST = 8
_WIDEST = 68
_BORDER = 2
_PADDING = 1
_MOVES = {"up": "cursor_up", "down": "cursor_down", "pageup": "page_up", "pagedown": "page_down"}


@dataclass(frozen=True, slots=True)
class _Offer:
    text: str
    index: int
    found: Completions

    @property
    def typed(self) -> str:
        return self.text[self.found.start : self.index]

    @property
    def finished(self) -> bool:
        """Whether the word at the cursor may be all that was meant: a choice, a number, or a new path."""
        word = self.text[self.found.start : self.found.end]
        return word[:1].isdigit() or any(
            word.strip("'\"") == each.label or each.detail in ("file", "folder") for each in self.found.items
        )


class Suggestions(OptionList, can_focus=False):
    """The editor keeps the focus, and passes its keys to `use`."""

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

    def __init__(self, path: Path, editor: Editor) -> None:
        super().__init__()
        self._path = path
        self._editor = editor
        self._offer: _Offer | None = None
        self._widest = 0
        self._wanted = False
        """Whether the last key was one that the list follows."""
        self._chosen = False
        """Whether the list was asked for or moved in, rather than opening by itself."""
        self._stale = asyncio.Event()
        editor.first_refusal = self.use

    def on_mount(self) -> None:
        self.run_worker(self._follow_typing())
        self.watch(self._editor, "scroll_y", self._place, init=False)

    async def use(self, event: Key) -> bool:
        """Whether the key was meant for the list."""
        key, offer = event.key, self._offer
        if event.is_printable or key == "backspace":
            self._wanted, self._chosen = True, False
            self._stale.set()
            return False
        if key in ("ctrl+space", "ctrl+@"):
            await self.ask()
            return True
        if key == "tab" and self._wanted and self._past_indent and not self._is_current(offer):
            # Typed ahead of the list. Later keys wait, so the outcome is the same at any speed.
            await self._refresh()
            offer = self._offer
        if offer and self._is_current(offer):
            if key in _MOVES:
                self._chosen = True
                await self.run_action(_MOVES[key])
                self._say_keys(offer)
                return True
            if key == "tab" or (key == "enter" and self._enter_accepts(offer)):
                self._accept(offer, self.highlighted or 0)
                return True
        self.close()
        return key == "escape" and offer is not None

    async def ask(self) -> None:
        self._wanted = self._chosen = True
        await self._refresh()
        if self._offer is None:
            self.notify("Nothing to suggest here.", timeout=2)

    def close(self) -> None:
        self._wanted = self._chosen = False
        self._show(None)

    def cursor_moved(self) -> None:
        """Unless by typing, as by a click or a paste, that ends the list."""
        if self._offer and not self._stale.is_set() and not self._is_current(self._offer):
            self.close()

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        event.stop()
        if self._offer and self._is_current(self._offer):
            self._accept(self._offer, event.option_index)

    async def _follow_typing(self) -> None:
        while True:
            await self._stale.wait()
            await asyncio.sleep(_PAUSE_S)
            if not self._wanted or await self._refresh():
                self._stale.clear()

    async def _refresh(self) -> bool:
        """Whether the text stood still for long enough."""
        editor = self._editor
        text, index = editor.text, editor.cursor_index
        found = await asyncio.to_thread(complete, text, index, self._path)
        offer = _Offer(text, index, found)
        if not self._is_current(offer):
            return False
        possible = self._wanted and offer.found.items and not editor.read_only
        self._show(offer if possible and (self._chosen or self._worth_opening(offer)) else None)
        return True

    def _worth_opening(self, offer: _Offer) -> bool:
        return self._past_indent and [each.insert for each in offer.found.items] != [offer.typed]

    @property
    def _past_indent(self) -> bool:
        """Until then, tab and the arrows belong to the editor."""
        row, column = self._editor.cursor_location
        return bool(self._editor.document[row][:column].strip())

    def _is_current(self, offer: _Offer | None) -> bool:
        editor = self._editor
        return offer is not None and (offer.index, offer.text) == (editor.cursor_index, editor.text)

    def _enter_accepts(self, offer: _Offer) -> bool:
        return self._chosen or (bool(offer.typed) and not offer.finished)

    def _accept(self, offer: _Offer, at: int) -> None:
        editor, found = self._editor, offer.found
        item = found.items[at]
        self.close()
        editor.rewrite(item.insert, editor.location_of(found.start), editor.location_of(found.end))
        if item.cursor is not None:
            editor.move_cursor(editor.location_of(found.start + item.cursor))
        if editor.text[: editor.cursor_index].endswith((" ", "/", ".")):
            # A key leads on to its values, and a folder to its files.
            self._wanted = True
            self._stale.set()

    def _show(self, offer: _Offer | None) -> None:
        if offer is not None and offer != self._offer:
            items = offer.found.items[:_MOST_LISTED]
            rows = _rows(items)
            self.set_options(rows)
            self.highlighted = next((at for at, each in enumerate(items) if each.label == offer.typed), 0)
            self._widest = max(row.cell_length for row in rows)
        if offer is not None:
            self._say_keys(offer)
        self._offer = offer
        self.display = offer is not None
        self._place()

    def _say_keys(self, offer: _Offer) -> None:
        more = len(offer.found.items) - _MOST_LISTED
        keys = "tab or enter" if self._enter_accepts(offer) else "tab"
        self.border_subtitle = f"{keys} accepts" + (f" · type for {more} more" if more > 0 else "")

    def _place(self) -> None:
        """Under the word, or over it where there is more room; always inside the tab."""
        if self._offer is None:
            return
        area = self.query_ancestor("ConfigTab", Widget).content_region
        x, y = self._editor.cursor_screen_offset - area.offset
        y = max(0, min(y, area.height - 1))
        below = area.height - y - 1
        height = min(self.option_count, _TALLEST) + _BORDER
        # It covers the help and the problems only if it must.
        under = y + height < self._editor.region.bottom - area.y or (y < height and below >= y)
        height = min(height, below if under else y)
        width = min(max(self._widest + 2 * _PADDING + _BORDER + 1, 28), _WIDEST, area.width)
        left = max(0, min(x - cell_len(self._offer.typed) - _PADDING - 1, area.width - width))
        self.styles.width, self.styles.height = width, height
        self.offset = Offset(left, y + 1 if under else y - height)


def _rows(items: list[Completion]) -> list[Content]:
    labels = [literal(each.label) for each in items]
    width = min(max(map(cell_len, labels)), _WIDEST // 2)
    return [
        Content.assemble(
            label,
            " " * max(0, width - cell_len(label)),
            (f"  {literal(each.detail)}".rstrip(), "not bold $foreground-muted"),
        )
        for label, each in zip(labels, items, strict=True)
    ]
