"""Provides a table of items, one a line, with a cursor that follows the keys and the mouse."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar

from rich.text import Text
from textual import events
from textual.message import Message
from textual.strip import Strip

from faucet_tui.console.palette import Palette
from faucet_tui.console.widgets.line_view import CursorLineView


class _Identified(Protocol):
    @property
    def id(self) -> str: ...


Item = TypeVar("Item", bound=_Identified)


class ItemList(CursorLineView, Generic[Item]):
    """Draws `draw_heading`, and `draw_item` for each visible item."""

    @dataclass
    class Moved(Message):
        """The cursor may be on another item."""

        source: "ItemList[Any]"

    @dataclass
    class Opened(Message):
        """The selected item was double-clicked."""

        source: "ItemList[Any]"

    items: Sequence[Item] = ()

    @property
    def selected(self) -> Item | None:
        return self.items[self._cursor] if self.items else None

    def draw_item(self, item: Item, palette: Palette) -> Text:
        raise NotImplementedError

    def draw_empty(self, palette: Palette) -> Text:
        return Text()

    def show(self, items: Sequence[Item]) -> None:
        """Lists these items, keeping the cursor on the selected one if it is still there."""
        picked, self.items = self.selected, items
        self.set_row_count(len(items))
        row = next((at for at, each in enumerate(items) if picked and each.id == picked.id), 0)
        if row != self._cursor:
            self.pick(row)

    def pick(self, row: int) -> None:
        super().pick(row)
        self.post_message(self.Moved(self))

    def on_click(self, event: events.Click) -> None:
        offset = event.get_content_offset(self)
        if offset and (row := self.row_at(offset.y)) is not None and row < len(self.items):
            self.pick(row)
            if event.chain == 2:
                self.post_message(self.Opened(self))

    def render_line(self, y: int) -> Strip:
        palette, row = Palette.of(self.app), self.row_at(y)
        selected = bool(self.items) and row == self._cursor
        if row is None:
            text = self.draw_heading(palette)
        elif row < len(self.items):
            text = self.draw_item(self.items[row], palette)
        else:
            text = Text() if row else self.draw_empty(palette)
        line = Text.assemble(("▸ " if selected else "  ", palette.accent), text)
        line.truncate(self.row_width, overflow="ellipsis")
        return self.finish(line.render(self.app.console), palette, selected=selected)
