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
from textual.binding import BindingType

from faucet_tui.console.actions import BACK, HELP, Action
from faucet_tui.console.base_app import ThemedApp
from faucet_tui.console.escaping import sanitize
from faucet_tui.console.help import Help
from faucet_tui.console.monitor.tab import MonitorTab
from faucet_tui.console.palette import Palette
from faucet_tui.console.status_bars import Bar, BarItem, BarLayout, Footer, Rank, StatusItem, run_statuses
from faucet_tui.console.themes import Themes
from faucet_tui.console.widgets.drawing import data_text, elide, flow, labelled_value, stack
from faucet_tui.console.widgets.text_view import TextView
from faucet_tui.control.messages import RunSnapshot
from faucet_tui.control.recorder import Recorder
from faucet_tui.control.remote.metrics import Scrape, Series, interpret
from faucet_tui.control.remote.scraper import Endpoint, ScrapeHistory
from faucet_tui.core.durations import format_duration, format_timer
from faucet_tui.core.errors import FaucetError, explain

_BOLD = Style(bold=True)
_EXPORTS = {
    "faucet-tui": "errors, positions and the log are not exported",
    "spate": "only lag is exported for each partition",
    "faucet": "partitions, lag and errors' causes are not exported",
}

SCRAPE_INTERVAL_S = 1.0
_PARSING_SHARE = 0.1
"""The most of a core to spend on parsing: a long page is fetched less often."""

_ACTIONS = (
    Action("f9", "next_theme", "Next theme", "Change the colours", "theme", general=True),
    Action("ctrl+q", "quit", "Quit", "Exit; the process continues", "quit", general=True),
    BACK,
    HELP,
)


def worst_status(scrapes: ScrapeHistory, now: float) -> StatusItem:
    scrape = scrapes.reading
    if scrape is None:
        if scrapes.cause:
            return StatusItem(Rank.UNRESPONSIVE, "bad", "? no metrics")
        return StatusItem(Rank.RUNNING, "muted", "◌ connecting")
    if scrapes.cause:
        age = format_duration(int(max(0, now - scrape.run.taken_at)))
        return StatusItem(Rank.UNRESPONSIVE, "bad", f"? stale for {age} · retrying", f"? stale {age}")
    if scrape.stalled_s:
        return StatusItem(Rank.STALLED, "bad", f"✗ stalled {format_timer(scrape.stalled_s)}")
    statuses, rows = run_statuses([scrape.run], now), scrape.run.progress.rows
    if len(rows) > 1 and (failed := sum(row.state == "failed" for row in rows)):
        message = f"✗ {failed:,} of {len(rows):,} matrix rows failed"
        statuses.append(StatusItem(Rank.FAILED, "bad", message, f"✗ {failed:,} failed"))
    return min(statuses, key=lambda each: each.rank)


