"""The app of `attach`: scrapes, and hands each reading to the Monitor."""

import asyncio
import time
from functools import partial
from typing import ClassVar

from msgspec.structs import replace
from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from faucet_tui.console.actions import Action
from faucet_tui.console.attach.drawing import AttachedHeader, draw_figures, draw_waiting, worst_fact
from faucet_tui.console.bars import Footer
from faucet_tui.console.help import Help
from faucet_tui.console.monitor.tab import MonitorTab
from faucet_tui.console.themed import ThemedApp
from faucet_tui.console.themes import Themes
from faucet_tui.console.widgets.picture import Picture
from faucet_tui.control.remote.endpoint import Endpoint
from faucet_tui.control.remote.following import Follower
from faucet_tui.control.remote.series import Series
from faucet_tui.control.remote.translating import Reading, translate
from faucet_tui.core.errors import FaucetError, explain

PAUSE_S = 1.0
_PARSING_SHARE = 0.1
"""Of a core, at most: a long page is fetched less often."""

_ACTIONS = (
    Action("f9", "next_theme", "Next theme", "Change the colours", "theme", general=True),
    Action("ctrl+q", "quit", "Quit", "Leave; the process goes on", "quit", general=True),
    Action("f1", "help", "Help", "List the keys", "help", general=True),
)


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
        self.follower = Follower()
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


def _read(page: bytes) -> tuple[Reading, float]:
    """With the seconds of CPU that it took."""
    began = time.thread_time()
    return translate(Series(page), time.time()), time.thread_time() - began
