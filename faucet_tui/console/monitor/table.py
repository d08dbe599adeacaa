"""The partitions of a run, by row, with a cursor that stays on the one that was picked."""

from collections.abc import Sequence, Set

from rich.segment import Segment
from textual import events
from textual.message import Message
from textual.strip import Strip

from faucet_tui.console.monitor.columns import Needs, draw_partition, draw_titles, fit_columns, partition_mark
from faucet_tui.console.monitor.figures import ORDERS, Key, is_shown_slow
from faucet_tui.console.monitor.grouping import Entry, entries, identity
from faucet_tui.console.monitor.rows import draw_row_heading
from faucet_tui.console.palette import Palette
from faucet_tui.console.widgets.lines import CursorLines
from faucet_tui.console.widgets.marks import Mark
from faucet_tui.control.messages import PartitionSnapshot, RowProgress
from faucet_tui.core.text import counted, printable

_ORDER_OF_COLUMN = {
    "PARTITION": "by name",
    "STATE": "worst first",
    "STALLED": "worst first",
    "PENDING": "by pending",
    "LAG": "by lag",
    "ROWS/S": "by rate",
}


class PartitionTable(CursorLines):
    class Moved(Message):
        """The cursor may be on another partition."""

    def __init__(self) -> None:
        super().__init__()
        self.rows: list[Entry] = []
        self._partitions: Sequence[PartitionSnapshot] = ()
        self._live = self._stale = False
        self._slow: Set[Key] = frozenset()
        self._headings: dict[str, RowProgress] = {}
        self._absence = ""
        self._order = next(iter(ORDERS))
        self._wanted = ""
        self._needs = Needs()
        # Until one is picked the cursor rides the top row, so that a stall shows its error unasked.
        self._picked: tuple[str, str | None] | None = None

    @property
    def at_cursor(self) -> Entry | None:
        return self.rows[self._cursor] if self.rows else None

    @property
    def selected(self) -> PartitionSnapshot | None:
        return self.at_cursor if isinstance(self.at_cursor, PartitionSnapshot) else None

    def is_live(self, partition: PartitionSnapshot) -> bool:
        """Whether its run goes on, and its row too."""
        row = self._headings.get(partition.row)
        return self._live and (row is None or row.live)

    def mark(self, partition: PartitionSnapshot) -> Mark:
        slow = is_shown_slow(partition, self._slow)
        return partition_mark(partition, live=self.is_live(partition), slow=slow, stale=self._stale)

    def hold_cursor(self) -> None:
        self.pick(self._cursor)

    def start_over(self) -> None:
        self._needs, self._picked = Needs(), None

    def show(
        self,
        partitions: Sequence[PartitionSnapshot],
        rows: Sequence[RowProgress] = (),
        *,
        live: bool,
        absence: str,
        slow: Set[Key] = frozenset(),
        stale: bool = False,
    ) -> None:
        """`absence` is what to say when there are none."""
        self._partitions, self._live, self._absence = partitions, live, absence
        self._slow, self._stale = slow, stale
        self._headings = {row.id: row for row in rows} if len(rows) > 1 else {}
        self._needs = self._needs.grown(partitions, list(self._headings.values()))
        self._arrange()

    def filter(self, wanted: str) -> None:
        self._wanted = wanted
        self._rearrange()

    def next_order(self) -> None:
        orders = list(ORDERS)
        self._order = orders[(orders.index(self._order) + 1) % len(orders)]
        self._rearrange()

    def on_resize(self) -> None:
        self._reveal_cursor()

    def on_click(self, event: events.Click) -> None:
        if (offset := event.get_content_offset(self)) is None:
            return
        if (row := self.row_at(offset.y)) is None:
            title = fit_columns(self._needs, self.row_width).title_at(offset.x)
            self._order = _ORDER_OF_COLUMN.get(title or "", self._order)
            self._rearrange()
        elif row < len(self.rows):
            self.pick(row)

    def render_line(self, y: int) -> Strip:
        row = self.row_at(y)
        entry = self.rows[row] if row is not None and row < len(self.rows) else None
        palette, columns = Palette.of(self.app), fit_columns(self._needs, self.row_width)
        selected = entry is not None and row == self._cursor
        if isinstance(entry, PartitionSnapshot):
            moving = self.is_live(entry) and not self._stale
            line = draw_partition(entry, self.mark(entry), columns, palette, moving=moving, selected=selected)
        elif entry is not None:
            heading = draw_row_heading(
                entry, columns, palette, self.row_width, run_live=self._live, selected=selected
            )
            line = list(heading.render(self.app.console))
        elif row is None:
            line = draw_titles(columns, palette) if self._has_any else []
        else:
            absence = "None matches. Press escape to see them all." if self._has_any else self._absence
            line = [] if row else [Segment(f"  {absence}", palette.muted)]
        return self.finish(line, palette, selected=selected)

    @property
    def _has_any(self) -> bool:
        return bool(self._partitions or self._headings)

    def pick(self, row: int) -> None:
        if self.rows:
            super().pick(row)
            self._picked = identity(self.rows[self._cursor])
            self._reveal_cursor()
            self.post_message(self.Moved())

    def _reveal_cursor(self) -> None:
        if self._cursor and isinstance(self.rows[self._cursor - 1], RowProgress):
            self.reveal(self._cursor - 1)
        self.reveal(self._cursor)

    def _rearrange(self) -> None:
        self._arrange()
        self._reveal_cursor()
        self.post_message(self.Moved())

    def _arrange(self) -> None:
        before = self._cursor
        self.rows = entries(
            list(self._headings.values()), self._partitions, self._order, self._wanted, self._slow
        )
        picked = (row for row, each in enumerate(self.rows) if identity(each) == self._picked)
        self._cursor = next(picked, self._top()) if self._picked else self._top()
        self.set_row_count(max(1, len(self.rows)))
        if self._cursor != before and 0 <= before - self.scroll_offset.y < self.page:
            self._reveal_cursor()
        self.label(self._title(), self._order if self._has_any else "")

    def _top(self) -> int:
        """The first line; or the second, where a heading has only a partition in trouble to tell of."""
        match self.rows[:2]:
            case [RowProgress(), PartitionSnapshot(error=str())]:
                return 1
        return 0

    def _title(self) -> str:
        title = counted(len(self._partitions), "partition") if self._has_any else "Partitions"
        if self._headings:
            title += f" in {counted(len(self._headings), 'matrix row')}"
        if not self._wanted:
            return title
        shown = sum(isinstance(each, PartitionSnapshot) for each in self.rows)
        return f"{shown:,} of {title} · /{printable(self._wanted)}"
