"""The types that a source or a sink can have, narrowed by typing."""

from collections.abc import Sequence
from dataclasses import dataclass

from rich.style import Style
from rich.text import Text
from textual.events import Click
from textual.message import Message

from faucet_tui.console.literal import literal
from faucet_tui.console.palette import Palette
from faucet_tui.console.widgets.lines import Lines


class Choices(Lines, can_focus=False):
    """Its screen hands it keys, so that those typed ahead reach the right list."""

    DEFAULT_CSS = """
    Choices.-active { border: round $primary; border-title-color: $text-primary; border-title-style: bold; }
    """

    @dataclass
    class Clicked(Message):
        choices: "Choices"

    def __init__(self, title: str, choices: Sequence[tuple[str, str]], preselected: str) -> None:
        super().__init__()
        self._title, self._choices = title, dict(choices)
        self._name_width = max(map(len, self._choices))
        self.typed = ""
        self.matches = list(self._choices)
        self.chosen = preselected

    @property
    def description(self) -> str:
        return self._choices[self.chosen]

    def on_resize(self) -> None:
        self._show()

    def on_click(self, event: Click) -> None:
        offset = event.get_content_offset(self)
        if offset and (row := self.row_at(offset.y)) is not None and row < len(self.matches):
            self.chosen = self.matches[row]
        self._show()
        self.post_message(self.Clicked(self))

    def move(self, by: int) -> None:
        if self.matches:
            self.chosen = self.matches[(self.matches.index(self.chosen) + by) % len(self.matches)]
            self._show()

    def narrow(self, typed: str) -> None:
        """Names that start so come first, then other names, then descriptions."""
        self.typed, word = typed, typed.casefold()
        found = [name for name, about in self._choices.items() if word in f"{name} {about}".casefold()]
        self.matches = sorted(found, key=lambda name: (not name.startswith(word), word not in name))
        if typed and self.matches:
            self.chosen = self.matches[0]
        self._show()

    def draw_row(self, row: int, palette: Palette) -> Text:
        if row >= len(self.matches):
            return Text("" if row else "Nothing matches. esc clears it.", palette.muted)
        name = self.matches[row]
        chosen = name == self.chosen
        line = Text.assemble(
            ("● " if chosen else "  ", palette.accent),
            (f"{literal(name):{self._name_width}}  ", palette.text + Style(bold=chosen)),
            (literal(self._choices[name]), palette.muted),
        )
        line.truncate(self.row_width, overflow="ellipsis", pad=True)
        if chosen and self.has_class("-active"):
            line.stylize(palette.selected)
        return line

    def _show(self) -> None:
        self.label(f"{self._title}: {literal(self.typed)}▏" if self.typed else self._title)
        self.set_row_count(len(self.matches))
        if self.matches:
            self.call_after_refresh(self.reveal, self.matches.index(self.chosen))
