"""Provides the frame of every modal screen, and the dialog that asks a multiple-choice question."""

from collections.abc import Sequence
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical, VerticalScroll
from textual.content import Content
from textual.events import Key
from textual.screen import ModalScreen
from textual.widgets import OptionList, Static

from faucet_tui.console.escaping import sanitize
from faucet_tui.console.input import InputApp
from faucet_tui.console.widgets.hints import hint_line


class Dialog(Vertical):
    """Frames a modal screen, with a title and key hints."""

    DEFAULT_CSS = """
    Dialog {
        width: 72; max-width: 100%; height: auto; max-height: 100%; padding: 0 2;
        background: $background; border: round $primary;
        border-title-color: $foreground; border-title-style: bold;
        border-subtitle-color: $foreground-muted;
    }
    """

    def __init__(self, title: str, keys: str) -> None:
        """Builds the frame. `keys` is a line of hints, such as `enter choose · esc cancel`."""
        super().__init__()
        self.border_title = Content(sanitize(title))
        self.show_keys(keys)

    def show_keys(self, keys: str) -> None:
        self.border_subtitle = hint_line(keys)

    def on_mount(self) -> None:
        # Notifications would cover the dialog.
        self.app.clear_notifications()


class ChoiceDialog(ModalScreen[str | None]):
    """Asks a question, and returns the value of the chosen `(value, label)`, or None on escape.

    The first choice is the default. A label's further lines say what the choice will do.
    """

    DEFAULT_CSS = """
    ChoiceDialog {
        align: center middle; background: $background 55%;
        VerticalScroll { height: auto; max-height: 40vh; margin: 1 1 0 1; scrollbar-size-vertical: 1; }
        OptionList, OptionList:focus {
            height: auto; max-height: 50vh; margin: 1 0; padding: 0; border: none;
            background: transparent; background-tint: transparent; scrollbar-size-vertical: 1;
        }
        OptionList > .option-list--option { padding: 0 1; }
        &.-short VerticalScroll, &.-short OptionList { margin: 0; }
    }
    """
    AUTO_FOCUS = "OptionList"
    VERTICAL_BREAKPOINTS = [(0, "-short"), (20, "-tall")]  # noqa: RUF012
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "dismiss(None)", "Cancel")]

    def __init__(self, title: str, body: str, choices: Sequence[tuple[str, str]]) -> None:
        super().__init__()
        self.question = title
        self.body = sanitize(body, keep="\n")
        self.choices = choices

    def compose(self) -> ComposeResult:
        with Dialog(self.question, "enter choose · esc cancel"):
            with VerticalScroll():
                yield Static(Content(self.body))
            yield OptionList(*(_option(at, label) for at, (_, label) in enumerate(self.choices, 1)))

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        event.stop()
        self.dismiss(self.choices[event.option_index][0])

    def on_key(self, event: Key) -> None:
        if event.key in [str(number + 1) for number in range(len(self.choices))]:
            event.stop()
            options = self.query_one(OptionList)
            options.highlighted = int(event.key) - 1
            # A question can appear while someone is typing a number, which must not answer it.
            if not (isinstance(self.app, InputApp) and self.app.mid_typing):
                options.action_select()


def _option(number: int, label: str) -> Content:
    name, *consequences = sanitize(label, keep="\n").split("\n")
    return Content.assemble(
        (f"{number}  ", "$primary"),
        (name, "bold"),
        *((f"\n   {line}", "not bold $foreground-muted") for line in consequences),
    )
