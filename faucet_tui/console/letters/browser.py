"""The screen that lists a config's dead letters and replays them."""

from collections.abc import Sequence
from functools import partial
from typing import ClassVar

from rich.text import Text
from textual import work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.widgets import Input

from faucet_tui.config.loading import Loaded
from faucet_tui.console.dialogs import Ask
from faucet_tui.console.inspecting.sheet import Sheet
from faucet_tui.console.letters.listing import LETTER_MARKS, LetterList, draw_letter, matches
from faucet_tui.console.palette import Palette
from faucet_tui.console.widgets.drawing import quoted, stack
from faucet_tui.console.widgets.hints import key_for
from faucet_tui.console.widgets.picture import Pane
from faucet_tui.control.letters import Letter, Listing, Replayed, list_letters, replay
from faucet_tui.core.text import counted, printable

LISTED = 1000


class Letters(Sheet):
    DEFAULT_CSS = """
    Letters {
        & > Dialog { height: 1fr; margin-bottom: 1; padding: 0; }
        #said, #said:focus { margin: 0; padding: 0 2; max-height: 35vh; }
        LetterList { height: 3fr; }
        #letter { height: 2fr; }
        Input { padding: 0 2; }
    }
    """
    AUTO_FOCUS = ""
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("slash", "filter", "Filter", id="letters.filter", tooltip="Match letters by any text"),
        Binding("r", "replay", "Replay", id="letters.replay", tooltip="Send this letter to the sink"),
        Binding(
            "R",
            "replay_all",
            "Replay all",
            id="letters.replay_all",
            tooltip="Send all that match to the sink",
        ),
        Binding("escape", "back", "Back", id="letters.back", tooltip="Clear the filter, or close"),
    ]

    def __init__(self, loaded: Loaded) -> None:
        super().__init__("Dead letters", loaded)
        self._listing = Listing()
        self._busy = True
        self._filter = Input(placeholder="Filter by any text, the payload's too", compact=True)
        self._list = LetterList()
        self._detail = Pane(id="letter")
        self._filter.display = self._list.display = self._detail.display = False

    def compose(self) -> ComposeResult:
        with self.frame:
            yield from (self.said, self._filter, self._list, self._detail)

    def on_mount(self) -> None:
        self.run_worker(self._read())

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        if action in ("filter", "replay", "replay_all"):
            return not self._busy and self._list.display
        return True

    def action_filter(self) -> None:
        self._filter.display = True
        self.set_focus(self._filter)

    def action_back(self) -> None:
        if self._filter.display:
            self._filter.value, self._filter.display = "", False
            self._list.focus()
        else:
            self.dismiss(None)

    def action_replay(self) -> None:
        if (letter := self._list.selected) and letter.state != "replayed":
            self._replay(1, [letter.id], letter.row)
        elif letter:
            self.notify("This letter has been replayed, and is not sent twice.")

    def action_replay_all(self) -> None:
        ids = [each.id for each in self._list.letters if each.state != "replayed"]
        filtered = bool(self._filter.value.strip())
        # With no filter that takes in the letters too old to be listed.
        if count := len(ids) if filtered else self._listing.total - self._listing.replayed:
            self._replay(count, ids if filtered else [], None)
        else:
            self.notify("None of these is left to replay.")

    def on_input_changed(self, event: Input.Changed) -> None:
        event.stop()
        self._show()

    def on_input_submitted(self, event: Input.Submitted) -> None:
        event.stop()
        self._list.focus()

    def on_letter_list_moved(self) -> None:
        letter: Letter | None = self._list.selected
        self._detail.display = letter is not None
        if letter:
            mark = LETTER_MARKS[letter.state]
            self._detail.draw(f"{mark} · {printable(letter.id)}", partial(draw_letter, letter))
            self._detail.scroll_home(animate=False)

    @work
    async def _replay(self, count: int, ids: Sequence[str], row: str | None) -> None:
        body = (
            f"{'It goes' if count == 1 else 'They go'} to the sink of the config as it is saved. "
            "A letter is older than what the sink has taken since, and under upsert may overwrite that."
        )
        choices = [("cancel", "Cancel"), ("replay", "Replay\nWhat is refused again stays in the queue.")]
        question = Ask(f"Replay {counted(count, 'dead letter')}?", body, choices)
        if await self.app.push_screen_wait(question) != "replay":
            return
        self._busy = True
        send = partial(replay, self.loaded.path, self.loaded.choices, row, ids=ids)
        if outcome := await self.wait_for(f"Replaying {counted(count, 'dead letter')}", send):
            await self._read(outcome)
        else:
            self._ready()

    async def _read(self, outcome: Replayed | None = None) -> None:
        ask = partial(list_letters, self.loaded.path, self.loaded.choices, limit=LISTED)
        if listing := await self.wait_for("Reading the dead letters", ask):
            self._listing = listing
            self._list.display = bool(listing.letters)
            self._show()
            self.said.display = bool(outcome or listing.notes or not listing.letters)
            self.said.draw("", partial(_draw_news, listing, outcome))
        self._ready()

    def _ready(self) -> None:
        self._busy = False
        hints = [
            f"{key_for(self.app, f'letters.{action}', key)} {action.replace('_', ' ')}"
            for action, key in (("filter", "/"), ("replay", "r"), ("replay_all", "R"))
        ]
        self.offer(*(hints if self._list.display else ()), "esc close")
        if self._list.display:
            self._list.focus()

    def _show(self) -> None:
        listing, wanted = self._listing, self._filter.value
        self._list.show([each for each in reversed(listing.letters) if not wanted or matches(each, wanted)])
        shown = len(self._list.letters)
        part = f"{shown:,} of " if shown < listing.total else ""
        cut = f"the latest {LISTED:,}" if len(listing.letters) < listing.total else "newest first"
        self._list.label(f"{part}{counted(listing.total, 'letter')} · {listing.replayed:,} replayed", cut)


def _draw_news(listing: Listing, outcome: Replayed | None, palette: Palette, width: int) -> Text:
    lines = [] if listing.letters else [Text("✓ There are no dead letters.", palette.good)]
    notes = listing.notes
    if outcome:
        done = f"Replayed {counted(outcome.replayed, 'letter')}"
        if outcome.remaining or outcome.error:
            lines.append(Text(f"! {done}; {outcome.remaining:,} still in the queue.", palette.warn))
        else:
            lines.append(Text(f"✓ {done}.", palette.good))
        lines += [quoted(outcome.error, palette.bad)] if outcome.error else []
        notes = list(dict.fromkeys([*outcome.notes, *notes]))
    return stack([*lines, *(quoted(note, palette.muted) for note in notes)])
