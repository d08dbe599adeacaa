"""Lays out the Monitor's panes to fit the screen, and hands each its part of a snapshot."""

from functools import partial
from typing import ClassVar, Literal, NamedTuple

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical
from textual.widget import Widget
from textual.widgets import Input

from faucet_tui.console.dead_letters.browser import browse_letters
from faucet_tui.console.monitor.detail import draw_detail
from faucet_tui.console.monitor.log import RunLog
from faucet_tui.console.monitor.matrix_rows import draw_row_detail, row_mark
from faucet_tui.console.monitor.repairs import Key, draw_keys, offered, repair
from faucet_tui.console.monitor.statistics import History, can_wait
from faucet_tui.console.monitor.summary import (
    draw_empty,
    draw_summary,
    draw_trouble,
    has_trouble,
    trouble_title,
)
from faucet_tui.console.monitor.table import PartitionTable
from faucet_tui.console.palette import key_for
from faucet_tui.console.widgets.text_view import Pane, Picture
from faucet_tui.control.messages import RowProgress, RunSnapshot
from faucet_tui.core.text import printable

Zoom = Literal["detail", "log"]

ROOMY_HEIGHT = 30
_LEAST_PANE = 4


class Shares(NamedTuple):
    """The most rows that each pane may take, frame included. One with none is folded away."""

    summary: int
    trouble: int
    table: int
    detail: int
    log: int


