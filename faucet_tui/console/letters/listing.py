"""The list of dead letters, and one of them in full."""

import json
import time

from rich.cells import cell_len, set_cell_size
from rich.text import Text
from textual import events
from textual.message import Message
from textual.strip import Strip

from faucet_tui.console.literal import literal
from faucet_tui.console.palette import Palette
from faucet_tui.console.widgets.drawing import elide, fact, flow, labelled_data, quoted, stack
from faucet_tui.console.widgets.lines import CursorLines
from faucet_tui.console.widgets.marks import Mark
from faucet_tui.control.letters import Letter
from faucet_tui.core.secrets import scrub
from faucet_tui.core.text import shorten

LETTER_MARKS = {
    "waiting": Mark("·", "waiting", "warn"),
    "failed": Mark("✗", "failed", "bad"),
    "replayed": Mark("✓", "replayed", "good"),
}
_LONGEST_PAYLOAD = 20_000
_PAYLOADS_FROM_WIDTH = 110


def payload_text(letter: Letter) -> str:
    payload = letter.payload
    return payload if isinstance(payload, str) else json.dumps(payload, ensure_ascii=False)


def matches(letter: Letter, wanted: str) -> bool:
    fields = (letter.state, letter.row, letter.partition, letter.reason, letter.error, payload_text(letter))
    return any(wanted.strip().casefold() in each.casefold() for each in fields if each)


def draw_letter(letter: Letter, palette: Palette, width: int) -> Text:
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
        self.letters: list[Letter] = []
        self._widths = (0, 0)

    @property
    def selected(self) -> Letter | None:
        return self.letters[self._cursor] if self.letters else None

    def show(self, letters: list[Letter]) -> None:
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

    def _line(self, letter: Letter, selected: bool, palette: Palette) -> Text:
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
