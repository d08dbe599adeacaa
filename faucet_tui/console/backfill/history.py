"""Lists past backfills, under their combined coverage."""

import time
from collections.abc import Sequence
from datetime import datetime
from typing import ClassVar

from rich.style import Style
from rich.text import Text
from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.screen import ModalScreen
from textual.widgets import OptionList

from faucet_tui.backfill.plan.saved import range_of
from faucet_tui.console.backfill.actions import LINK, link
from faucet_tui.console.backfill.coverage import Coverage, draw_gaps, draw_line, format_local
from faucet_tui.console.backfill.model import BackfillHistory, PastBackfill
from faucet_tui.console.dialogs import Dialog
from faucet_tui.console.palette import Palette
from faucet_tui.console.widgets.drawing import elide, flow, stack
from faucet_tui.console.widgets.status_marks import FILLS, MARKS, WINDOW_MARKS
from faucet_tui.console.widgets.text_view import TextView
from faucet_tui.control.messages import UNIT_STATE_CODES
from faucet_tui.core.durations import format_duration
from faucet_tui.core.text import printable
from faucet_tui.core.windows import parse_zone

FILL_GAPS = "fill_gaps"


class PastBackfills(ModalScreen[str | None]):
    """Returns the chosen backfill's ledger id, FILL_GAPS, or None on escape."""

    DEFAULT_CSS = """
    PastBackfills {
        align: center middle; background: $background 55%;
        Dialog { width: 96; padding: 0 1; }
        TextView { margin: 1 1 0 1; }
        OptionList, OptionList:focus {
            height: auto; max-height: 55vh; margin: 1 0; padding: 0; border: none;
            background: transparent; background-tint: transparent; scrollbar-size-vertical: 1;
        }
        OptionList > .option-list--option { padding: 0 1; }
    }
    """
    AUTO_FOCUS = "OptionList"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape", "dismiss(None)", "Close"),
        Binding("ctrl+l", "dismiss(None)", "Close", id="backfill.past"),
        Binding("ctrl+f", f"dismiss({FILL_GAPS!r})", "Fill gaps"),
    ]

    def __init__(self, history: BackfillHistory) -> None:
        super().__init__()
        self._history = history

    def compose(self) -> ComposeResult:
        history, palette = self._history, Palette.of(self.app)
        with Dialog("Past backfills", "enter show · esc close"):
            yield TextView()
            yield OptionList(*(_entry(each, history.destination, palette) for each in history.backfills))

    def on_mount(self) -> None:
        destination, coverage = self._history.destination, self._history.coverage
        self.query_one(TextView).draw(lambda palette, width: _heading(destination, coverage, palette, width))

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        event.stop()
        self.dismiss(self._history.backfills[event.option_index].record.id)

    def on_click(self, event: events.Click) -> None:
        if event.style.meta.get(LINK):
            self.dismiss(FILL_GAPS)


def _heading(destination: str, coverage: Coverage | None, palette: Palette, width: int) -> Text:
    into = Text.assemble(("Into ", palette.muted), (elide(destination, width - 5), palette.text))
    if coverage is None:
        return stack([into, Text("nothing is covered yet", palette.muted)])
    legend = [
        Text(f"{FILLS[code]} {'missing' if code == 'q' else mark.word}", palette.muted)
        for code, mark in WINDOW_MARKS.items()
    ]
    gaps = [draw_gaps(coverage, palette, 2 * width)]
    gaps += [link("fill_gaps", "fill gaps", palette)] if coverage.gaps else []
    return stack([into, draw_line(coverage, palette, width), flow(legend, width), flow(gaps, width)])


def _entry(past: PastBackfill, destination: str, palette: Palette) -> Text:
    record, zone = past.record, parse_zone(past.record.timezone)
    bounds = " → ".join(
        format_local(datetime.fromisoformat(each), zone) for each in (record.start, record.end)
    )
    minutes = max(0, int(time.time() - record.launched_at) // 60)
    details: Sequence[str] = [
        record.window or "whole",
        record.timezone,
        *(["gaps only"] if record.gaps else []),
        *([f"into {printable(record.destination)}"] if record.destination != destination else []),
    ]
    counts = [
        Text(f"{mark.symbol} {count:,} {mark.word}", mark.style(palette))
        for code, mark in WINDOW_MARKS.items()
        for state, count in past.counts.items()
        if count and UNIT_STATE_CODES[state] == code
    ]
    when = Text(
        f"launched {f'{format_duration(minutes * 60)} ago' if minutes else 'just now'}", palette.muted
    )
    live = [Text(f"{MARKS['running'].symbol} live", palette.good)] if record.live else []
    title = Text.assemble(
        (printable(range_of(record)) if record.by_bookmark else bounds, palette.text + Style(bold=True)),
        (f"  {' · '.join(details)}", palette.muted),
    )
    return stack([title, Text.assemble("  ", Text("   ").join([*live, *counts, when]))])
