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
from faucet_tui.console.dialogs import ChoiceDialog
from faucet_tui.console.escaping import sanitize
from faucet_tui.console.inspection.modal import InspectionModal
from faucet_tui.console.palette import Palette, key_for
from faucet_tui.console.widgets.drawing import data_text, elide, flow, labelled_data, labelled_value, stack
from faucet_tui.console.widgets.line_view import CursorLineView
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

DEAD_LETTER_MARKS = {
    "waiting": Mark("·", "waiting", "warn"),
    "failed": Mark("✗", "failed", "bad"),
    "replayed": Mark("✓", "replayed", "good"),
}
_MAX_PAYLOAD_CHARS = 20_000
_PAYLOADS_FROM_WIDTH = 110

MAX_LISTED = 1000


def payload_text(dead_letter: DeadLetter) -> str:
    payload = dead_letter.payload
    return payload if isinstance(payload, str) else json.dumps(payload, ensure_ascii=False)


def matches(dead_letter: DeadLetter, query: str) -> bool:
    fields = (
        dead_letter.state,
        dead_letter.row,
        dead_letter.partition,
        dead_letter.reason,
        dead_letter.error,
        payload_text(dead_letter),
    )
    return any(query.strip().casefold() in each.casefold() for each in fields if each)


def draw_dead_letter(dead_letter: DeadLetter, palette: Palette, width: int) -> Text:
    lines = [data_text(dead_letter.error, palette.warn)]
    if dead_letter.replay_error:
        lines.append(
            Text.assemble(("replay ", palette.muted), data_text(dead_letter.replay_error, palette.bad))
        )
    # Scrubbed first: a secret that is cut short would no longer be recognised.
    payload = shorten(scrub(payload_text(dead_letter)), _MAX_PAYLOAD_CHARS)
    lines.append(labelled_data("payload", payload, palette, width))
    fields = {
        "partition": dead_letter.partition,
        "position": str(dead_letter.position) if isinstance(dead_letter.position, int | str) else None,
        "matrix row": dead_letter.row,
        "form": dead_letter.payload_form,
        "last replay": dead_letter.replay_ts_ms and _format_time(dead_letter.replay_ts_ms),
    }
    shown = [labelled_value(label, sanitize(value), palette) for label, value in fields.items() if value]
    return stack([*lines, flow(shown, width)])


def _format_time(ms: int) -> str:
    try:
        return time.strftime("%b %d %H:%M:%S", time.localtime(ms / 1000))
    except (OverflowError, OSError, ValueError):
        return "unknown"


class DeadLetterList(CursorLineView):
    class Moved(Message):
        """The cursor may be on another dead letter."""

    def __init__(self) -> None:
        super().__init__()
        self.dead_letters: list[DeadLetter] = []
        self._widths = (0, 0)

    @property
    def selected(self) -> DeadLetter | None:
        return self.dead_letters[self._cursor] if self.dead_letters else None

    def show(self, dead_letters: list[DeadLetter]) -> None:
        """Lists these dead letters, keeping the cursor on the selected one if it is still there."""
        picked, self.dead_letters = self.selected, dead_letters
        self._widths = (
            min(20, max([len("PARTITION"), *(cell_len(each.partition or "") for each in dead_letters)])),
            min(12, max([len("REASON"), *(len(each.reason) for each in dead_letters)])),
        )
        self.set_row_count(len(dead_letters))
        self.pick(next((at for at, each in enumerate(dead_letters) if picked and each.id == picked.id), 0))

    def on_click(self, event: events.Click) -> None:
        offset = event.get_content_offset(self)
        if offset and (row := self.row_at(offset.y)) is not None and row < len(self.dead_letters):
            self.pick(row)

    def render_line(self, y: int) -> Strip:
        palette, row = Palette.of(self.app), self.row_at(y)
        selected = bool(self.dead_letters) and row == self._cursor
        if row is None:
            titles = [*self._cells("TIME", "STATE", "PARTITION", "REASON"), self._payload("PAYLOAD"), "ERROR"]
            line = Text("  " + "".join(titles), palette.muted)
        elif row < len(self.dead_letters):
            line = self._line(self.dead_letters[row], selected, palette)
        else:
            line = Text("" if row else "  None matches. Press escape to see them all.", palette.muted)
        line.truncate(self.row_width, overflow="ellipsis")
        return self.finish(Text.assemble(line).render(self.app.console), palette, selected=selected)

    def _line(self, dead_letter: DeadLetter, selected: bool, palette: Palette) -> Text:
        mark = DEAD_LETTER_MARKS[dead_letter.state]
        cells = self._cells(
            _format_time(dead_letter.ts_ms), str(mark), dead_letter.partition or "–", dead_letter.reason
        )
        return Text.assemble(
            ("▸ " if selected else "  ", palette.accent),
            *zip(cells, (palette.muted, mark.style(palette), palette.text, palette.muted), strict=True),
            (self._payload(payload_text(dead_letter)), palette.info),
            (sanitize(" ".join(dead_letter.error.split())), palette.text),
        )

    def _payload(self, text: str) -> str:
        """Draws the payload's start, if there is room: a batch's dead letters differ in nothing else."""
        if self.row_width < _PAYLOADS_FROM_WIDTH:
            return ""
        width = self.row_width // 4
        return set_cell_size(shorten(sanitize(shorten(scrub(text), 4 * width)), width), width + 2)

    def _cells(self, *text: str) -> list[str]:
        widths = zip(text, (15, 10, *self._widths), strict=True)
        return [set_cell_size(elide(scrub(each), width), width + 2) for each, width in widths]

    def pick(self, row: int) -> None:
        super().pick(row)
        self.post_message(self.Moved())


