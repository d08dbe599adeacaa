"""The list of a config's runs."""

from collections.abc import Sequence
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.screen import ModalScreen
from textual.widgets import OptionList, Static

from faucet_tui.console.dialogs import Dialog
from faucet_tui.console.history.entries import HEADING, crowds, draw_entry
from faucet_tui.console.palette import Palette
from faucet_tui.control.messages import RunSnapshot


class RunHistory(ModalScreen[str | None]):
    """Gives the id of the chosen run, or None on escape."""

    DEFAULT_CSS = """
    RunHistory {
        align: center middle; background: $background 55%;
        Dialog { width: 110; padding: 0 1; }
        Static { margin-top: 1; height: 1; text-wrap: nowrap; }
        OptionList, OptionList:focus {
            height: auto; max-height: 72vh; margin-bottom: 1; padding: 0; border: none;
            background: transparent; background-tint: transparent;
            text-wrap: nowrap; text-overflow: ellipsis;
        }
    }
    """
    AUTO_FOCUS = "OptionList"
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "dismiss(None)", "Close")]

    def __init__(self, runs: Sequence[RunSnapshot], shown: str | None) -> None:
        super().__init__()
        self._crowds = crowds(runs)
        self._shown = next(
            (at for at, crowd in enumerate(self._crowds) if any(run.id == shown for run in crowd)), None
        )

    def compose(self) -> ComposeResult:
        palette = Palette.of(self.app)
        with Dialog("History", "enter show in the Monitor · esc close"):
            yield Static(Text(HEADING, palette.heading))
            yield OptionList(
                *(draw_entry(each, palette, shown=at == self._shown) for at, each in enumerate(self._crowds))
            )

    def on_mount(self) -> None:
        self.query_one(OptionList).highlighted = self._shown or 0

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        event.stop()
        self.dismiss(self._crowds[event.option_index][0].id)