def share_out(
    height: int,
    *,
    partitions: int,
    trouble_height: int,
    detail: Literal["error", "figures"] | None,
    zoom: Zoom | None,
    summary_height: int,
    detail_height: int,
) -> Shares:
    """The run's error comes first, then the table, then the selected partition, and the log last."""
    summary = 0 if zoom and height < 16 else summary_height + 2 * (height >= ROOMY_HEIGHT)
    if height < 12:
        summary = min(summary, 3)
    room = max(1, height - summary)
    if zoom == "log":
        return Shares(summary, 0, 0, 0, room)
    if zoom == "detail":
        first = min(room // 2 if detail else room, trouble_height)
        return Shares(summary, first, 0, room - first if detail else 0, 0)
    error = min(12, height * 2 // 5)
    first = min(error, trouble_height)
    if trouble_height and room - first < _LEAST_PANE + 1:
        return Shares(summary, room, 0, 0, 0)
    room -= first
    wanted = max(1, partitions) + 3
    last = {"error": min(detail_height, max(error, room - 6), 16), "figures": min(detail_height, 8), None: 0}[
        detail
    ]
    if last > room - min(wanted, 6):
        last = 0
    room -= last
    if room - wanted == _LEAST_PANE - 1:
        return Shares(summary, first, wanted, last, room - wanted)
    if room - min(wanted, 8) < _LEAST_PANE:
        return Shares(summary, first, wanted, last, 0)
    table = min(wanted, room - max(_LEAST_PANE, room // 4))
    return Shares(summary, first, table, last, room - table)


class MonitorTab(Vertical):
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
            tooltip="Try the failed batch again, with all that share its cause",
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
            tooltip="Send the failed batch to the dead-letter queue, and go on",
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
            "x", "letters", "Dead letters", id="monitor.letters", tooltip="Browse and replay dead letters"
        ),
        Binding("escape", "back", "Back", show=False, tooltip="Show every pane and every partition again"),
    ]

    def __init__(self, *, read_only: bool = False) -> None:
        """With `read_only` the run is another's: nothing here acts on it, or says to."""
        super().__init__()
        self._read_only = read_only
        self._layout: object = None
        self._snapshot: RunSnapshot | None = None
        self._history = History()
        self._zoom: Zoom | None = None
        self._filtering = self._past = False
        self._empty = Picture(id="empty")
        self._empty.can_focus = True
        self._summary = Picture(id="summary")
        self._trouble = Pane(id="trouble")
        self._filter = Input(placeholder="Filter by name or state", compact=True, id="filter")
        self._table = PartitionTable()
        self._detail = Pane(id="partition")
        self._run_log = RunLog()

    def compose(self) -> ComposeResult:
        yield from (self._empty, self._summary, self._trouble, self._filter)
        yield from (self._table, self._detail, self._run_log)

    def on_mount(self) -> None:
        self._empty.draw(partial(draw_empty, self._read_only))
        self._fold()

    def on_resize(self) -> None:
        self._draw_detail()
        self._fold()

    def on_picture_reflowed(self) -> None:
        self._fold()

    def on_show(self) -> None:
        # Nothing is drawn while another tab is open.
        if self._snapshot is not None:
            self._draw(self._snapshot)
            self._fold()

    def focus_main(self) -> None:
        panes = (self._empty, self._table, self._detail, self._trouble, self._run_log)
        # At once: the next key may have arrived already.
        self.screen.set_focus(next((pane for pane in panes if pane.display), self._table))

    def show(self, snapshot: RunSnapshot | None, *, past: bool = False) -> None:
        """Its `log` holds only new lines. With `past` it is not the current or last run."""
        before, self._past = self._snapshot, past
        if not self.is_attached:  # A snapshot can arrive while the console closes.
            return
        if snapshot is not None:
            if before is None or before.id != snapshot.id:
                self._history = History()
                self._table.start_over()
                self._run_log.start_over()
            self._history.add(snapshot)
            self._run_log.add(snapshot.log)
            if before is not None and can_wait(before, snapshot):
                return
        self._snapshot = snapshot
        if snapshot is not None and self.display:
            self._draw(snapshot)
        self._fold()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        if self._read_only and (action in ("letters", "repair") or parameters == ("log",)):
            return False
        return self._snapshot is not None or action == "letters"

    def action_filter(self) -> None:
        self._zoom, self._filtering = None, True
        self._fold()
        self.screen.set_focus(self._filter)

    def action_repair(self, key: Key) -> None:
        if self._snapshot is None:
            return
        if key == "pause":
            # So that the same key resumes the same partition.
            self._table.hold_cursor()
        repair(self, key, self._snapshot, self._table.selected)

    def action_letters(self) -> None:
        browse_letters(self.app)

    def action_sort(self) -> None:
        self._table.next_order()

    def action_zoom(self, pane: Zoom) -> None:
        has_detail = self._snapshot is not None and (self._table.at_cursor or has_trouble(self._snapshot))
        self._zoom = None if self._zoom == pane or (pane == "detail" and not has_detail) else pane
        self._fold()
        self.focus_main()

    def action_back(self) -> None:
        if self._zoom is None:
            self._filter.value = ""
        self._zoom, self._filtering = None, False
        self._fold()
        self.focus_main()

    def on_input_changed(self, event: Input.Changed) -> None:
        event.stop()
        self._table.filter(event.value)

    def on_input_submitted(self, event: Input.Submitted) -> None:
        event.stop()
        self._filtering = False
        self._fold()

    def on_partition_table_moved(self) -> None:
        self._draw_detail()
        self._detail.scroll_home(animate=False)
        self._fold()

    def _draw(self, snapshot: RunSnapshot) -> None:
        progress = snapshot.progress
        self._summary.draw(partial(draw_summary, snapshot, self._history, self._read_only))
        if has_trouble(snapshot):
            mark = trouble_title(snapshot)
            advising = not (self._read_only or self._past)
            self._trouble.draw(str(mark), partial(draw_trouble, snapshot, advising), mark.tone)
        if self._read_only:
            absence = "The process exports no partitions."
        elif snapshot.kind == "backfill":
            absence = f"No window is being read. Press {key_for(self.app, 'app.backfill')} to see them all."
        else:
            absence = "Waiting for the source's first partition." if progress.live else "This run read none."
        self._table.show(
            progress.partitions,
            progress.rows,
            live=progress.live,
            absence=absence,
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
        keys = {} if self._read_only else offered(self._snapshot, self._table.selected)
        self._detail.offer(draw_keys(keys, self.app, self.size.width - 6))
        self._detail.draw(f"{mark} · {printable(name)}", draw, mark.tone)

    def _fold(self) -> None:
        """Show the panes that there is room for. Those that fold away are a key away."""
        snapshot, selected, focused = self._snapshot, self._table.at_cursor, self.screen.focused
        heights: dict[Widget, int] = {self._empty: 1}
        if snapshot is not None:
            # A backfill's partitions come and go with its windows: the panes must not jump with them.
            backfill = snapshot.progress.backfill
            if backfill is not None and selected is not None and not (selected.error or self._zoom):
                selected = None
            shares = share_out(
                self.size.height,
                partitions=max(len(self._table.rows), backfill.concurrency if backfill else 0),
                trouble_height=self._trouble.wanted_height if has_trouble(snapshot) else 0,
                detail=None if selected is None else "error" if selected.error else "figures",
                zoom=self._zoom,
                summary_height=max(3, self._summary.line_count),
                detail_height=self._detail.wanted_height,
            )
            panes = (self._summary, self._trouble, self._table, self._detail, self._run_log)
            heights = dict(zip(panes, shares, strict=True)) | {self._filter: int(self._filtering)}
            if self._read_only:
                # Metrics carry no log, and an empty pane would say that nothing was logged.
                del heights[self._run_log]
        if (heights, self.size) == self._layout:
            return
        self._layout = heights, self.size
        for pane in self.children:
            pane.display = bool(heights.get(pane))
        for pane in (self._summary, self._trouble, self._detail):
            pane.styles.max_height = heights.get(pane) or None
        self._table.styles.height = heights[self._table] if self._run_log.display else "1fr"
        self.set_class(self.size.height >= ROOMY_HEIGHT, "-roomy")
        if focused is not None and focused.parent is self and not focused.display:
            self.focus_main()
