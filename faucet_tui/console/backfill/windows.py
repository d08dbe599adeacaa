"""Shows the grid of windows, beside or above the details of the selected one."""

import asyncio
from collections.abc import Sequence
from datetime import datetime, time
from functools import partial
from typing import ClassVar

from msgspec.structs import replace
from rich.text import Text
from textual import work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Container

from faucet_tui.backfill.plan.planner import Plan
from faucet_tui.config.clock import UnitSpan
from faucet_tui.config.loader import Config
from faucet_tui.console.backfill.actions import link
from faucet_tui.console.backfill.heatmap import WindowGrid, shape_of, width_wanted
from faucet_tui.console.backfill.status import Standing, UnitDetail, read_unit
from faucet_tui.console.monitor.table import PartitionTable
from faucet_tui.console.palette import Palette
from faucet_tui.console.widgets.drawing import fact, flow, quoted, stack
from faucet_tui.console.widgets.status_marks import ODD, UNIT_MARKS
from faucet_tui.console.widgets.text_view import Pane
from faucet_tui.control.messages import PartitionSnapshot
from faucet_tui.core.durations import format_duration

_ADVICE = {
    "partial": "It ran before its end had come, so a resume runs it again.",
    "queued": "It was interrupted, and will run again from its beginning.",
}

_GRID_FRAME = 4
_DETAIL_WIDTH = 40


def unit_title(plan: Plan, unit: UnitSpan, letter: str) -> str:
    if unit.bookmarks:
        return f"The range of bookmarks {UNIT_MARKS[letter]}"
    start = unit.start.date().isoformat() if plan.window and plan.window.calendar else _moment(unit.start)
    return f"{start} {UNIT_MARKS[letter]}"


def draw_unit(
    unit: UnitSpan,
    detail: UnitDetail,
    palette: Palette,
    width: int,
    *,
    odd: str | None,
    trouble: str | None,
    opened: bool,
) -> Text:
    """`trouble` is what holds up one of its partitions."""
    record, lines = detail.record, []
    state = record.state if record else None
    if error := trouble or (record and record.error):
        lines.append(quoted(error, palette.bad if state == "failed" else palette.warn))
    if odd:
        lines.append(Text(f"{ODD.symbol} Flagged: {odd}.", palette.warn))
    facts = [fact(label, value, palette) for label, value in _facts(unit, detail).items()]
    if state == "failed":
        facts.append(link("retry", "retry this window", palette))
    elif state == "running" and not opened:
        facts.append(link("open", "partitions", palette))
    bounds = [Text(_moment(unit.start), palette.text), Text(f"→ {_moment(unit.end)}", palette.text)]
    lines += [
        flow(facts, width),
        *([] if unit.bookmarks else [flow(bounds, width, " ")]),
        quoted(detail.source, palette.info),
    ]
    if state in _ADVICE:
        lines.append(Text(_ADVICE[state], palette.muted))
    return stack(lines)


def _facts(unit: UnitSpan, detail: UnitDetail) -> dict[str, str]:
    length = unit.end.timestamp() - unit.start.timestamp()
    facts = {"lasts": format_duration(length)} if length else {}
    if (record := detail.record) is not None:
        facts["attempts"] = f"{record.attempts:,}"
        if record.rows is not None:
            facts["rows"] = f"{record.rows:,}"
        if record.seconds is not None:
            facts["took"] = format_duration(record.seconds)
    return facts


def _moment(moment: datetime) -> str:
    return moment.isoformat(timespec="auto" if moment.second or moment.microsecond else "minutes")


