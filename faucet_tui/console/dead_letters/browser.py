"""Lists a config's dead letters, shows one in full, and replays them."""

import json
import time
from collections.abc import Sequence
from functools import partial
from typing import Any, ClassVar, Protocol, runtime_checkable

from rich.cells import cell_len, set_cell_size
from rich.text import Text
from textual import events, work
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.message import Message
from textual.strip import Strip
from textual.widgets import Input

from faucet_tui.config.loader import LoadResult
from faucet_tui.console.dialogs import Ask
from faucet_tui.console.escaping import literal
from faucet_tui.console.inspection.sheet import Sheet
from faucet_tui.console.palette import Palette, key_for
from faucet_tui.console.widgets.drawing import elide, fact, flow, labelled_data, quoted, stack
from faucet_tui.console.widgets.line_view import CursorLines
from faucet_tui.console.widgets.status_marks import Mark
from faucet_tui.console.widgets.text_view import Pane
from faucet_tui.control.dead_letters import (
    DeadLetter,
    DeadLetterListing,
    ReplayResult,
    list_dead_letters,
    replay,
)
from faucet_tui.core.secrets import scrub
from faucet_tui.core.text import counted, printable, shorten

LETTER_MARKS = {
    "waiting": Mark("·", "waiting", "warn"),
    "failed": Mark("✗", "failed", "bad"),
    "replayed": Mark("✓", "replayed", "good"),
}
_LONGEST_PAYLOAD = 20_000
_PAYLOADS_FROM_WIDTH = 110

LISTED = 1000


def payload_text(letter: DeadLetter) -> str:
    payload = letter.payload
    return payload if isinstance(payload, str) else json.dumps(payload, ensure_ascii=False)


def matches(letter: DeadLetter, wanted: str) -> bool:
    fields = (letter.state, letter.row, letter.partition, letter.reason, letter.error, payload_text(letter))
    return any(wanted.strip().casefold() in each.casefold() for each in fields if each)


def draw_letter(letter: DeadLetter, palette: Palette, width: int) -> Text:
    lines = [quoted(letter.error, palette.warn)]
    if letter.replay_error:
        lines.append(Text.assemble(("replay ", palette.muted), quoted(letter.replay_error, palette.bad)))
    # Scrubbed first: a secret that is cut short would no longer be recognised.
    payload = shorten(scrub(payload_text(letter)), _LONGEST_PAYLOAD)
    lines.append(labelled_data("payload", payload, palette, width))
    facts = {
        "partition": letter.partition,
        "position": str(letter.position) if isinstance(letter.position, int | str) else None,
        "row": letter.row,
        "form": letter.payload_form,
        "last replay": letter.replay_ts_ms and _when(letter.replay_ts_ms),
    }
    shown = [fact(label, literal(value), palette) for label, value in facts.items() if value]
    return stack([*lines, flow(shown, width)])


def _when(ms: int) -> str:
    try:
        return time.strftime("%b %d %H:%M:%S", time.localtime(ms / 1000))
    except (OverflowError, OSError, ValueError):
        return "unknown"


class LetterList(CursorLines):
    class Moved(Message):
        """The cursor may be on another letter."""

    def __init__(self) -> None:
        super().__init__()
        self.letters: list[DeadLetter] = []
        self._widths = (0, 0)

    @property
    def selected(self) -> DeadLetter | None:
        return self.letters[self._cursor] if self.letters else None

    def show(self, letters: list[DeadLetter]) -> None:
        """The cursor stays on its letter if that is still there."""
        picked, self.letters = self.selected, letters
        self._widths = (
            min(20, max([len("PARTITION"), *(cell_len(each.partition or "") for each in letters)])),
            min(12, max([len("REASON"), *(len(each.reason) for each in letters)])),
        )
        self.set_row_count(len(letters))
        self.pick(next((at for at, each in enumerate(letters) if picked and each.id == picked.id), 0))

    def on_click(self, event: events.Click) -> None:
        offset = event.get_content_offset(self)
        if offset and (row := self.row_at(offset.y)) is not None and row < len(self.letters):
            self.pick(row)

    def render_line(self, y: int) -> Strip:
        palette, row = Palette.of(self.app), self.row_at(y)
        selected = bool(self.letters) and row == self._cursor
        if row is None:
            titles = [*self._cells("TIME", "STATE", "PARTITION", "REASON"), self._payload("PAYLOAD"), "ERROR"]
            line = Text("  " + "".join(titles), palette.muted)
        elif row < len(self.letters):
            line = self._line(self.letters[row], selected, palette)
        else:
            line = Text("" if row else "  None matches. Press escape to see them all.", palette.muted)
        line.truncate(self.row_width, overflow="ellipsis")
        return self.finish(Text.assemble(line).render(self.app.console), palette, selected=selected)

    def _line(self, letter: DeadLetter, selected: bool, palette: Palette) -> Text:
        mark = LETTER_MARKS[letter.state]
        cells = self._cells(_when(letter.ts_ms), str(mark), letter.partition or "–", letter.reason)
        return Text.assemble(
            ("▸ " if selected else "  ", palette.accent),
            *zip(cells, (palette.muted, mark.style(palette), palette.text, palette.muted), strict=True),
            (self._payload(payload_text(letter)), palette.info),
            (literal(" ".join(letter.error.split())), palette.text),
        )

    def _payload(self, words: str) -> str:
        """Where there is room: the letters of one batch differ in nothing else."""
        if self.row_width < _PAYLOADS_FROM_WIDTH:
            return ""
        width = self.row_width // 4
        return set_cell_size(shorten(literal(shorten(scrub(words), 4 * width)), width), width + 2)

    def _cells(self, *words: str) -> list[str]:
        widths = zip(words, (15, 10, *self._widths), strict=True)
        return [set_cell_size(elide(scrub(each), width), width + 2) for each, width in widths]

    def pick(self, row: int) -> None:
        super().pick(row)
        self.post_message(self.Moved())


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

    def __init__(self, loaded: LoadResult) -> None:
        super().__init__("Dead letters", loaded)
        self._listing = DeadLetterListing()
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
        letter: DeadLetter | None = self._list.selected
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

    async def _read(self, outcome: ReplayResult | None = None) -> None:
        ask = partial(list_dead_letters, self.loaded.path, self.loaded.choices, limit=LISTED)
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


def _draw_news(
    listing: DeadLetterListing, outcome: ReplayResult | None, palette: Palette, width: int
) -> Text:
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


class _Editor(Protocol):
    loaded: LoadResult | None


@runtime_checkable
class _HasConfig(Protocol):
    config: _Editor


def browse_letters(app: App[Any]) -> None:
    async def closed(action: str | None) -> None:
        if action:
            await app.run_action(action)

    if loaded := app.config.loaded if isinstance(app, _HasConfig) else None:
        app.push_screen(Letters(loaded), closed)
    else:
        app.notify("Dead letters are found through the config, which has not been read.")
