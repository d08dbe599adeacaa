"""Shows the form for a backfill's range, and keeps its plan in step with the config and the ledger."""

import asyncio
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Grid, VerticalGroup
from textual.message import Message
from textual.reactive import reactive
from textual.widget import Widget
from textual.widgets import Input, Label

from faucet_tui.backfill.plan.planner import sink_names
from faucet_tui.config.loader import Config, LoadResult
from faucet_tui.console.backfill.actions import links
from faucet_tui.console.backfill.labels import draw_plan
from faucet_tui.console.backfill.model import (
    BLANK,
    Fields,
    Outlook,
    block_fields,
    look_again,
    look_ahead,
    saved_fields,
)
from faucet_tui.console.backfill.status import Standing
from faucet_tui.console.palette import Palette
from faucet_tui.console.widgets.text_view import Picture
from faucet_tui.core.errors import FaucetError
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

_TYPING_PAUSE = 0.1
_SLOW_PLAN = 0.3
_LEDGER_POLL = 1.0
# Reading a large ledger takes seconds, so the rest between two readings grows with it.
_REST_PER_READING = 10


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


class Planner:
    def __init__(self, form: RangeForm, in_sight: Callable[[], bool], changed: Callable[[], None]) -> None:
        self.outlook = Outlook()
        self.slow = False
        """Whether a plan has been long in the making."""
        self._form = form
        self._in_sight = in_sight
        self._changed = changed
        self._loaded: LoadResult | None = None
        self._chosen: str | None = None
        """The ledger id of the backfill that the form stands for, while nobody has changed the form."""
        self._stale, self._fresh = asyncio.Event(), asyncio.Event()
        self._refill = self._replan = True
        self._rest = _LEDGER_POLL

    def set_config(self, loaded: LoadResult) -> None:
        if config := loaded.config:
            self._form.set_defaults(block_fields(config))
            self._form.set_aims(config.row_id, [row.id for row in config.rows], sink_names(config))
        self._refill |= loaded is not self._loaded
        self._loaded = loaded
        self.replan()

    def choose(self, ledger_id: str) -> None:
        """Put a launched backfill in the form, in place of whatever is there."""
        self._form.forget_edits()
        self._chosen, self._refill = ledger_id, True
        self.replan()

    def launched(self, ledger_id: str) -> None:
        """The form stands for this backfill from now on, though the ledger may not have it yet."""
        self._form.forget_edits()
        self._chosen = ledger_id
        self.replan()

    def propose(self, fields: Fields) -> None:
        """Change the form as typing would, and plan afresh."""
        self._form.write(fields)
        self._chosen, self._refill = None, False
        self.replan()

    def replan(self) -> None:
        self._replan = True
        self.reread()

    def reread(self) -> None:
        """The ledger has changed, but not the plan."""
        self._fresh.clear()
        self._stale.set()

    async def settled(self) -> Outlook:
        await self._fresh.wait()
        return self.outlook

    async def keep_planning(self) -> None:
        """One plan at a time, since a large one takes seconds and a thread cannot be cancelled."""
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(self._rest if self.outlook.standing.live else None):
                    await self._stale.wait()
            await asyncio.sleep(_TYPING_PAUSE)
            self._stale.clear()
            # Nor is a plan made again, out of sight, for each key typed in the editor.
            if self._loaded is not None and (self.outlook.plan is None or self._in_sight()):
                await self._look(self._loaded)

    async def _look(self, loaded: LoadResult) -> None:
        replan, self._replan = self._replan or self.outlook.plan is None, False
        if self._refill and loaded.config:
            self._refill = False
            await self._fill_form(loaded.config)
        started = time.monotonic()
        if replan:
            slow = asyncio.get_running_loop().call_later(_SLOW_PLAN, self._say_slow)
            try:
                chosen = None if self._form.edited else self._chosen
                outlook = await asyncio.to_thread(look_ahead, loaded, self._form.fields, chosen)
            finally:
                slow.cancel()
        else:
            outlook = await asyncio.to_thread(look_again, self.outlook)
        self._rest = max(_LEDGER_POLL, _REST_PER_READING * (time.monotonic() - started))
        if not self._replan:
            self.outlook, self.slow = outlook, False
            self._changed()
        if not self._stale.is_set():
            self._fresh.set()

    def _say_slow(self) -> None:
        self.slow = True
        self._changed()

    async def _fill_form(self, loaded: Config) -> None:
        fields, wanted = block_fields(loaded), self._chosen
        # A store that cannot be read is reported with the plan.
        with suppress(FaucetError):
            if saved := await asyncio.to_thread(saved_fields, loaded, wanted):
                # Half of another range would spoil the one that is being typed.
                if self._form.edited or wanted != self._chosen:
                    return
                self._chosen, fields = saved
        self._form.offer(fields)


class RangeFrame(VerticalGroup):
    DEFAULT_CSS = """
    RangeFrame {
        padding: 0 1;
        border: round $border-blurred;
        border-title-color: $text-muted;
        border-subtitle-color: $text-muted;
        &:focus-within { border: round $primary; border-title-color: $text-primary; }
    }
    """

    def __init__(self, form: RangeForm) -> None:
        self._form = form
        self._plan = Picture(id="plan")
        self._edges = (Text(), Text())
        super().__init__(form, self._plan)

    def show(self, outlook: Outlook, standing: Standing, *, slow: bool, others_live: int) -> None:
        self._plan.draw(partial(draw_plan, outlook, standing))
        form = self._form
        gaps = bool(form.fields["fill_gaps"])
        title = ("Gaps only" if gaps else "Range") + (" · planning…" if slow else "")
        offered = {}
        if others_live:
            offered["watch"] = f"{others_live:,} {'other ' if standing.live else ''}live"
        if outlook.past:
            offered["past"] = f"{outlook.past:,} past"
            offered["fill_gaps"] = "whole range" if gaps and not standing.known else "fill gaps"
        more = f"more ({form.more_set} set)" if form.more_set else "more"
        offered["more"] = "less" if form.unfolded else more
        edges = Text(title), links(offered, Palette.of(self.app))
        if edges != self._edges:
            self.border_title, self.border_subtitle = self._edges = edges
