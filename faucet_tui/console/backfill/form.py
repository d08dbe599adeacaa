"""The range, and how to cut it."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Grid, VerticalGroup
from textual.message import Message
from textual.reactive import reactive
from textual.widget import Widget
from textual.widgets import Input, Label

from faucet_tui.console.backfill.fields import BLANK, Fields
from faucet_tui.core.text import printable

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
_AIM = {"row": "Row (space: next)", "into": "Into"}
_HINTS = {"start": "date, or -7d", "end": "date, or today", "scheduler": "this machine"}


class Picker(Widget, can_focus=True):
    """One of a few values. `words` says how each reads."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("space", "next", "Next choice")]

    value = reactive("")
    words: reactive[Mapping[str, str]] = reactive(dict)

    def __init__(self, name: str, words: Mapping[str, str]) -> None:
        super().__init__(id=name)
        self.words, self.value = words, BLANK[name]

    def render(self) -> Text:
        return Text(printable(self.words.get(self.value, self.value)), no_wrap=True, overflow="ellipsis")

    def action_next(self) -> None:
        values = list(self.words)
        shown = self.words.get(self.value)
        others = values[values.index(self.value) + 1 :] + values if shown else values
        self.value = next((each for each in others if self.words[each] != shown), self.value)
        self.post_message(RangeForm.Changed())

    def on_click(self) -> None:
        self.action_next()


class RangeForm(VerticalGroup):
    DEFAULT_CSS = """
    RangeForm {
        max-width: 112;
        Grid { height: auto; grid-size: 5; grid-rows: 2; grid-gutter: 0 2; }
        #main { grid-columns: 1fr 17 7 11 1fr; }
        #aim { display: none; grid-size: 2; grid-columns: 1fr; max-width: 64; }
        &.-aimed #aim { display: block; }
        #more { display: none; grid-columns: 12 1fr 14 13 11; }
        &.-unfolded #more { display: block; }
        &.-even #main { grid-columns: 1fr 1fr 8 11 1fr; }
        &.-even #more { grid-columns: 12 2fr 14 1fr 1fr; }
        &.-narrow #main, &.-narrow #more { grid-size: 2; grid-columns: 1fr; }
        Label { color: $text-muted; }
        Grid > VerticalGroup:focus-within Label { color: $text-primary; text-style: bold; }
        Input, Picker { height: 1; background: $foreground 8%; }
        Input:focus, Picker:focus { background: $primary 20%; }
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
        self._pickers = {
            "order": Picker("order", {"oldest": "oldest first", "newest": "newest first"}),
            **{name: Picker(name, {}) for name in _AIM},
        }
        self._boxes: dict[str, Input | Picker] = {**self._inputs, **self._pickers}
        self._fill_gaps = ""
        self._offered = dict(BLANK)
        self.set_defaults({"window": "", "concurrency": "1", "timezone": "UTC"})

    def compose(self) -> ComposeResult:
        for part, labels in (("main", _MAIN), ("aim", _AIM), ("more", _MORE)):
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

    def set_aims(self, default_row: str, rows: Sequence[str], sinks: Sequence[str]) -> None:
        """They are shown only where there is a choice, or one that was made must be undone."""
        self._pickers["row"].words = {"": default_row, **{row: row for row in rows}}
        self._pickers["into"].words = {"": "the row's own sink", **{sink: sink for sink in sinks}}
        self.set_class(len(rows) > 1 or len(sinks) > 1 or any(self.fields[name] for name in _AIM), "-aimed")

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
