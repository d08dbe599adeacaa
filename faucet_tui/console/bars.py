"""The header and the footer: one line each, giving up the least useful parts as the screen narrows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rich.style import Style
from rich.text import Text
from textual.binding import Binding
from textual.events import Click
from textual.widget import Widget

from faucet_tui.console.actions import TABS, Action
from faucet_tui.console.facts import Fact
from faucet_tui.console.literal import literal
from faucet_tui.console.palette import Palette
from faucet_tui.console.widgets.drawing import elide

_BOLD = Style(bold=True)
_SHORTEST_NAME = 14


@dataclass(frozen=True, slots=True)
class Piece:
    text: Text
    key: str | None = None
    """What a click on it presses."""


Sides = tuple[list[Piece], list[Piece]]


class Bar(Widget):
    DEFAULT_CSS = "Bar { height: 1; background: $surface; text-wrap: nowrap; text-overflow: clip; }"
    ALLOW_SELECT = False

    def layouts(self, palette: Palette) -> Iterator[Sides]:
        """What to put left and right, from the fullest to the barest. The first that fits is drawn."""
        yield [], []

    def render(self) -> Text:
        return Text(end="").join(piece.text for piece in self._pieces())

    def on_click(self, event: Click) -> None:
        edge = 0
        for piece in self._pieces():
            edge += piece.text.cell_len
            if event.x < edge:
                if piece.key:
                    self.app.simulate_key(piece.key)
                return

    def _pieces(self) -> list[Piece]:
        for left, right in self.layouts(Palette.of(self.app)):
            spare = self.size.width - _width([*left, *right])
            if spare >= 0:
                break
        return [*left, Piece(Text(" " * spare)), *right]


class Header(Bar):
    def __init__(self, file_name: str) -> None:
        super().__init__()
        self._file_name = literal(file_name)
        self._shown: tuple[str, bool, Sequence[Fact]] = (TABS[0], False, ())

    def show(self, tab: str, unsaved: bool, facts: Sequence[Fact]) -> None:
        if self._shown != (tab, unsaved, facts):
            self._shown = (tab, unsaved, facts)
            self.refresh()

    def layouts(self, palette: Palette) -> Iterator[Sides]:
        current, unsaved, facts = self._shown
        width = self.size.width
        # The left side depends on the width alone, so that the tabs stay put as facts come and go.
        product = [Piece(Text(" faucet-tui ", palette.accent + _BOLD))] if width >= 76 else []
        tabs = [
            _tab(name, name == current, width >= 110, palette)
            for name in TABS
            if width >= 60 or name == current
        ]
        room = max(_SHORTEST_NAME if width >= 60 else 8, width - _width([*product, *tabs]) - 38)
        name = Text.assemble(" ", elide(self._file_name, room), (" * " if unsaved else "   ", palette.warn))
        left = [*product, Piece(name), *tabs]

        def said(fact: Fact, text: str) -> Piece:
            return Piece(Text(f" {text} ", getattr(palette, fact.tone) + Style(bold=fact.tone == "bad")))

        for count in range(len(facts), 0, -1):
            yield left, [said(fact, fact.text) for fact in facts[:count]]
        # The product's name is the first thing to go for a worst fact in full.
        yield left[len(product) :], [said(fact, fact.text) for fact in facts[:1]]
        worst = [said(fact, fact.brief or fact.text) for fact in facts[:1]]
        yield left[len(product) :], worst
        yield [Piece(name)], worst
        yield [], worst


class Footer(Bar):
    def __init__(self) -> None:
        super().__init__()
        self._actions: Sequence[Action] = ()

    def on_mount(self) -> None:
        self.screen.bindings_updated_signal.subscribe(self, lambda _: self.refresh())

    def show(self, actions: Sequence[Action]) -> None:
        if self._actions != actions:
            self._actions = actions
            self.refresh()

    def layouts(self, palette: Palette) -> Iterator[Sides]:
        def hint(binding: Binding) -> Piece:
            key, word = self.app.get_key_display(binding), binding.description.lower()
            return Piece(
                Text.assemble((f" {key}", palette.accent), (f" {word} ", palette.muted)), binding.key
            )

        focused: dict[str, Binding] = {}
        for active in self.screen.active_bindings.values():
            if active.binding.show and active.node is not self.app:
                focused.setdefault(active.binding.action, active.binding)
        actions = [palette.keys.applied(each) for each in self._actions]
        left = [hint(Binding(each.key, each.call, each.footer)) for each in actions if not each.general]
        left += map(hint, focused.values())
        right = [hint(Binding(each.key, each.call, each.footer)) for each in actions if each.general]
        for dropped in range(len(right)):
            yield left, right[dropped:]
        for count in range(len(left), -1, -1):
            yield left[:count], right[-1:]


def _tab(name: str, current: bool, with_key: bool, palette: Palette) -> Piece:
    key = palette.keys.hint(f"app.{name.lower()}")
    text = Text(" ", palette.text + palette.selected + _BOLD if current else palette.muted)
    if with_key:
        text.append(f"{key} ", palette.accent if current else palette.faint)
    return Piece(text.append(f"{name} "), key)


def _width(pieces: Sequence[Piece]) -> int:
    return sum(piece.text.cell_len for piece in pieces)
