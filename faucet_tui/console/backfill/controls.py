"""The buttons that launch, resume, restart and cancel a backfill."""

from collections.abc import Collection

from textual.app import ComposeResult
from textual.containers import HorizontalGroup
from textual.content import Content
from textual.widgets import Button

_BUTTONS = {
    "launch": ("Launch", "^r"),
    "resume": ("Resume", "^r"),
    "restart": ("Restart", "^o"),
    "cancel": ("Cancel", "^t"),
    "watch": ("Show the running backfill", "^g"),
}


class Controls(HorizontalGroup):
    """Each button's id is the name of the tab's action."""

    DEFAULT_CSS = """
    Controls {
        width: auto;
        Button { min-width: 0; margin-right: 2; background: $foreground 12%; color: $foreground; }
        #launch, #resume { background: $primary; color: $background; }
        Button:focus { text-style: bold reverse; }
    }
    """

    def compose(self) -> ComposeResult:
        for name, (label, key) in _BUTTONS.items():
            button = Button(Content.assemble(label, (f" {key}", "not bold")), id=name, compact=True)
            button.display = False
            yield button

    def offer(self, names: Collection[str]) -> None:
        for button in self.query(Button):
            button.display = button.id in names
