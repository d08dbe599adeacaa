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
from faucet_tui.console.backfill.heatmap import WindowGrid, min_width, shape_of
from faucet_tui.console.backfill.status import BackfillStatus, WindowDetail, read_window
from faucet_tui.console.monitor.table import PartitionTable
from faucet_tui.console.palette import Palette
from faucet_tui.console.widgets.drawing import data_text, flow, labelled_value, stack
from faucet_tui.console.widgets.status_marks import FLAGGED, WINDOW_MARKS
from faucet_tui.console.widgets.text_view import Pane
from faucet_tui.control.messages import PartitionSnapshot
from faucet_tui.core.durations import format_duration

_ADVICE = {
    "partial": "It ran before the window had ended, so a resume runs it again.",
    "queued": "It was interrupted, and will run again from its beginning.",
}

_GRID_FRAME = 4
_DETAIL_WIDTH = 40


def window_title(plan: Plan, window: UnitSpan, code: str) -> str:
    if window.bookmarks:
        return f"The range of bookmarks {WINDOW_MARKS[code]}"
    start = (
        window.start.date().isoformat()
        if plan.window and plan.window.calendar
        else _format_time(window.start)
    )
    return f"{start} {WINDOW_MARKS[code]}"


def draw_window(
    window: UnitSpan,
    detail: WindowDetail,
    palette: Palette,
    width: int,
    *,
    flagged: str | None,
    partition_error: str | None,
    opened: bool,
) -> Text:
    """Draws a window's details. `partition_error` is the error that blocks one of its partitions."""
    record, lines = detail.record, []
    state = record.state if record else None
    if error := partition_error or (record and record.error):
        lines.append(data_text(error, palette.bad if state == "failed" else palette.warn))
    if flagged:
        lines.append(Text(f"{FLAGGED.symbol} Flagged: {flagged}.", palette.warn))
    figures = [labelled_value(label, value, palette) for label, value in _figures(window, detail).items()]
    if state == "failed":
        figures.append(link("retry", "retry this window", palette))
    elif state == "running" and not opened:
        figures.append(link("open", "partitions", palette))
    bounds = [
        Text(_format_time(window.start), palette.text),
        Text(f"→ {_format_time(window.end)}", palette.text),
    ]
    lines += [
        flow(figures, width),
        *([] if window.bookmarks else [flow(bounds, width, " ")]),
        data_text(detail.source, palette.info),
    ]
    if state in _ADVICE:
        lines.append(Text(_ADVICE[state], palette.muted))
    return stack(lines)


def _figures(window: UnitSpan, detail: WindowDetail) -> dict[str, str]:
    length = window.end.timestamp() - window.start.timestamp()
    figures = {"length": format_duration(length)} if length else {}
    if (record := detail.record) is not None:
        figures["attempts"] = f"{record.attempts:,}"
        if record.rows is not None:
            figures["rows"] = f"{record.rows:,}"
        if record.seconds is not None:
            figures["took"] = format_duration(record.seconds)
    return figures


def _format_time(moment: datetime) -> str:
    return moment.isoformat(timespec="auto" if moment.second or moment.microsecond else "minutes")


