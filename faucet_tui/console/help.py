"""The help: the focused pane, its keys and its symbols, then the keys that work everywhere."""

from collections.abc import Iterable, Iterator, Sequence
from typing import ClassVar

from rich.table import Table
from rich.text import Text
from textual.actions import parse
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import VerticalScroll
from textual.dom import DOMNode
from textual.screen import ModalScreen
from textual.widget import Widget
from textual.widgets import Static

from faucet_tui.console.actions import ACTIONS, Action
from faucet_tui.console.dialogs import Dialog
from faucet_tui.console.guides import Guide, guide_of
from faucet_tui.console.keymap import spelled
from faucet_tui.console.palette import Palette

_KEY_WIDTH = 11


class Help(ModalScreen[None]):
    DEFAULT_CSS = """
    Help {
        align: center middle; background: $background 55%;
        Dialog { width: 88; padding: 0 1; }
        VerticalScroll { height: auto; max-height: 92vh; }
        Static { margin-bottom: 1; }
    }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape,q,enter", "dismiss", "Close"),
        Binding("f1", "dismiss", "Close", id="app.help"),
    ]

    def __init__(
        self, name: str, tab: Widget, actions: Sequence[Action] = ACTIONS, *, for_good: bool = False
    ) -> None:
        """With `for_good`, a key that the tab refuses now will never work, so it is left out."""
        super().__init__()
        focused = tab.screen.focused
        pane = focused if focused and tab in focused.ancestors else tab
        self._guide = guide_of(pane) or Guide(name, "")
        around = pane.ancestors_with_self
        keys = _explained(around[: around.index(tab) + 1])
        self._own = [each for each in keys if not for_good or tab.check_action(*parse(each.action)[1:])]
        self._general = [each.binding() for each in actions]

    def compose(self) -> ComposeResult:
        palette = Palette.of(self.app)
        with Dialog(f"Help · {self._guide.title}", "↑↓ scroll · esc close"), VerticalScroll():
            yield Static(Text(self._guide.shows))
            if self._own:
                yield Static(_keys("Keys", self._own, palette))
            if symbols := self._guide.symbols:
                table = _table(palette, _KEY_WIDTH)
                for mark, meaning in symbols.items():
                    table.add_row(mark.draw(palette), Text(meaning))
                yield Static(table)
            yield Static(_keys("Everywhere", self._general, palette))


def _explained(nodes: Iterable[DOMNode]) -> Iterator[Binding]:
    """The bindings that have a tooltip, the innermost widget's first."""
    for node in nodes:
        ours = (kind for kind in type(node).__mro__ if kind.__module__.startswith("faucet_tui"))
        for binding in Binding.make_bindings(
            each for kind in ours for each in vars(kind).get("BINDINGS", ())
        ):
            if binding.tooltip:
                yield binding


def _keys(heading: str, bindings: list[Binding], palette: Palette) -> Table:
    rows: dict[tuple[str, str], dict[str, None]] = {}
    for binding in bindings:
        keys = dict.fromkeys(map(spelled, palette.keys.of(binding)))
        rows.setdefault((binding.description, binding.tooltip), {}).update(keys)
    table = _table(palette, _KEY_WIDTH, 0)
    table.add_row(Text(heading, palette.heading))
    for (title, tooltip), keys in rows.items():
        table.add_row(Text(" ".join(keys), palette.accent), Text(title), Text(tooltip))
    return table


def _table(palette: Palette, *widths: int) -> Table:
    table = Table.grid(padding=(0, 1))
    for width in widths:
        table.add_column(min_width=width, no_wrap=True)
    table.add_column(style=palette.muted, overflow="fold")
    return table