class AttachedHeader(Bar):
    def __init__(self, address: str) -> None:
        super().__init__()
        self._address = sanitize(address)
        self._pipeline = ""
        self._worst = StatusItem(Rank.VALID, "muted", "")

    def show(self, pipeline: str, worst: StatusItem) -> None:
        if (self._pipeline, self._worst) != (pipeline, worst):
            self._pipeline, self._worst = pipeline, worst
            self.refresh()

    def layouts(self, palette: Palette) -> Iterator[BarLayout]:
        worst, room = self._worst, max(14, self.size.width // 4)
        style = getattr(palette, worst.tone) + Style(bold=worst.tone == "bad")
        product = BarItem(Text(" faucet-tui ", palette.accent + _BOLD))
        name = [BarItem(Text(f" {elide(sanitize(self._pipeline), room)}"))] if self._pipeline else []
        address = BarItem(Text(f" at {elide(self._address, room + 8)} ", palette.muted))
        mode = BarItem(Text(" read-only ", palette.faint))
        full, brief = (
            [BarItem(Text(f" {text} ", style))] for text in (worst.text, worst.brief or worst.text)
        )
        yield [product, *name, address, mode], full
        yield [product, *name, address], full
        yield [*name, address], full
        yield [*name, address], brief
        yield name or [address], brief
        yield [], brief


def draw_waiting(address: str, cause: str | None, palette: Palette, width: int) -> Text:
    if cause is None:
        return data_text(f"Connecting to {address}…", palette.muted)
    return stack(
        [
            data_text(f"No metrics from {address}", palette.text + _BOLD),
            data_text(cause, palette.bad),
            Text(),
            Text("Retrying until you quit.", palette.muted),
            Text(
                "A pipeline serves metrics only while it runs, and only if its config enables them.",
                palette.muted,
            ),
        ]
    )


def draw_figures(scrape: Scrape, palette: Palette, width: int) -> Text:
    figures = [labelled_value(label, value, palette) for label, value in scrape.figures.items()]
    program = Text.assemble((scrape.program, palette.info), (f": {_EXPORTS[scrape.program]}", palette.muted))
    return flow([*figures, program], width)


class AttachApp(ThemedApp):
    ENABLE_COMMAND_PALETTE = False
    AUTO_FOCUS = None
    CSS = """
    #waiting { height: 1fr; padding: 0 2; content-align: center middle; text-align: center; }
    #figures { padding: 0 2; max-height: 3; }
    .-short #figures { max-height: 1; }
    """
    VERTICAL_BREAKPOINTS = [(0, "-short"), (16, "-tall")]  # noqa: RUF012
    BINDINGS: ClassVar[list[BindingType]] = [each.binding() for each in _ACTIONS]

    def __init__(self, endpoint: Endpoint, themes: Themes) -> None:
        super().__init__(themes)
        self._endpoint = endpoint
        self.scrapes = ScrapeHistory()
        self.header = AttachedHeader(endpoint.name)
        self._recorder = Recorder()
        self._attached_at = time.time()
        self.monitor = MonitorTab(
            timelines=lambda _, query: self._recorder.timeline(query, self._attached_at), read_only=True
        )
        self._waiting = TextView(id="waiting")
        self._figures = TextView(id="figures")
        self._footer = Footer()

    def compose(self) -> ComposeResult:
        yield from (self.header, self._waiting, self.monitor, self._figures, self._footer)

    def on_mount(self) -> None:
        self._footer.show(_ACTIONS)
        self._show()
        # The age of stale figures must go on growing while a scrape hangs.
        self.set_interval(1, self._show_header)
        self.run_worker(self._poll())

    def action_help(self) -> None:
        self.push_screen(Help("Monitor", self.monitor, _ACTIONS, hide_disabled=True))

    async def _poll(self) -> None:
        while True:
            cost = 0.0
            try:
                page, at = await self._endpoint.fetch(), time.monotonic()
                scrape, cost = await asyncio.to_thread(_parse, page)
                self.scrapes.saw(scrape, at)
                self._record(scrape.run)
            except FaucetError as error:
                self.scrapes.lost(explain(error))
            self._show()
            await asyncio.sleep(max(SCRAPE_INTERVAL_S, cost / _PARSING_SHARE))

    def _record(self, run: RunSnapshot) -> None:
        """Adds a scrape to the history. The first after a break has no rates, so the break is a gap."""
        now = run.taken_at - self._attached_at
        if run.progress.write_rate is None:
            self._recorder.skip_to(run.progress, now)
        else:
            self._recorder.observe(run.progress, now, run.cpu, run.memory_bytes)

    def _show(self) -> None:
        scrape, cause = self.scrapes.reading, self.scrapes.cause
        first = self._waiting.display and scrape is not None
        self._waiting.display = scrape is None
        self.monitor.display = self._figures.display = scrape is not None
        self._show_header()
        if scrape is None:
            self._waiting.draw(partial(draw_waiting, self._endpoint.name, cause))
            return
        run = scrape.run
        if cause:
            run = replace(run, progress=replace(run.progress, error=f"{self._endpoint.name}: {cause}"))
        self.monitor.show(run)
        self._figures.draw(partial(draw_figures, scrape))
        if first:
            self.call_after_refresh(self.monitor.focus_main)

    def _show_header(self) -> None:
        scrape = self.scrapes.reading
        self.header.show(scrape.run.pipeline if scrape else "", worst_status(self.scrapes, time.time()))


def _parse(page: bytes) -> tuple[Scrape, float]:
    """Parses a metrics page, and also returns the CPU seconds that this took."""
    began = time.thread_time()
    return interpret(Series(page), time.time()), time.thread_time() - began
