"""Asks how far back a partition is to go."""

from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.screen import ModalScreen
from textual.widgets import Input, Static

from faucet_tui.console.dialogs import Dialog
from faucet_tui.console.literal import literal
from faucet_tui.control.messages import PartitionSnapshot


class Rewind(ModalScreen[str | None]):
    """Gives the position as it was typed. There is no default, so that a stray enter rewinds nothing."""

    DEFAULT_CSS = """
    Rewind {
        align: center middle; background: $background 55%;
        Static { margin: 1 1; }
        Input { margin: 0 1; }
    }
    """
    AUTO_FOCUS = "Input"
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "dismiss(None)", "Cancel")]

    def __init__(self, partition: PartitionSnapshot, hint: str) -> None:
        super().__init__()
        self._partition, self._hint = partition, hint

    def compose(self) -> ComposeResult:
        now = f"It is at {self._partition.position}. " if self._partition.position else ""
        with Dialog(f"Rewind {self._partition.id}", "enter rewind · esc cancel"):
            yield Static(Content(literal(f"{now}Go back to {self._hint}:")))
            yield Input(placeholder="where to", compact=True)
            yield Static(
                Content.styled(
                    "! Rows from there on will be written again. "
                    "An upsert absorbs them; an append repeats them.",
                    "$text-warning",
                )
            )

    def on_input_submitted(self, event: Input.Submitted) -> None:
        event.stop()
        if to := event.value.strip():
            self.dismiss(to)
