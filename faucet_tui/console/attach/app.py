"""Runs the app of `attach`, which scrapes a process's metrics and shows them in the Monitor."""

import asyncio
import time
from collections.abc import Iterator
from functools import partial
from typing import ClassVar

from msgspec.structs import replace
from rich.style import Style
from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from faucet_tui.console.actions import Action
from faucet_tui.console.base_app import ThemedApp
from faucet_tui.console.escaping import literal
from faucet_tui.console.help import Help
from faucet_tui.console.monitor.tab import MonitorTab
from faucet_tui.console.palette import Palette
from faucet_tui.console.status_bars import Bar, Fact, Footer, Piece, Rank, Sides, run_facts
from faucet_tui.console.themes import Themes
from faucet_tui.console.widgets.drawing import elide, fact, flow, quoted, stack
from faucet_tui.console.widgets.text_view import Picture
from faucet_tui.control.remote.metrics import Scrape, Series, interpret
from faucet_tui.control.remote.scraper import Endpoint, ScrapeHistory
from faucet_tui.core.durations import format_duration, format_timer
from faucet_tui.core.errors import FaucetError, explain

_BOLD = Style(bold=True)
_EXPORTS = {
    "faucet-tui": "errors, positions and the log are not exported",
    "spate": "of a partition, only its lag is exported",
    "faucet": "partitions, lag and errors' causes are not exported",
}

PAUSE_S = 1.0
_PARSING_SHARE = 0.1
"""Of a core, at most: a long page is fetched less often."""

_ACTIONS = (
    Action("f9", "next_theme", "Next theme", "Change the colours", "theme", general=True),
    Action("ctrl+q", "quit", "Quit", "Leave; the process goes on", "quit", general=True),
    Action("f1", "help", "Help", "List the keys", "help", general=True),
)


def worst_fact(follower: ScrapeHistory, now: float) -> Fact:
    reading = follower.reading
    if reading is None:
        if follower.cause:
            return Fact(Rank.SILENT, "bad", "? no metrics")
        return Fact(Rank.RUNNING, "muted", "◌ connecting")
    if follower.cause:
        age = format_duration(int(max(0, now - reading.run.taken_at)))
        return Fact(Rank.SILENT, "bad", f"? stale for {age} · retrying", f"? stale {age}")
    if reading.stalled_s:
        return Fact(Rank.STALLED, "bad", f"✗ stalled {format_timer(reading.stalled_s)}")
    facts, rows = run_facts([reading.run], now), reading.run.progress.rows
    if len(rows) > 1 and (failed := sum(row.state == "failed" for row in rows)):
        words = f"✗ {failed:,} of {len(rows):,} rows failed"
        facts.append(Fact(Rank.FAILED, "bad", words, f"✗ {failed:,} failed"))
    return min(facts, key=lambda each: each.rank)


