"""The grid of windows, beside or above the one that is selected."""

import asyncio
from datetime import time
from functools import partial
from typing import ClassVar

from textual import work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Container

from faucet_tui.config.loading import Loaded
from faucet_tui.console.backfill.grid import WindowGrid
from faucet_tui.console.backfill.layouts import shape_of, width_wanted
from faucet_tui.console.backfill.outlook import read_unit
from faucet_tui.console.backfill.words import draw_unit, unit_title
from faucet_tui.console.widgets.marks import UNIT_MARKS
from faucet_tui.console.widgets.picture import Pane
from faucet_tui.planning.plan import Plan

_GRID_FRAME = 4
_DETAIL_WIDTH = 44


class Windows(Container):
    DEFAULT_CSS = """
    Windows {
        height: 1fr;
        min-height: 6;
        WindowGrid { height: 1fr; }
        #unit { max-height: 50%; }
        &.-beside { layout: horizontal; }
        &.-beside #unit, &.-zoomed #unit { width: 1fr; height: 1fr; max-height: 100%; }
    }
    """

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "zoom", "Details", tooltip="Show the selected window alone, or the grid again"),
    ]

    def __init__(self) -> None:
        super().__init__()
        self.grid = WindowGrid()
        self._detail = Pane(id="unit")
        self._shown: tuple[Loaded, Plan, str] | None = None
        self._zoomed = False

    def compose(self) -> ComposeResult:
        yield self.grid
        yield self._detail

    def show(self, loaded: Loaded, plan: Plan, states: str) -> None:
        before, self._shown = self._shown, (loaded, plan, states)
        cursor = self.grid.cursor
        self.grid.show(plan, states)
        if before is None or before[1] is not plan:
            self._fold()
        elif cursor == self.grid.cursor and before[2][cursor] == states[cursor]:
            return
        self._describe()

    @property
    def selected_start(self) -> str:
        """Where the selected window starts, as a person would type it."""
        if self._shown is None:
            return ""
        start = self._shown[1].units[self.grid.cursor].start
        return start.date().isoformat() if start.time() == time() and not start.fold else start.isoformat()

    def focus_main(self) -> None:
        (self._detail if self._zoomed else self.grid).focus()

    def on_resize(self) -> None:
        self._fold()

    def on_window_grid_moved(self) -> None:
        self._describe()

    def action_zoom(self) -> None:
        self._zoomed = not self._zoomed
        self._fold()
        self.focus_main()

    @work(exclusive=True)
    async def _describe(self) -> None:
        if self._shown is None:
            return
        (loaded, plan, states), index = self._shown, self.grid.cursor
        detail = await asyncio.to_thread(read_unit, loaded, plan, index)
        unit, letter = plan.units[index], states[index]
        tone = UNIT_MARKS[letter].tone
        self._detail.draw(unit_title(plan, unit, letter), partial(draw_unit, unit, detail), tone)
        self._detail.scroll_home(animate=False)

    def _fold(self) -> None:
        if self._shown is None:
            return
        plan = self._shown[1]
        wanted = width_wanted(plan) + _GRID_FRAME
        spare = self.size.width - wanted - _DETAIL_WIDTH
        beside = spare >= 0
        growth = (
            spare // 2 if shape_of(plan) == "strip" else min(35 if shape_of(plan) == "calendar" else 0, spare)
        )
        self.grid.styles.width = wanted + growth if beside else "1fr"
        self.grid.display = not self._zoomed
        self._detail.display = self._zoomed or beside or self.size.height >= 10
        self.set_class(beside, "-beside")
        self.set_class(self._zoomed, "-zoomed")
