"""The range, and how to cut it."""

from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Grid, VerticalGroup
from textual.message import Message
from textual.widgets import Input, Label

from faucet_tui.console.backfill.outlook import Fields

_LABELS = {
    "start": "From",
    "end": "To (not included)",
    "window": "Window",
    "concurrency": "Concurrency",
    "timezone": "Zone",
}


class RangeForm(Grid):
    DEFAULT_CSS = """
    RangeForm {
        height: auto;
        max-width: 112;
        grid-size: 5;
        grid-columns: 1fr 17 7 11 1fr;
        grid-rows: 2;
        grid-gutter: 0 2;
        &.-even { grid-columns: 1fr 1fr 8 11 1fr; }
        &.-narrow { grid-size: 2; grid-columns: 1fr; }
        Label { color: $text-muted; }
        VerticalGroup:focus-within Label { color: $text-primary; text-style: bold; }
        Input { background: $foreground 8%; }
        Input:focus { background: $primary 20%; }
    }
    """

    # With priority the focus moves before the next key is routed, so keys typed ahead land in their field.
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("tab,enter", "app.focus_next", "Next field", show=False, priority=True),
        Binding("shift+tab", "app.focus_previous", "Previous field", show=False, priority=True),
    ]

    class Changed(Message):
        """Someone typed."""

    def __init__(self) -> None:
        super().__init__()
        self._inputs = {
            name: Input(id=name, compact=True, max_length=64, placeholder="YYYY-MM-DD") for name in _LABELS
        }
        self._offered = dict.fromkeys(_LABELS, "")
        self.set_defaults({"window": "", "concurrency": "1", "timezone": "UTC"})

    def compose(self) -> ComposeResult:
        for name, label in _LABELS.items():
            yield VerticalGroup(Label(label), self._inputs[name])

    @property
    def fields(self) -> Fields:
        return {name: box.value.strip() for name, box in self._inputs.items()}

    @property
    def edited(self) -> bool:
        return self.fields != self._offered

    def set_defaults(self, defaults: Fields) -> None:
        """What an empty field stands for."""
        for name, value in defaults.items():
            self._inputs[name].placeholder = value or "whole"

    def offer(self, fields: Fields) -> None:
        """Fill in each field that nobody has changed."""
        for name, value in fields.items():
            box = self._inputs[name]
            if box.value.strip() == self._offered[name]:
                self._offered[name] = value
                if box.value.strip() != value:
                    with box.prevent(Input.Changed):
                        box.value = value

    def forget_edits(self) -> None:
        """Let the next offer replace every field."""
        self._offered = dict(self.fields)

    def focus_first(self) -> None:
        self._inputs["start"].focus()

    def on_resize(self) -> None:
        self.set_class(self.size.width < 68, "-narrow")
        self.set_class(self.size.width >= 86, "-even")

    def on_input_changed(self, event: Input.Changed) -> None:
        event.stop()
        self.post_message(self.Changed())
