"""Lays out the Monitor's panes to fit the screen, and hands each its part of a snapshot."""

from functools import partial
from typing import ClassVar, Literal, NamedTuple

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.widget import Widget
from textual.widgets import Input

from faucet_tui.console.dead_letters.browser import browse_dead_letters
from faucet_tui.console.monitor.detail import draw_detail
from faucet_tui.console.monitor.log import RunLog
from faucet_tui.console.monitor.matrix_rows import draw_row_detail, row_mark
from faucet_tui.console.monitor.repairs import RepairKind, available_repairs, draw_keys, repair
from faucet_tui.console.monitor.statistics import RateHistory, can_defer_redraw
from faucet_tui.console.monitor.summary import (
    draw_empty,
    draw_problem,
    draw_summary,
    has_problem,
    problem_title,
)
from faucet_tui.console.monitor.table import PartitionTable
from faucet_tui.console.palette import key_for
from faucet_tui.console.run_watcher import RunsPolled
from faucet_tui.console.tab import Tab
from faucet_tui.console.widgets.text_view import Pane, TextView
from faucet_tui.control.messages import RowProgress, RunSnapshot
from faucet_tui.core.text import printable

Zoom = Literal["detail", "log"]

ROOMY_HEIGHT = 30
_MIN_PANE_HEIGHT = 4


class PaneHeights(NamedTuple):
    """Holds the maximum height of each pane, frame included. A pane with 0 is hidden."""

    summary: int
    problem: int
    table: int
    detail: int
    log: int


