"""Defines the Dead letters tab, where they are grouped by cause, and edited, replayed or discarded."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import ClassVar, Literal, Self

from rich.text import Text
from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Container, Vertical
from textual.widgets import Input
from textual.worker import Worker

from faucet_tui.config.loader import Config, LoadResult
from faucet_tui.console.dead_letters import views
from faucet_tui.console.dead_letters.editor import PayloadEditor
from faucet_tui.console.dialogs import ChoiceDialog
from faucet_tui.console.escaping import sanitize
from faucet_tui.console.messages import TabRequested
from faucet_tui.console.palette import Palette
from faucet_tui.console.run_watcher import RunsPolled
from faucet_tui.console.tab import Tab, TabContext
from faucet_tui.console.widgets.drawing import data_text, stack
from faucet_tui.console.widgets.hints import hints
from faucet_tui.console.widgets.item_list import ItemList
from faucet_tui.console.widgets.text_view import Pane, TextView
from faucet_tui.control import dead_letters as control
from faucet_tui.control.dead_letters import Cause, DeadLetter, DeadLetterListing, Selection
from faucet_tui.core.errors import FaucetError, explain
from faucet_tui.core.text import counted

MAX_LISTED = 1000
_SIDE_BY_SIDE_FROM = 130
_REST_RATIO = 20
"""While a run adds dead letters, the queue is read again after this multiple of the time that it took."""

Verb = Literal["replay", "discard", "restore"]
Notice = tuple[str, str]
"""A message, and the name of its style."""

_QUESTIONS = {
    "replay": (
        "Sends to the sink of the config as it is saved. "
        "With upsert, a dead letter may overwrite a newer row that has the same key.",
        "What is rejected again stays in the queue.",
    ),
    "discard": (
        "No replay sends what is discarded, so the sink stays without it.",
        "The queue keeps it, and it can be restored.",
    ),
}


def _binding(key: str, name: str, title: str, tooltip: str, action: str = "") -> Binding:
    return Binding(key, action or name, title, show=False, id=f"letters.{name}", tooltip=tooltip)


class DeadLettersTab(Tab):
    DEFAULT_CSS = """
    DeadLettersTab {
        #letter-notices { height: auto; max-height: 30%; padding: 0 2; }
        #no-letters { height: 1fr; padding: 1 2; }
        #letter-panes, #letter-lists { height: 1fr; }
        CauseList { max-height: 37%; }
        DeadLetterList { height: 1fr; }
        Input { margin: 0 2; }
        #letter-side { height: 54%; layout: horizontal; }
        #letter-origin, #letter-record { width: 1fr; height: 1fr; }
        &.-wide #letter-panes { layout: horizontal; }
        &.-wide #letter-lists { width: 3fr; }
        &.-wide #letter-side { width: 2fr; height: 1fr; layout: vertical; }
        &.-wide #letter-origin { height: auto; max-height: 50%; }
    }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("slash", "filter", "Filter", id="letters.filter", tooltip="Match dead letters by any text"),
        _binding("e", "edit", "Edit", "Change the record that a replay sends"),
        _binding("r", "replay", "Replay", "Send this dead letter to the sink", "one('replay')"),
        _binding("R", "replay_all", "Replay all", "Send all that match to the sink", "all('replay')"),
        _binding("d", "discard", "Discard", "Leave this dead letter out of replays", "one('discard')"),
        _binding("D", "discard_all", "Discard all", "Leave all that match out of replays", "all('discard')"),
        _binding("u", "undo", "Undo", "Restore this dead letter, or else its original record"),
        _binding("U", "restore_all", "Restore all", "Restore all the discarded that match", "all('restore')"),
        Binding("g", "reload", "Reload", id="letters.reload", tooltip="Read the queue again"),
        _binding("escape", "back", "Back", "Stop a replay, clear the filter, or go to the Monitor"),
    ]

    def __init__(self, context: TabContext) -> None:
        super().__init__()
        self._path, self._choices, self._watcher = context.path, context.choices, context.watcher
        self._listing: DeadLetterListing | None = None
        self._read_error: str | None = None
        self._config: Config | None = None
        self._notices: list[Notice] = []
        self._activity: str | None = None
        self._replaying: asyncio.Task[control.ReplayResult] | None = None
        self._reader: Worker[None] | None = None
        self._read_after = 0.0
        self._written: dict[str, int] = {}
        """Each run's count of dead letters when the queue was last read."""
        self._causes, self._list = views.CauseList(), views.DeadLetterList()
        self._shown: DeadLetter | None = None
        self._filter = Input(placeholder="Filter by any text, including the record", compact=True)
        self._origin, self._record = Pane("letter-origin"), Pane("letter-record")
        self._empty, self._notice_view = Pane("no-letters"), TextView(id="letter-notices")
        of_cause = Container(
            Vertical(self._filter, self._list, id="letter-lists"),
            Container(self._origin, self._record, id="letter-side"),
            id="letter-panes",
        )
        self._panes = Vertical(self._causes, of_cause)
        self._filter.display = self._panes.display = self._notice_view.display = False

    @classmethod
    def create(cls, context: TabContext) -> Self:
        return cls(context)

    def compose(self) -> ComposeResult:
        yield from (self._notice_view, self._panes, self._empty)

    def on_mount(self) -> None:
        self.app.theme_changed_signal.subscribe(self, lambda _: self._show_hints())

    def on_resize(self, event: events.Resize) -> None:
        self.set_class(event.size.width >= _SIDE_BY_SIDE_FROM, "-wide")

    def focus_main(self) -> None:
        self.screen.set_focus(self._list if self._panes.display else self._empty)
        if not self._activity:
            self.action_reload()

    def set_config(self, loaded: LoadResult) -> None:
        self._config = loaded.config

    def show_poll(self, poll: RunsPolled) -> None:
        idle = self.display and not self._activity and self._reader and self._reader.is_finished
        if idle and (poll.ended or time.monotonic() >= self._read_after) and self._counts() != self._written:
            self._reader = self.run_worker(self._read())

    def _counts(self) -> dict[str, int]:
        """Returns how many dead letters each run wrote, the latest first. A dry run only counts them."""
        real = (run for run in self._watcher.runs if not run.progress.dry_run)
        return {run.id: run.progress.dead_letters for run in real if run.progress.dead_letters}

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        selected, idle = self._list.selected, not self._activity
        match action:
            case "filter":
                return self._panes.display
            case "reload":
                return idle
            case "edit" | "one":
                return idle and bool(selected and selected.unresolved)
            case "undo":
                return idle and bool(selected and _undo_label(selected))
            case "all":
                return idle and self._group(str(parameters[0]))[0] > 0
        return True

    def action_reload(self) -> None:
        if self._reader:
            self._reader.cancel()
        self._notices = []
        self._show_status()
        self._reader = self.run_worker(self._read())

    def action_filter(self) -> None:
        self._filter.display = True
        self.screen.set_focus(self._filter)

    def action_back(self) -> None:
        if self._replaying:
            # A second cancellation would end the wait for its drain.
            if not self._replaying.cancelling():
                self._replaying.cancel()
        elif self._filter.display:
            self._filter.value, self._filter.display = "", False
            self.screen.set_focus(self._list)
            self._show_dead_letters()
        else:
            self.post_message(TabRequested("Monitor"))

    def action_one(self, verb: Verb) -> None:
        if selected := self._list.selected:
            self._act(verb, 1, Selection([selected.id], row=selected.row), "")

    def action_all(self, verb: Verb) -> None:
        cause = self._causes.selected
        scope = [
            f"Cause: {cause.error}" if cause and cause.id else "Of every cause.",
            *([f"Only those listed that match: {self._query}"] if self._query else []),
        ]
        self._act(verb, *self._group(verb), "\n".join(scope) + "\n\n")

    def action_edit(self) -> None:
        def closed(saved: bool | None) -> None:
            if saved:
                self._change("Reading the queue", _saved)

        if selected := self._list.selected:
            save = partial(control.edit, self._path, self._choices, selected)
            self.app.push_screen(PayloadEditor(selected, save), closed)

    def action_undo(self) -> None:
        async def revert(dead_letter: DeadLetter) -> list[Notice]:
            await control.edit(self._path, self._choices, dead_letter, None)
            return [("✓ The original record is back.", "good")]

        def answered(choice: str | None) -> None:
            if choice == "revert" and selected:
                self._change("Dropping the edit", partial(revert, selected))

        if (selected := self._list.selected) and selected.state == "discarded":
            self.action_one("restore")
        else:
            choices = [("cancel", "Cancel"), ("revert", "Drop the edit")]
            question = ChoiceDialog("Go back to the original record?", "The edit is not kept.", choices)
            self.app.push_screen(question, answered)

    def on_input_changed(self, event: Input.Changed) -> None:
        event.stop()
        self._show_dead_letters()

    def on_input_submitted(self, event: Input.Submitted) -> None:
        event.stop()
        self.screen.set_focus(self._list)

    def on_item_list_moved(self, message: ItemList.Moved) -> None:
        if message.source is self._causes:
            self._show_dead_letters()
        else:
            self._show_selected()

    async def on_item_list_opened(self, message: ItemList.Opened) -> None:
        if message.source is self._list:
            await self.run_action("edit")

    @property
    def _query(self) -> str:
        return self._filter.value.strip()

    def _group(self, verb: str) -> tuple[int, Selection]:
        """Counts and selects what a capital key acts on. With no filter, that includes the unlisted."""
        cause, restoring = self._causes.selected, verb == "restore"
        if self._query or not (cause and self._listing):
            ids = [e.id for e in self._list.items if (e.state == "discarded" if restoring else e.unresolved)]
            return len(ids), Selection(ids)
        selection = Selection(cause=cause.id, through=self._listing.last_ids)
        return cause.discarded if restoring else cause.unresolved, selection

    def _act(self, verb: Verb, count: int, selection: Selection, scope: str) -> None:
        """Asks first, unless it only restores."""
        what = counted(count, "dead letter")

        def answered(choice: str | None) -> None:
            if choice == "replay":
                self._change(f"Replaying {what}", partial(self._replay, selection))
            elif choice == verb:
                doing = "Restoring" if verb == "restore" else "Discarding"
                self._change(f"{doing} {what}", partial(self._discard, selection, undo=verb == "restore"))

        if not count:
            # An empty selection would stand for the whole queue.
            return
        if verb == "restore":
            answered(verb)
        else:
            (body, effect), title = _QUESTIONS[verb], verb.capitalize()
            choices = [("cancel", "Cancel"), (verb, f"{title}\n{effect}")]
            self.app.push_screen(ChoiceDialog(f"{title} {what}?", scope + body, choices), answered)

    async def _replay(self, selection: Selection) -> list[Notice]:
        self._replaying = replaying = asyncio.create_task(
            control.replay(self._path, self._choices, selection)
        )
        self._show_status()
        try:
            await asyncio.wait([replaying])
        finally:
            self._replaying = None
            replaying.cancel()
        if replaying.cancelled():
            return [("■ The replay was stopped. What it had sent is marked as replayed.", "warn")]
        result = replaying.result()
        done = f"Replayed {counted(result.replayed, 'dead letter')}"
        notes = [(note, "muted") for note in result.notes]
        if not (result.remaining or result.error):
            return [(f"✓ {done}.", "good"), *notes]
        errors = [(result.error, "bad")] if result.error else []
        return [(f"! {done}; {result.remaining:,} still in the queue.", "warn"), *errors, *notes]

    async def _discard(self, selection: Selection, *, undo: bool) -> list[Notice]:
        result = await control.discard(self._path, self._choices, selection, undo=undo)
        return [
            (f"✓ {'Restored' if undo else 'Discarded'} {counted(result.changed, 'dead letter')}.", "good")
        ]

    def _change(self, activity: str, job: Callable[[], Awaitable[list[Notice]]]) -> None:
        """Runs a job and reads the queue again. Until then no other job starts."""

        async def run() -> None:
            try:
                self._notices = await job()
            except (FaucetError, OSError) as error:
                self._notices = [(f"✗ {explain(error)}", "bad")]
            await self._read()
            self._activity = None
            self._show_status()
            if not self.display:
                self.notify(self._notices[0][0], title="Dead letters")

        if self._reader:
            self._reader.cancel()
        self._activity, self._notices = activity, []
        self._show_status()
        self.run_worker(run())

    async def _read(self) -> None:
        started, self._written = time.monotonic(), self._counts()
        try:
            self._listing = await control.list_dead_letters(self._path, self._choices, limit=MAX_LISTED)
            self._read_error = None
        except (FaucetError, OSError) as error:
            self._listing, self._read_error = None, explain(error)
        self._read_after = time.monotonic() + _REST_RATIO * (time.monotonic() - started)
        self._show_listing()

    def _show_listing(self) -> None:
        listing = self._listing or DeadLetterListing()
        found, had_focus = bool(listing.causes), self.screen.focused in self.walk_children()
        if found != self._panes.display:
            self._panes.display, self._empty.display = found, not found
            if had_focus:
                self.screen.set_focus(self._list if found else self._empty)
        causes = [_all_causes(listing), *listing.causes] if found else []
        self._causes.styles.height = len(causes) + 3
        self._causes.show(causes)
        counts = [counted(listing.total, "dead letter"), f"{listing.replayed:,} replayed"]
        counts += [f"{listing.discarded:,} discarded"] * bool(listing.discarded)
        self._causes.border_title = Text(" · ".join(counts))
        self._show_dead_letters()
        self._show_status()

    def _show_dead_letters(self) -> None:
        cause, query = self._causes.selected, self._query
        listed = self._listing.letters if self._listing else []
        of_cause = [each for each in reversed(listed) if cause and cause.id in ("", each.cause)]
        self._list.show([each for each in of_cause if not query or views.matches(each, query)])
        total = cause.total if cause else 0
        whole = f"the latest {len(of_cause):,} of {total:,}" if len(of_cause) < total else f"all {total:,}"
        title = (
            f'{len(self._list.items):,} match "{sanitize(query)}", of {whole}'
            if query
            else whole.capitalize()
        )
        self._list.border_title = Text(f"{title} · newest first")
        self._show_selected()

    def _show_selected(self) -> None:
        selected = self._list.selected
        self._origin.visible = self._record.visible = selected is not None
        if selected and selected != self._shown:
            self._origin.draw(views.origin_title(selected), partial(views.draw_origin, selected))
            self._record.draw(views.record_title(selected), partial(views.draw_record, selected))
            for pane in (self._origin, self._record):
                pane.scroll_home(animate=False)
        self._shown = selected
        self._show_hints()

    def _show_hints(self) -> None:
        palette, selected = Palette.of(self.app), self._list.selected
        one, group = {}, {}
        if selected and not self._activity:
            if selected.unresolved:
                one = {"letters.edit": "edit", "letters.replay": "replay", "letters.discard": "discard"}
            one |= {"letters.undo": label} if (label := _undo_label(selected)) else {}
            for verb in ("replay", "discard", "restore"):
                if count := self._group(verb)[0]:
                    group[f"letters.{verb}_all"] = f"{verb} {count:,}"
        self._list.border_subtitle = hints(one, palette) or None
        self._causes.border_subtitle = hints(group, palette) or None

    def _show_status(self) -> None:
        notes = [(note, "muted") for note in (self._listing.notes if self._listing else ())]
        notices = list(dict.fromkeys([*self._notices, *notes]))
        activity, stoppable = self._activity, self._replaying is not None

        def draw(palette: Palette, width: int) -> Text:
            if activity:
                stop = hints({"letters.back": "stop"} if stoppable else {}, palette)
                return Text.assemble((f"◌ {activity}  ", palette.info), stop)
            return stack(data_text(message, getattr(palette, tone)) for message, tone in notices)

        self._notice_view.display = bool(activity or notices)
        self._notice_view.draw(draw)
        self._empty.draw("Dead letters", self._draw_empty)
        self._show_hints()
        self.refresh_bindings()

    def _draw_empty(self, palette: Palette, width: int) -> Text:
        keys = {"letters.reload": "read the queue again", "app.monitor": "watch the run"}
        config = self._config
        if self._read_error and config and not any(config.row(each.id).selected.dlq for each in config.rows):
            keys = {"app.config": "edit the config"}
            lines = [Text(_NO_QUEUE, palette.text), Text(), Text(_QUEUE_EXAMPLE, palette.info)]
        elif self._read_error:
            keys = {"letters.reload": "try again", "app.config": "edit the config"}
            lines = [
                Text("✗ The queue cannot be read", palette.bad),
                data_text(self._read_error, palette.text),
            ]
        elif self._listing and self._written:
            keys = {"letters.reload": "read the queue again", "app.runs": "see the runs"}
            lines = [Text(self._describe_missing(), palette.warn), Text(_MISSING_CAUSES, palette.text)]
        elif self._listing:
            lines = [Text("✓ There are no dead letters.", palette.good)]
        else:
            return Text("◌ Reading the queue", palette.info)
        return stack([*lines, Text(), hints(keys, palette)])

    def _describe_missing(self) -> str:
        run_id, count = next(iter(self._written.items()))
        which = "the last run" if run_id in (run.id for run in self._watcher.runs[:1]) else "an earlier run"
        return f"! The queue is missing or empty, but {which} wrote {counted(count, 'dead letter')}."


_NO_QUEUE = "This config has no dead-letter queue, so one bad record stalls its partition. To add one:"
_MISSING_CAUSES = (
    "It may have been moved or deleted, or the config's dlq may have changed. "
    "A relative path starts from the working directory, so open the console where the run was started."
)
_QUEUE_EXAMPLE = "pipeline:\n  dlq:\n    sink: { type: jsonl, config: { path: dead.jsonl, append: true } }"


async def _saved() -> list[Notice]:
    return [("✓ The edit is saved. Replay the dead letter to send it.", "good")]


def _undo_label(dead_letter: DeadLetter) -> str | None:
    if dead_letter.state == "discarded":
        return "restore"
    return "undo edit" if dead_letter.edited and dead_letter.unresolved else None


def _all_causes(listing: DeadLetterListing) -> Cause:
    return Cause(
        id="",
        reason="any",
        error="All causes",
        first_ts_ms=min(each.first_ts_ms for each in listing.causes),
        last_ts_ms=max(each.last_ts_ms for each in listing.causes),
        total=listing.total,
        replayed=listing.replayed,
        discarded=listing.discarded,
    )
