"""The keys: those that work everywhere, and those of the current tab."""

from typing import ClassVar

from rich.table import Table
from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import VerticalScroll
from textual.screen import ModalScreen
from textual.widget import Widget
from textual.widgets import Static

from faucet_tui.console.actions import ACTIONS
from faucet_tui.console.dialogs import Dialog
from faucet_tui.console.palette import Palette


class Help(ModalScreen[None]):
    DEFAULT_CSS = """
    Help {
        align: center middle; background: $background 55%;
        Dialog { width: 84; padding: 0 1; }
        VerticalScroll { height: auto; max-height: 92vh; }
        Static { margin: 1 0; }
    }
    """
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape,f1,q,enter", "dismiss", "Close")]

    def __init__(self, name: str, tab: Widget) -> None:
        super().__init__()
        self._tab_name = name
        self._tab = tab

    def compose(self) -> ComposeResult:
        palette = Palette.of(self.app)
        table = Table.grid(padding=(0, 2))
        table.add_column(style=palette.accent, no_wrap=True)
        table.add_column(no_wrap=True)
        table.add_column(style=palette.muted, overflow="fold")
        for action in ACTIONS:
            table.add_row(Text(action.key), Text(action.title), Text(action.help))
        if own := self._tab_keys():
            table.add_row()
            table.add_row(Text(self._tab_name, palette.heading))
            for (title, help_text), keys in own.items():
                table.add_row(Text(" ".join(keys)), Text(title), Text(help_text))
        with Dialog("Keys", "esc close"), VerticalScroll():
            yield Static(table)

    def _tab_keys(self) -> dict[tuple[str, str], dict[str, None]]:
        """The keys of each action that the tab's own widgets explain with a tooltip."""
        found: dict[tuple[str, str], dict[str, None]] = {}
        for widget in self._tab.walk_children(Widget, with_self=True):
            ours = (kind for kind in type(widget).__mro__ if kind.__module__.startswith("faucet_tui"))
            for binding in Binding.make_bindings(
                each for kind in ours for each in vars(kind).get("BINDINGS", ())
            ):
                if binding.tooltip:
                    key = binding.key if "+" in binding.key else self.app.get_key_display(binding)
                    found.setdefault((binding.description, binding.tooltip), {})[key] = None
        return found
