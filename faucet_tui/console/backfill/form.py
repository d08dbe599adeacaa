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
from faucet_tui.console.backfill.labels import draw_folded, draw_plan
from faucet_tui.console.backfill.model import (
    BLANK,
    Fields,
    PlanView,
    build_view,
    default_fields,
    refresh_view,
    saved_fields,
)
from faucet_tui.console.backfill.status import BackfillStatus
from faucet_tui.console.palette import Palette
from faucet_tui.console.widgets.hints import hints
from faucet_tui.console.widgets.text_view import TextView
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
_TARGET = {"row": "Matrix row (space: next)", "into": "Into"}
_HINTS = {"start": "date, or -7d", "end": "date, or today", "scheduler": "this machine"}

_DEBOUNCE_S = 0.1
_SLOW_PLAN_S = 0.3
_LEDGER_POLL_S = 1.0
# Reading a large ledger takes seconds, so the poll interval is this multiple of the last read.
_POLL_BACKOFF = 10


class Picker(Widget, can_focus=True):
    """Cycles through a few values. `labels` gives the text shown for each."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("space", "next", "Next choice")]

    value = reactive("")
    labels: reactive[Mapping[str, str]] = reactive(dict)

    def __init__(self, name: str, labels: Mapping[str, str]) -> None:
        super().__init__(id=name)
        self.labels, self.value = labels, BLANK[name]

    def render(self) -> Text:
        return Text(printable(self.labels.get(self.value, self.value)), no_wrap=True, overflow="ellipsis")

    def action_next(self) -> None:
        values = list(self.labels)
        shown = self.labels.get(self.value)
        others = values[values.index(self.value) + 1 :] + values if shown else values
        self.value = next((each for each in others if self.labels[each] != shown), self.value)
        self.post_message(RangeForm.Changed())

    def on_click(self) -> None:
        self.action_next()


class RangeForm(VerticalGroup):
    DEFAULT_CSS = """
    RangeForm {
        max-width: 112;
        Grid { height: auto; grid-size: 5; grid-rows: 2; grid-gutter: 0 2; }
        #main { grid-columns: 1fr 17 7 11 1fr; }
        #target { display: none; grid-size: 2; grid-columns: 1fr; max-width: 64; }
        &.-has-target #target { display: block; }
        #more { display: none; grid-columns: 12 1fr 14 13 11; }
        &.-expanded #more { display: block; }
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
        """The user changed a field."""

    def __init__(self) -> None:
        super().__init__()
        self._inputs = {
            name: Input(id=name, compact=True, max_length=256, placeholder=_HINTS.get(name, ""))
            for name in {**_MAIN, **_MORE}
            if name != "order"
        }
        self._pickers = {
            "order": Picker("order", {"oldest": "oldest first", "newest": "newest first"}),
            **{name: Picker(name, {}) for name in _TARGET},
        }
        self._field_widgets: dict[str, Input | Picker] = {**self._inputs, **self._pickers}
        self._unseen = {"fill_gaps": "", "only": ""}
        """The fields that have no widget."""
        self._prefilled = dict(BLANK)
        self.set_defaults({"window": "", "concurrency": "1", "timezone": "UTC"})

    def compose(self) -> ComposeResult:
        for part, labels in (("main", _MAIN), ("target", _TARGET), ("more", _MORE)):
            yield Grid(
                *(VerticalGroup(Label(labels[name]), self._field_widgets[name]) for name in labels), id=part
            )

    @property
    def fields(self) -> Fields:
        return {name: widget.value.strip() for name, widget in self._field_widgets.items()} | self._unseen

    @property
    def edited(self) -> bool:
        return self.fields != self._prefilled

    @property
    def expanded(self) -> bool:
        return self.has_class("-expanded")

    @property
    def more_set(self) -> int:
        """Counts the fields under "more" that have a value."""
        fields = self.fields
        return sum(fields[name] != BLANK[name] for name in _MORE)

    def set_defaults(self, defaults: Fields) -> None:
        """Shows each default as the placeholder of its field."""
        for name, value in defaults.items():
            self._inputs[name].placeholder = value or "whole"

    def set_targets(self, default_row: str, rows: Sequence[str], sinks: Sequence[str]) -> None:
        """Sets the matrix rows and sinks to pick from, and hides the pickers if there is no choice.

        A picker that already has a value stays visible, so that the value can be cleared.
        """
        self._pickers["row"].labels = {"": default_row, **{row: row for row in rows}}
        self._pickers["into"].labels = {"": "the matrix row's own sink", **{sink: sink for sink in sinks}}
        self.set_class(
            len(rows) > 1 or len(sinks) > 1 or any(self.fields[name] for name in _TARGET), "-has-target"
        )

    def prefill(self, fields: Fields) -> None:
        """Fills in each field that the user has not changed."""
        current = self.fields
        untouched = {name: value for name, value in fields.items() if current[name] == self._prefilled[name]}
        self._prefilled |= untouched
        self.write(untouched)

    def write(self, fields: Fields) -> None:
        """Sets fields as typing would, but posts no Changed."""
        for name, value in fields.items():
            if name in self._unseen:
                self._unseen[name] = value
            elif (widget := self._field_widgets[name]).value.strip() != value:
                with widget.prevent(Input.Changed):
                    widget.value = value

    def forget_edits(self) -> None:
        """Lets the next `prefill` replace every field."""
        self._prefilled = dict(self.fields)

    def toggle_more(self) -> None:
        self.toggle_class("-expanded")
        self.screen.set_focus(self._field_widgets["order" if self.expanded else "start"])

    def focus_first(self) -> None:
        self.screen.set_focus(self._inputs["start"])

    def on_resize(self) -> None:
        self.set_class(self.size.width < 68, "-narrow")
        self.set_class(self.size.width >= 86, "-even")

    def on_input_changed(self, event: Input.Changed) -> None:
        event.stop()
        if event.input.id in ("start", "end"):
            self._unseen["only"] = ""
        self.post_message(self.Changed())


class PlanUpdater:
    """Rebuilds the PlanView in a thread whenever the form, the config or the ledger changes."""

    def __init__(self, form: RangeForm, visible: Callable[[], bool], changed: Callable[[], None]) -> None:
        self.view = PlanView()
        self.slow = False
        """Whether planning has taken long enough to show "planning…"."""
        self._form = form
        self._visible = visible
        self._changed = changed
        self._loaded: LoadResult | None = None
        self._chosen: str | None = None
        """The ledger id of the backfill in the form. It applies until the user edits the form."""
        self._stale, self._fresh = asyncio.Event(), asyncio.Event()
        self._refill = self._replan = True
        self._poll_interval = _LEDGER_POLL_S

    def set_config(self, loaded: LoadResult) -> None:
        if config := loaded.config:
            self._form.set_defaults(default_fields(config))
            self._form.set_targets(config.row_id, [row.id for row in config.rows], sink_names(config))
        self._refill |= loaded is not self._loaded
        self._loaded = loaded
        self.replan()

    def choose(self, ledger_id: str) -> None:
        """Loads a launched backfill into the form, replacing what is there."""
        self._form.forget_edits()
        self._chosen, self._refill = ledger_id, True
        self.replan()

    def mark_launched(self, ledger_id: str) -> None:
        """Ties the form to this backfill, which the ledger may not have recorded yet."""
        self._form.forget_edits()
        self._chosen = ledger_id
        self.replan()

    def propose(self, fields: Fields) -> None:
        """Changes the form as typing would, and plans again."""
        self._form.write(fields)
        self._chosen, self._refill = None, False
        self.replan()

    def replan(self) -> None:
        self._replan = True
        self.reread()

    def reread(self) -> None:
        """Reads the ledger again, and keeps the plan."""
        self._fresh.clear()
        self._stale.set()

    async def wait_for_view(self) -> PlanView:
        await self._fresh.wait()
        return self.view

    async def run(self) -> None:
        """Builds one plan at a time: a large one takes seconds, and a thread cannot be cancelled."""
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(
                    self._poll_interval if self.view.coverage and self.view.coverage.live else None
                ):
                    await self._stale.wait()
            await asyncio.sleep(_DEBOUNCE_S)
            self._stale.clear()
            # While the tab is hidden, typing in the editor does not rebuild the plan.
            if self._loaded is not None and (self.view.config is None or self._visible()):
                await self._update(self._loaded)

    async def _update(self, loaded: LoadResult) -> None:
        replan, self._replan = self._replan or self.view.plan is None, False
        if self._refill and loaded.config:
            self._refill = False
            await self._fill_form(loaded.config)
        started = time.monotonic()
        if replan:
            slow = asyncio.get_running_loop().call_later(_SLOW_PLAN_S, self._mark_slow)
            try:
                chosen = None if self._form.edited else self._chosen
                view = await asyncio.to_thread(
                    build_view, loaded, self._form.fields, chosen, self.view.coverage
                )
            finally:
                slow.cancel()
        else:
            view = await asyncio.to_thread(refresh_view, self.view)
        self._poll_interval = max(_LEDGER_POLL_S, _POLL_BACKOFF * (time.monotonic() - started))
        if not self._replan:
            self.view, self.slow = view, False
            self._changed()
        if not self._stale.is_set():
            self._fresh.set()

    def _mark_slow(self) -> None:
        self.slow = True
        self._changed()

    async def _fill_form(self, config: Config) -> None:
        fields, wanted = default_fields(config), self._chosen
        # A store that cannot be read is reported with the plan.
        with suppress(FaucetError):
            if saved := await asyncio.to_thread(saved_fields, config, wanted):
                # Do not mix a saved range into one that the user is typing.
                if self._form.edited or wanted != self._chosen:
                    return
                self._chosen, fields = saved
        self._form.prefill(fields)


class RangeFrame(VerticalGroup):
    DEFAULT_CSS = """
    RangeFrame {
        padding: 0 1;
        border: round $border-blurred;
        border-title-color: $text-muted;
        border-subtitle-color: $text-muted;
        &:focus-within { border: round $primary; border-title-color: $text-primary; }
        &.-folded { border: none; padding: 0 2; }
        &.-folded RangeForm { display: none; }
    }
    """

    def __init__(self, form: RangeForm) -> None:
        self._form = form
        self._plan = TextView(id="plan")
        self._border_labels = (Text(), Text())
        super().__init__(form, self._plan)

    @property
    def folded(self) -> bool:
        return self.has_class("-folded")

    def fold(self, folded: bool = True) -> None:
        self.set_class(folded, "-folded")

    def show(self, view: PlanView, status: BackfillStatus, *, slow: bool, others_live: int) -> None:
        form = self._form
        gaps = bool(form.fields["fill_gaps"])
        labels = {"backfill.edit": "edit"} if self.folded else {}
        if others_live:
            labels["backfill.watch"] = f"{others_live:,} {'other ' if status.live else ''}live"
        if view.past_count:
            labels["backfill.past"] = f"{view.past_count:,} past"
        if self.folded:
            self._plan.draw(partial(draw_folded, view, status, labels))
            return
        self._plan.draw(partial(draw_plan, view, status))
        if view.past_count:
            labels["backfill.fill_gaps"] = "whole range" if gaps and not status.launched else "fill gaps"
        more = f"more ({form.more_set} set)" if form.more_set else "more"
        labels["backfill.more"] = "less" if form.expanded else more
        labels |= {"backfill.clear": "fold"} if view.coverage else {}
        title = ("Gaps only" if gaps else "Range") + (" · planning…" if slow else "")
        border_labels = Text(title), hints(labels, Palette.of(self.app))
        if border_labels != self._border_labels:
            self.border_title, self.border_subtitle = self._border_labels = border_labels