class DeadLetterBrowser(InspectionModal):
    DEFAULT_CSS = """
    DeadLetterBrowser {
        & > Dialog { height: 1fr; margin-bottom: 1; padding: 0; }
        #message, #message:focus { margin: 0; padding: 0 2; max-height: 35vh; }
        DeadLetterList { height: 3fr; }
        #dead-letter { height: 2fr; }
        Input { padding: 0 2; }
    }
    """
    AUTO_FOCUS = ""
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("slash", "filter", "Filter", id="letters.filter", tooltip="Match dead letters by any text"),
        Binding("r", "replay", "Replay", id="letters.replay", tooltip="Send this dead letter to the sink"),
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
        self._filter = Input(placeholder="Filter by any text, including the payload", compact=True)
        self._list = DeadLetterList()
        self._detail = Pane(id="dead-letter")
        self._filter.display = self._list.display = self._detail.display = False

    def compose(self) -> ComposeResult:
        with self.frame:
            yield from (self.message_pane, self._filter, self._list, self._detail)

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
        if (dead_letter := self._list.selected) and dead_letter.state != "replayed":
            self._replay(1, [dead_letter.id], dead_letter.row)
        elif dead_letter:
            self.notify("This dead letter was already replayed, and is not sent twice.")

    def action_replay_all(self) -> None:
        ids = [each.id for each in self._list.dead_letters if each.state != "replayed"]
        filtered = bool(self._filter.value.strip())
        # With no filter, this includes the dead letters that are too old to be listed.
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

    def on_dead_letter_list_moved(self) -> None:
        dead_letter: DeadLetter | None = self._list.selected
        self._detail.display = dead_letter is not None
        if dead_letter:
            mark = DEAD_LETTER_MARKS[dead_letter.state]
            self._detail.draw(f"{mark} · {printable(dead_letter.id)}", partial(draw_dead_letter, dead_letter))
            self._detail.scroll_home(animate=False)

    @work
    async def _replay(self, count: int, ids: Sequence[str], row: str | None) -> None:
        body = (
            f"{'It goes' if count == 1 else 'They go'} to the sink of the config as it is saved. "
            "With upsert, a dead letter may overwrite a newer row that has the same key."
        )
        choices = [("cancel", "Cancel"), ("replay", "Replay\nWhat is rejected again stays in the queue.")]
        question = ChoiceDialog(f"Replay {counted(count, 'dead letter')}?", body, choices)
        if await self.app.push_screen_wait(question) != "replay":
            return
        self._busy = True
        send = partial(replay, self.loaded.path, self.loaded.choices, row, ids=ids)
        if outcome := await self.wait_for(f"Replaying {counted(count, 'dead letter')}", send):
            await self._read(outcome)
        else:
            self._ready()

    async def _read(self, outcome: ReplayResult | None = None) -> None:
        fetch = partial(list_dead_letters, self.loaded.path, self.loaded.choices, limit=MAX_LISTED)
        if listing := await self.wait_for("Reading the dead letters", fetch):
            self._listing = listing
            self._list.display = bool(listing.letters)
            self._show()
            self.message_pane.display = bool(outcome or listing.notes or not listing.letters)
            self.message_pane.draw("", partial(_draw_notices, listing, outcome))
        self._ready()

    def _ready(self) -> None:
        self._busy = False
        hints = [
            f"{key_for(self.app, f'dead_letters.{action}', key)} {action.replace('_', ' ')}"
            for action, key in (("filter", "/"), ("replay", "r"), ("replay_all", "R"))
        ]
        self.show_hints(*(hints if self._list.display else ()), "esc close")
        if self._list.display:
            self._list.focus()

    def _show(self) -> None:
        listing, query = self._listing, self._filter.value
        self._list.show([each for each in reversed(listing.letters) if not query or matches(each, query)])
        shown = len(self._list.dead_letters)
        part = f"{shown:,} of " if shown < listing.total else ""
        subtitle = f"the latest {MAX_LISTED:,}" if len(listing.letters) < listing.total else "newest first"
        self._list.label(
            f"{part}{counted(listing.total, 'dead letter')} · {listing.replayed:,} replayed", subtitle
        )


def _draw_notices(
    listing: DeadLetterListing, outcome: ReplayResult | None, palette: Palette, width: int
) -> Text:
    lines = [] if listing.letters else [Text("✓ There are no dead letters.", palette.good)]
    notes = listing.notes
    if outcome:
        done = f"Replayed {counted(outcome.replayed, 'dead letter')}"
        if outcome.remaining or outcome.error:
            lines.append(Text(f"! {done}; {outcome.remaining:,} still in the queue.", palette.warn))
        else:
            lines.append(Text(f"✓ {done}.", palette.good))
        lines += [data_text(outcome.error, palette.bad)] if outcome.error else []
        notes = list(dict.fromkeys([*outcome.notes, *notes]))
    return stack([*lines, *(data_text(note, palette.muted) for note in notes)])


class _ConfigTab(Protocol):
    loaded: LoadResult | None


@runtime_checkable
class _HasConfig(Protocol):
    config: _ConfigTab


def browse_dead_letters(app: App[Any]) -> None:
    async def closed(action: str | None) -> None:
        if action:
            await app.run_action(action)

    if loaded := app.config.loaded if isinstance(app, _HasConfig) else None:
        app.push_screen(DeadLetterBrowser(loaded), closed)
    else:
        app.notify("Dead letters are found through the config, which has not been read.")