class Windows(Container):
    DEFAULT_CSS = """
    Windows {
        height: 1fr;
        min-height: 6;
        WindowGrid, PartitionTable { height: 1fr; }
        #unit { max-height: 50%; }
        &.-beside { layout: horizontal; }
        &.-beside #unit, &.-alone #unit { width: 1fr; height: 1fr; max-height: 100%; }
    }
    """

    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "close", "Back to the grid")]

    def __init__(self) -> None:
        super().__init__()
        self.grid = WindowGrid()
        self._detail = Pane(id="unit")
        self._table = PartitionTable()
        self._table.display = False
        self._shown: tuple[Config, Plan, Standing] | None = None
        self._partitions: Sequence[PartitionSnapshot] = ()
        self._read: tuple[Plan, int, UnitDetail] | None = None
        self._opened = False

    def compose(self) -> ComposeResult:
        yield self.grid
        yield self._detail
        yield self._table

    def show(
        self, loaded: Config, plan: Plan, standing: Standing, partitions: Sequence[PartitionSnapshot]
    ) -> None:
        before, self._shown, self._partitions = self._shown, (loaded, plan, standing), partitions
        cursor = self.grid.cursor
        self.grid.show(plan, standing)
        if before is None or before[1] is not plan:
            if before is not None and before[2].ledger_id != standing.ledger_id:
                self._opened = False
        elif cursor == self.grid.cursor and before[2].states[cursor] == standing.states[cursor]:
            self._describe()
            return
        self._fold()
        self._read_unit()

    @property
    def selected_start(self) -> str:
        """Where the selected window starts, as a person would type it."""
        if self._shown is None:
            return ""
        start = self._shown[1].units[self.grid.cursor].start
        return start.date().isoformat() if start.time() == time() and not start.fold else start.isoformat()

    def focus_main(self) -> None:
        (self._table if self._table.display else self._detail if self._opened else self.grid).focus()

    def open_or_close(self) -> None:
        self._opened = not self._opened
        self._table.start_over()
        self.grid.pick(self.grid.cursor)
        self._fold()
        self.focus_main()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        return self._opened or action != "close"

    def action_close(self) -> None:
        self.open_or_close()

    def on_resize(self) -> None:
        self._fold()

    def on_window_grid_moved(self) -> None:
        if self._opened:
            self._fold()
        self._read_unit()

    def on_partition_table_moved(self) -> None:
        self._describe()

    @work(exclusive=True)
    async def _read_unit(self) -> None:
        if self._shown is not None:
            (loaded, plan, standing), index = self._shown, self.grid.cursor
            detail = await asyncio.to_thread(read_unit, loaded, plan, standing.ledger_id, index)
            self._read = (plan, index, detail)
            self._describe()
            self._detail.scroll_home(animate=False)

    def _describe(self) -> None:
        if self._shown is None or self._read is None or self._read[0] is not self._shown[1]:
            return
        standing, (plan, index, detail) = self._shown[2], self._read
        unit, letter = plan.units[index], standing.states[index]
        prefix = f"{unit.id}/"
        own = [
            replace(each, id=each.id.removeprefix(prefix))
            for each in self._partitions
            if each.id.startswith(prefix)
        ]
        if self._table.display:
            self._table.show(own, live=True, absence="This window has not reported a partition yet.")
            own = [self._table.selected] if self._table.selected else []
        trouble = next((f"{each.id}: {each.error}" for each in own if each.error), None)
        odd = standing.odd.get(index)
        drawing = partial(draw_unit, unit, detail, odd=odd, trouble=trouble, opened=self._opened)
        tone = "warn" if odd or trouble else UNIT_MARKS[letter].tone
        self._detail.draw(unit_title(plan, unit, letter), drawing, tone)

    def _fold(self) -> None:
        if self._shown is None:
            return
        _, plan, standing = self._shown
        wanted = width_wanted(plan) + _GRID_FRAME
        spare = self.size.width - wanted - _DETAIL_WIDTH
        beside = spare >= 0 and not self._opened
        growth = (
            spare // 2 if shape_of(plan) == "strip" else min(35 if shape_of(plan) == "calendar" else 0, spare)
        )
        table = self._opened and standing.states[self.grid.cursor] == "r"
        if self._table.has_focus and not table:
            (self._detail if self._opened else self.grid).focus()
        self.grid.styles.width = wanted + growth if beside else "1fr"
        self.grid.display, self._table.display = not self._opened, table
        self._detail.display = self._opened or beside or self.size.height >= 10
        self.set_class(beside, "-beside")
        self.set_class(self._opened and not table, "-alone")