class AttachedHeader(Bar):
    def __init__(self, address: str) -> None:
        super().__init__()
        self._address = literal(address)
        self._pipeline = ""
        self._worst = Fact(Rank.VALID, "muted", "")

    def show(self, pipeline: str, worst: Fact) -> None:
        if (self._pipeline, self._worst) != (pipeline, worst):
            self._pipeline, self._worst = pipeline, worst
            self.refresh()

    def layouts(self, palette: Palette) -> Iterator[Sides]:
        worst, room = self._worst, max(14, self.size.width // 4)
        style = getattr(palette, worst.tone) + Style(bold=worst.tone == "bad")
        product = Piece(Text(" faucet-tui ", palette.accent + _BOLD))
        name = [Piece(Text(f" {elide(literal(self._pipeline), room)}"))] if self._pipeline else []
        address = Piece(Text(f" at {elide(self._address, room + 8)} ", palette.muted))
        mode = Piece(Text(" read-only ", palette.faint))
        full, brief = ([Piece(Text(f" {text} ", style))] for text in (worst.text, worst.brief or worst.text))
        yield [product, *name, address, mode], full
        yield [product, *name, address], full
        yield [*name, address], full
        yield [*name, address], brief
        yield name or [address], brief
        yield [], brief


def draw_waiting(address: str, cause: str | None, palette: Palette, width: int) -> Text:
    if cause is None:
        return quoted(f"Connecting to {address}…", palette.muted)
    return stack(
        [
            quoted(f"No metrics from {address}", palette.text + _BOLD),
            quoted(cause, palette.bad),
            Text(),
            Text("It is tried again until you quit.", palette.muted),
            Text("A pipeline serves metrics only while it runs, and only if its config asks.", palette.muted),
        ]
    )


def draw_figures(reading: Scrape, palette: Palette, width: int) -> Text:
    figures = [fact(label, value, palette) for label, value in reading.figures.items()]
    program = Text.assemble(
        (reading.program, palette.info), (f": {_EXPORTS[reading.program]}", palette.muted)
    )
    return flow([*figures, program], width)


class Attached(ThemedApp):
    ENABLE_COMMAND_PALETTE = False
    AUTO_FOCUS = None
    CSS = """
    #waiting { height: 1fr; padding: 0 2; content-align: center middle; text-align: center; }
    #figures { padding: 0 2; max-height: 3; }
    .-short #figures { max-height: 1; }
    """
    VERTICAL_BREAKPOINTS = [(0, "-short"), (16, "-tall")]  # noqa: RUF012
    BINDINGS: ClassVar[list[BindingType]] = [
        *(each.binding() for each in _ACTIONS),
        Binding("q", "quit", "Quit"),
    ]

    def __init__(self, endpoint: Endpoint, themes: Themes) -> None:
        super().__init__(themes)
        self._endpoint = endpoint
        self.follower = ScrapeHistory()
        self.header = AttachedHeader(endpoint.name)
        self.monitor = MonitorTab(read_only=True)
        self._waiting = Picture(id="waiting")
        self._figures = Picture(id="figures")
        self._footer = Footer()

    def compose(self) -> ComposeResult:
        yield from (self.header, self._waiting, self.monitor.add_class("tab"), self._figures, self._footer)

    def on_mount(self) -> None:
        self._footer.show(_ACTIONS)
        self._show()
        # The age of stale figures must go on growing while a scrape hangs.
        self.set_interval(1, self._show_header)
        self.run_worker(self._follow())

    def action_help(self) -> None:
        self.push_screen(Help("Monitor", self.monitor, _ACTIONS, for_good=True))

    async def _follow(self) -> None:
        while True:
            cost = 0.0
            try:
                page, at = await self._endpoint.fetch(), time.monotonic()
                reading, cost = await asyncio.to_thread(_read, page)
                self.follower.saw(reading, at)
            except FaucetError as error:
                self.follower.lost(explain(error))
            self._show()
            await asyncio.sleep(max(PAUSE_S, cost / _PARSING_SHARE))

    def _show(self) -> None:
        reading, cause = self.follower.reading, self.follower.cause
        first = self._waiting.display and reading is not None
        self._waiting.display = reading is None
        self.monitor.display = self._figures.display = reading is not None
        self._show_header()
        if reading is None:
            self._waiting.draw(partial(draw_waiting, self._endpoint.name, cause))
            return
        run = reading.run
        if cause:
            run = replace(run, progress=replace(run.progress, error=f"{self._endpoint.name}: {cause}"))
        self.monitor.show(run)
        self._figures.draw(partial(draw_figures, reading))
        if first:
            self.call_after_refresh(self.monitor.focus_main)

    def _show_header(self) -> None:
        reading = self.follower.reading
        self.header.show(reading.run.pipeline if reading else "", worst_fact(self.follower, time.time()))


def _read(page: bytes) -> tuple[Scrape, float]:
    """With the seconds of CPU that it took."""
    began = time.thread_time()
    return interpret(Series(page), time.time()), time.thread_time() - began