class Windows(Container):
    DEFAULT_CSS = """
    Windows {
        height: 1fr;
        min-height: 6;
        WindowGrid, PartitionTable { height: 1fr; }
        #window-detail { max-height: 50%; }
        &.-beside { layout: horizontal; }
        &.-beside #window-detail, &.-alone #window-detail { width: 1fr; height: 1fr; max-height: 100%; }
    }
    """

    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "close", "Back to the grid")]

    def __init__(self) -> None:
        super().__init__()
        self.grid = WindowGrid()
        self._detail = Pane(id="window-detail")
        self._table = PartitionTable()
        self._table.display = False
        self._shown: tuple[Config, Plan, BackfillStatus] | None = None
        self._partitions: Sequence[PartitionSnapshot] = ()
        self._loaded_detail: tuple[Plan, int, WindowDetail] | None = None
        self._opened = False

    def compose(self) -> ComposeResult:
        yield self.grid
        yield self._detail
        yield self._table

    def show(
        self, config: Config, plan: Plan, status: BackfillStatus, partitions: Sequence[PartitionSnapshot]
    ) -> None:
        before, self._shown, self._partitions = self._shown, (config, plan, status), partitions
        cursor = self.grid.cursor
        self.grid.show(plan, status)
        if before is None or before[1] is not plan:
            if before is not None and before[2].ledger_id != status.ledger_id:
                self._opened = False
        elif cursor == self.grid.cursor and before[2].states[cursor] == status.states[cursor]:
            self._draw_detail()
            return
        self._arrange_panes()
        self._load_detail()

    @property
    def selected_start(self) -> str:
        """Returns the start of the selected window, as a user would type it."""
        if self._shown is None:
            return ""
        start = self._shown[1].units[self.grid.cursor].start
        return start.date().isoformat() if start.time() == time() and not start.fold else start.isoformat()

    def focus_main(self) -> None:
        (self._table if self._table.display else self._detail if self._opened else self.grid).focus()

    def open_or_close(self) -> None:
        self._opened = not self._opened
        self._table.reset_view()
        self.grid.pick(self.grid.cursor)
        self._arrange_panes()
        self.focus_main()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        return self._opened or action != "close"

    def action_close(self) -> None:
        self.open_or_close()

    def on_resize(self) -> None:
        self._arrange_panes()

    def on_window_grid_moved(self) -> None:
        if self._opened:
            self._arrange_panes()
        self._load_detail()

    def on_partition_table_moved(self) -> None:
        self._draw_detail()

    @work(exclusive=True)
    async def _load_detail(self) -> None:
        if self._shown is not None:
            (config, plan, status), index = self._shown, self.grid.cursor
            detail = await asyncio.to_thread(read_window, config, plan, status.ledger_id, index)
            self._loaded_detail = (plan, index, detail)
            self._draw_detail()
            self._detail.scroll_home(animate=False)

    def _draw_detail(self) -> None:
        if self._shown is None or self._loaded_detail is None or self._loaded_detail[0] is not self._shown[1]:
            return
        status, (plan, index, detail) = self._shown[2], self._loaded_detail
        window, code = plan.units[index], status.states[index]
        prefix = f"{window.id}/"
        own = [
            replace(each, id=each.id.removeprefix(prefix))
            for each in self._partitions
            if each.id.startswith(prefix)
        ]
        if self._table.display:
            self._table.show(own, live=True, empty_text="This window has not reported a partition yet.")
            own = [self._table.selected] if self._table.selected else []
        partition_error = next((f"{each.id}: {each.error}" for each in own if each.error), None)
        flagged = status.flagged.get(index)
        drawing = partial(
            draw_window, window, detail, flagged=flagged, partition_error=partition_error, opened=self._opened
        )
        tone = "warn" if flagged or partition_error else WINDOW_MARKS[code].tone
        self._detail.draw(window_title(plan, window, code), drawing, tone)

    def _arrange_panes(self) -> None:
        if self._shown is None:
            return
        _, plan, status = self._shown
        wanted = min_width(plan) + _GRID_FRAME
        spare = self.size.width - wanted - _DETAIL_WIDTH
        beside = spare >= 0 and not self._opened
        growth = (
            spare // 2 if shape_of(plan) == "strip" else min(35 if shape_of(plan) == "calendar" else 0, spare)
        )
        table = self._opened and status.states[self.grid.cursor] == "r"
        if self._table.has_focus and not table:
            (self._detail if self._opened else self.grid).focus()
        self.grid.styles.width = wanted + growth if beside else "1fr"
        self.grid.display, self._table.display = not self._opened, table
        self._detail.display = self._opened or beside or self.size.height >= 10
        self.set_class(beside, "-beside")
        self.set_class(self._opened and not table, "-alone")
