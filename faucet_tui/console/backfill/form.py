"""The range, and how to cut it."""

from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Grid, VerticalGroup
from textual.message import Message
from textual.reactive import reactive
from textual.widget import Widget
from textual.widgets import Input, Label

from faucet_tui.console.backfill.fields import BLANK, Fields

_MAIN = {
    "start": "From",
    "end": "To (not included)",
    "window": "Window",
    "concurrency": "Concurrency",
    "timezone": "Zone",
}
_MORE = {
    "order": "Order",
    "scheduler": "Dask scheduler",
    "bookmark_field": "Bookmark field",
    "from_bookmark": "From bookmark",
    "to_bookmark": "To bookmark",
}
_HINTS = {"start": "date, or -7d", "end": "date, or today", "scheduler": "this machine"}


class Order(Widget, can_focus=True):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("space", "flip", "Other order")]

    value = reactive(BLANK["order"])

    def render(self) -> str:
        return f"{self.value} first"

    def action_flip(self) -> None:
        self.value = "newest" if self.value == "oldest" else "oldest"
        self.post_message(RangeForm.Changed())

    def on_click(self) -> None:
        self.action_flip()


class RangeForm(VerticalGroup):
    DEFAULT_CSS = """
    RangeForm {
        max-width: 112;
        Grid { height: auto; grid-size: 5; grid-rows: 2; grid-gutter: 0 2; }
        #main { grid-columns: 1fr 17 7 11 1fr; }
        #more { display: none; grid-columns: 12 1fr 14 13 11; }
        &.-unfolded #more { display: block; }
        &.-even #main { grid-columns: 1fr 1fr 8 11 1fr; }
        &.-even #more { grid-columns: 12 2fr 14 1fr 1fr; }
        &.-narrow #main, &.-narrow #more { grid-size: 2; grid-columns: 1fr; }
        Label { color: $text-muted; }
        Grid > VerticalGroup:focus-within Label { color: $text-primary; text-style: bold; }
        Input, Order { height: 1; background: $foreground 8%; }
        Input:focus, Order:focus { background: $primary 20%; }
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
            name: Input(id=name, compact=True, max_length=256, placeholder=_HINTS.get(name, ""))
            for name in {**_MAIN, **_MORE}
            if name != "order"
        }
        self._boxes: dict[str, Input | Order] = {**self._inputs, "order": Order(id="order")}
        self._fill_gaps = ""
        self._offered = dict(BLANK)
        self.set_defaults({"window": "", "concurrency": "1", "timezone": "UTC"})

    def compose(self) -> ComposeResult:
        for part, labels in (("main", _MAIN), ("more", _MORE)):
            yield Grid(*(VerticalGroup(Label(labels[name]), self._boxes[name]) for name in labels), id=part)

    @property
    def fields(self) -> Fields:
        return {name: box.value.strip() for name, box in self._boxes.items()} | {"fill_gaps": self._fill_gaps}

    @property
    def edited(self) -> bool:
        return self.fields != self._offered

    @property
    def unfolded(self) -> bool:
        return self.has_class("-unfolded")

    @property
    def more_set(self) -> int:
        """How many of the fields that fold away have a value."""
        fields = self.fields
        return sum(fields[name] != BLANK[name] for name in _MORE)

    def set_defaults(self, defaults: Fields) -> None:
        """What an empty field stands for."""
        for name, value in defaults.items():
            self._inputs[name].placeholder = value or "whole"

    def offer(self, fields: Fields) -> None:
        """Fill in each field that nobody has changed."""
        current = self.fields
        untouched = {name: value for name, value in fields.items() if current[name] == self._offered[name]}
        self._offered |= untouched
        self.write(untouched)

    def write(self, fields: Fields) -> None:
        """As if typed, but without a Changed."""
        for name, value in fields.items():
            if name == "fill_gaps":
                self._fill_gaps = value
            elif (box := self._boxes[name]).value.strip() != value:
                with box.prevent(Input.Changed):
                    box.value = value

    def forget_edits(self) -> None:
        """Let the next offer replace every field."""
        self._offered = dict(self.fields)

    def fold_or_unfold(self) -> None:
        self.toggle_class("-unfolded")
        self._boxes["order" if self.unfolded else "start"].focus()

    def focus_first(self) -> None:
        self._inputs["start"].focus()

    def on_resize(self) -> None:
        self.set_class(self.size.width < 68, "-narrow")
        self.set_class(self.size.width >= 86, "-even")

    def on_input_changed(self, event: Input.Changed) -> None:
        event.stop()
        self.post_message(self.Changed())