def allocate_heights(
    height: int,
    *,
    partitions: int,
    problem_height: int,
    detail: Literal["error", "figures"] | None,
    zoom: Zoom | None,
    summary_height: int,
    detail_height: int,
) -> PaneHeights:
    """Divides the height by priority: the run's error, the table, the selected partition, the log."""
    summary = 0 if zoom and height < 16 else summary_height + 2 * (height >= ROOMY_HEIGHT)
    if height < 12:
        summary = min(summary, 3)
    room = max(1, height - summary)
    if zoom == "log":
        return PaneHeights(summary, 0, 0, 0, room)
    if zoom == "detail":
        first = min(room // 2 if detail else room, problem_height)
        return PaneHeights(summary, first, 0, room - first if detail else 0, 0)
    error = min(12, height * 2 // 5)
    first = min(error, problem_height)
    if problem_height and room - first < _MIN_PANE_HEIGHT + 1:
        return PaneHeights(summary, room, 0, 0, 0)
    room -= first
    wanted = max(1, partitions) + 3
    last = {"error": min(detail_height, max(error, room - 6), 16), "figures": min(detail_height, 8), None: 0}[
        detail
    ]
    if last > room - min(wanted, 6):
        last = 0
    room -= last
    if room - wanted == _MIN_PANE_HEIGHT - 1:
        return PaneHeights(summary, first, wanted, last, room - wanted)
    if room - min(wanted, 8) < _MIN_PANE_HEIGHT:
        return PaneHeights(summary, first, wanted, last, 0)
    table = min(wanted, room - max(_MIN_PANE_HEIGHT, room // 4))
    return PaneHeights(summary, first, table, last, room - table)


class MonitorTab(Tab):
    DEFAULT_CSS = """
    MonitorTab {
        #empty { height: 1fr; content-align: center middle; text-align: center; }
        #summary { padding: 0 2; }
        #filter { padding: 0 2; }
        RunLog { height: 1fr; }
        &.-roomy #summary { margin: 1 0; }
    }
    """

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding(
            "slash", "filter", "Filter", id="monitor.filter", tooltip="Match partitions by name or state"
        ),
        Binding("s", "sort", "Sort", id="monitor.sort", tooltip="Sort the partitions another way"),
        Binding(
            "enter",
            "zoom('detail')",
            "Details",
            id="monitor.details",
            tooltip="Give the whole tab to the error and the partition",
        ),
        Binding("l", "zoom('log')", "Log", id="monitor.log", tooltip="Give the whole tab to the log"),
        Binding(
            "r",
            "repair('retry')",
            "Retry",
            id="monitor.retry",
            show=False,
            tooltip="Retry the failed batch, and others with the same error",
        ),
        Binding(
            "R",
            "repair('retry_all')",
            "Retry all",
            id="monitor.retry_all",
            show=False,
            tooltip="Retry every stalled partition",
        ),
        Binding(
            "d",
            "repair('skip')",
            "Skip",
            id="monitor.skip",
            show=False,
            tooltip="Send the failed batch to the dead-letter queue, and continue",
        ),
        Binding(
            "p",
            "repair('pause')",
            "Pause",
            id="monitor.pause",
            show=False,
            tooltip="Stop reading the partition, or resume",
        ),
        Binding(
            "w",
            "repair('rewind')",
            "Rewind",
            id="monitor.rewind",
            show=False,
            tooltip="Read the partition again from an earlier position",
        ),
        Binding(
            "x",
            "dead_letters",
            "Dead letters",
            id="monitor.letters",
            tooltip="Browse and replay dead letters",
        ),
        Binding("escape", "back", "Back", show=False, tooltip="Show every pane and every partition again"),
    ]

    def __init__(self, *, read_only: bool = False) -> None:
        """Builds the panes. With `read_only`, no key acts on the run and no advice is given."""
        super().__init__()
        self._read_only = read_only
        self._layout: object = None
        self._snapshot: RunSnapshot | None = None
        self._history = RateHistory()
        self._zoom: Zoom | None = None
        self._filtering = self._past = False
        self._empty = TextView(id="empty")
        self._empty.can_focus = True
        self._summary = TextView(id="summary")
        self._problem = Pane(id="problem")
        self._filter = Input(placeholder="Filter by name or state", compact=True, id="filter")
        self._table = PartitionTable()
        self._detail = Pane(id="partition")
        self._run_log = RunLog()

    def compose(self) -> ComposeResult:
        yield from (self._empty, self._summary, self._problem, self._filter)
        yield from (self._table, self._detail, self._run_log)

    def on_mount(self) -> None:
        self._empty.draw(partial(draw_empty, self._read_only))
        self._arrange_panes()

    def on_resize(self) -> None:
        self._draw_detail()
        self._arrange_panes()

    def on_text_view_reflowed(self) -> None:
        self._arrange_panes()

    def on_show(self) -> None:
        # Nothing is drawn while another tab is open.
        if self._snapshot is not None:
            self._draw(self._snapshot)
            self._arrange_panes()

    def focus_main(self) -> None:
        panes = (self._empty, self._table, self._detail, self._problem, self._run_log)
        # At once: the next key may have arrived already.
        self.screen.set_focus(next((pane for pane in panes if pane.display), self._table))

    def show_poll(self, poll: RunsPolled) -> None:
        if poll.monitored:
            self.show(poll.monitored, past=poll.past)

    def show(self, snapshot: RunSnapshot | None, *, past: bool = False) -> None:
        """Shows a snapshot, whose `log` holds only new lines. `past` marks a run picked from the history."""
        before, self._past = self._snapshot, past
        if not self.is_attached:  # A snapshot can arrive while the console closes.
            return
        if snapshot is not None:
            if before is None or before.id != snapshot.id:
                self._history = RateHistory()
                self._table.reset_view()
                self._run_log.reset_view()
            self._history.add(snapshot)
            self._run_log.add(snapshot.log)
            if before is not None and can_defer_redraw(before, snapshot):
                return
        self._snapshot = snapshot
        if snapshot is not None and self.display:
            self._draw(snapshot)
        self._arrange_panes()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        if self._read_only and (action in ("dead_letters", "repair") or parameters == ("log",)):
            return False
        if action == "back":
            return bool(self._zoom or self._filtering or self._filter.value)
        return self._snapshot is not None or action == "dead_letters"

    def action_filter(self) -> None:
        self._zoom, self._filtering = None, True
        self._arrange_panes()
        self.screen.set_focus(self._filter)

    def action_repair(self, key: RepairKind) -> None:
        if self._snapshot is None:
            return
        if key == "pause":
            # So that the same key resumes the same partition.
            self._table.hold_cursor()
        repair(self, key, self._snapshot, self._table.selected)

    def action_dead_letters(self) -> None:
        browse_dead_letters(self.app)

    def action_sort(self) -> None:
        self._table.next_order()

    def action_zoom(self, pane: Zoom) -> None:
        has_detail = self._snapshot is not None and (self._table.at_cursor or has_problem(self._snapshot))
        self._zoom = None if self._zoom == pane or (pane == "detail" and not has_detail) else pane
        self._arrange_panes()
        self.focus_main()

    def action_back(self) -> None:
        if self._zoom is None:
            self._filter.value = ""
        self._zoom, self._filtering = None, False
        self._arrange_panes()
        self.focus_main()

    def on_input_changed(self, event: Input.Changed) -> None:
        event.stop()
        self._table.filter(event.value)

    def on_input_submitted(self, event: Input.Submitted) -> None:
        event.stop()
        self._filtering = False
        self._arrange_panes()

    def on_partition_table_moved(self) -> None:
        self._draw_detail()
        self._detail.scroll_home(animate=False)
        self._arrange_panes()

    def _draw(self, snapshot: RunSnapshot) -> None:
        progress = snapshot.progress
        self._summary.draw(partial(draw_summary, snapshot, self._history, self._read_only))
        if has_problem(snapshot):
            mark = problem_title(snapshot)
            with_advice = not (self._read_only or self._past)
            self._problem.draw(str(mark), partial(draw_problem, snapshot, with_advice), mark.tone)
        if self._read_only:
            empty_text = "The process exports no partitions."
        elif snapshot.kind == "backfill":
            empty_text = (
                f"No window is being read. Press {key_for(self.app, 'app.backfill')} to see them all."
            )
        else:
            empty_text = (
                "Waiting for the source's first partition."
                if progress.live
                else "This run read no partitions."
            )
        self._table.show(
            progress.partitions,
            progress.rows,
            live=progress.live,
            empty_text=empty_text,
            slow=self._history.slow,
            stale=not snapshot.responding,
        )
        self._draw_detail()

    def _draw_detail(self) -> None:
        if self._snapshot is None or (entry := self._table.at_cursor) is None:
            return
        progress = self._snapshot.progress
        if isinstance(entry, RowProgress):
            mark, name = row_mark(entry, progress.live), entry.id
            draw = partial(draw_row_detail, entry)
        else:
            mark = self._table.mark(entry)
            name = f"{entry.row} · {entry.id}" if len(progress.rows) > 1 else entry.id
            draw = partial(
                draw_detail, entry, mark, self._snapshot, self._table.is_live(entry), self._read_only
            )
        keys = {} if self._read_only else available_repairs(self._snapshot, self._table.selected)
        self._detail.show_hints(draw_keys(keys, self.app, self.size.width - 6))
        self._detail.draw(f"{mark} · {printable(name)}", draw, mark.tone)

    def _arrange_panes(self) -> None:
        """Shows the panes that fit. A hidden pane can still be opened with its key."""
        snapshot, selected, focused = self._snapshot, self._table.at_cursor, self.screen.focused
        heights: dict[Widget, int] = {self._empty: 1}
        if snapshot is not None:
            # A backfill's partitions come and go with its windows: the panes must not jump with them.
            backfill = snapshot.progress.backfill
            if backfill is not None and selected is not None and not (selected.error or self._zoom):
                selected = None
            allocated = allocate_heights(
                self.size.height,
                partitions=max(len(self._table.rows), backfill.concurrency if backfill else 0),
                problem_height=self._problem.wanted_height if has_problem(snapshot) else 0,
                detail=None if selected is None else "error" if selected.error else "figures",
                zoom=self._zoom,
                summary_height=max(3, self._summary.line_count),
                detail_height=self._detail.wanted_height,
            )
            panes = (self._summary, self._problem, self._table, self._detail, self._run_log)
            heights = dict(zip(panes, allocated, strict=True)) | {self._filter: int(self._filtering)}
            if self._read_only:
                # Metrics carry no log, and an empty pane would say that nothing was logged.
                del heights[self._run_log]
        if (heights, self.size) == self._layout:
            return
        self._layout = heights, self.size
        for pane in self.children:
            pane.display = bool(heights.get(pane))
        for pane in (self._summary, self._problem, self._detail):
            pane.styles.max_height = heights.get(pane) or None
        self._table.styles.height = heights[self._table] if self._run_log.display else "1fr"
        self.set_class(self.size.height >= ROOMY_HEIGHT, "-roomy")
        if focused is not None and focused.parent is self and not focused.display:
            self.focus_main()
