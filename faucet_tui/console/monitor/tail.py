"""Shows a sample of the records that leave the selected stage."""

import re
import time
from collections.abc import Sequence

from rich.text import Text

from faucet_tui.console.escaping import sanitize
from faucet_tui.console.palette import Palette
from faucet_tui.console.widgets.hints import hints
from faucet_tui.console.widgets.line_view import LineView
from faucet_tui.control.messages import Tail, TailRecord
from faucet_tui.core.times import zone_name

_JSON_KEY = re.compile(r'"(?:[^"\\]|\\.)*"(:)?')


class RecordTail(LineView):
    """Lists records, newest first, one a line. While it is held, it takes no more and shows each in full."""

    def __init__(self) -> None:
        super().__init__()
        self._tail: Tail | None = None
        self._title = ""
        self._rows: list[Text] = []
        self._held = False

    def watch_stage(self, title: str) -> None:
        self._title, self._tail, self._held = title, None, False
        self._redraw()

    def show(self, tail: Tail) -> None:
        if not self._held and tail != self._tail:
            self._tail = tail
            self._redraw()

    def toggle_hold(self) -> None:
        self._held = not self._held and bool(self._tail and self._tail.records)
        self._redraw()
        self.scroll_home(animate=False)

    def on_mount(self) -> None:
        self.app.theme_changed_signal.subscribe(self, lambda _: self._redraw())

    def on_resize(self) -> None:
        self._redraw()

    def draw_row(self, row: int, palette: Palette) -> Text:
        return self._rows[row] if row < len(self._rows) else Text()

    def _redraw(self) -> None:
        palette, tail, width = Palette.of(self.app), self._tail or Tail(), max(20, self.row_width)
        note = tail.note or ("" if tail.records else "Waiting for a record to leave this stage.")
        self._rows = [*Text(sanitize(note), palette.muted).wrap(self.app.console, width)] if note else []
        for record in reversed(tail.records):
            self._rows += self._draw_record(record, palette, width)
        self.set_row_count(len(self._rows))
        self.border_title = Text(f"{self._title} · {'held' if self._held else zone_name(time.time())}")
        keys = {"monitor.previous_stage": "", "monitor.next_stage": "stage"}
        keys |= {"monitor.hold": "follow" if self._held else "hold and wrap", "monitor.tail": "close"}
        self.border_subtitle = hints(keys, palette)

    def _draw_record(self, record: TailRecord, palette: Palette, width: int) -> Sequence[Text]:
        text = Text.assemble((sanitize(record.text), palette.text))
        for found in _JSON_KEY.finditer(text.plain):
            if found[1]:
                text.stylize(palette.info, *found.span())
        clock = (time.strftime("%H:%M:%S ", time.localtime(record.at)), palette.muted)
        head = Text.assemble(clock, ("✗ blocked " if record.blocked else "", palette.bad))
        if self._held:
            head.append(sanitize(record.partition), palette.accent)
            return [head, *text.wrap(self.app.console, width, overflow="fold")]
        head.append_text(text).truncate(width, overflow="ellipsis")
        return [head]
