"""The partition table's columns: which ones fit, and what each cell says."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from rich.cells import cell_len, set_cell_size
from rich.segment import Segment
from rich.style import Style
from rich.text import Text

from faucet_tui.console.monitor.statistics import is_slow
from faucet_tui.console.palette import Palette
from faucet_tui.console.widgets.drawing import elide, filled_cells
from faucet_tui.console.widgets.status_marks import MARKS, Mark
from faucet_tui.control.messages import PartitionSnapshot, RowProgress
from faucet_tui.core.durations import format_duration, format_timer
from faucet_tui.core.sizes import format_size
from faucet_tui.core.text import compact, printable

CURSOR_WIDTH = 2
_LEFT_ALIGNED = ("PARTITION", "STATE", "PENDING")
_LONGEST_POSITION = 28
_BOLD = Style(bold=True)


@dataclass(frozen=True, slots=True)
class Needs:
    """The widths that a run's cells ask for."""

    name: int = 0
    ceiling: int = 1
    position: int = 0
    timer: int = 0
    indent: int = 0
    """Of a partition's name under its row's heading."""

    def grown(self, partitions: Sequence[PartitionSnapshot], headings: Sequence[RowProgress]) -> "Needs":
        """Columns only ever widen within a run, so that the table holds still."""
        indent = 2 if headings else 0
        name = max((each.id for each in partitions), key=len, default="")
        position = max((each.position or "" for each in partitions), key=len, default="")
        timers = [len(timer(each)) for each in partitions if each.stalled_s is not None]
        return Needs(
            max(self.name, indent + cell_len(printable(name)), *(cell_len(row.id) for row in headings)),
            max(
                self.ceiling,
                len(str(max((each.max_pending or each.pending or 0 for each in partitions), default=0))),
            ),
            max(self.position, min(_LONGEST_POSITION, cell_len(position))),
            max([self.timer, *timers]),
            indent,
        )


@dataclass(frozen=True, slots=True)
class Columns:
    widths: dict[str, int]
    gap: int
    bar: int
    indent: int

    def title_at(self, x: int) -> str | None:
        edge = CURSOR_WIDTH
        for title, width in self.widths.items():
            edge += width + self.gap
            if x < edge:
                return title
        return None


@lru_cache(maxsize=8)
def fit_columns(needs: Needs, width: int) -> Columns:
    """Name, state, pending and a running timer always stay. The detail pane has whatever goes."""
    figures, name = 2 * needs.ceiling + 1, max(len("PARTITION"), needs.name)
    widths = {
        "PARTITION": min(name, 20),
        "STATE": 10,
        "PENDING": max(7, figures + 11),
        "POSITION": max(8, needs.position),
        "LAG": 7,
        "ROWS/S": 6,
        "WRITTEN": 7,
        "OLDEST": 6,
        "STALLED": max(7, needs.timer),
    }
    gap = 3

    def spare() -> int:
        return width - CURSOR_WIDTH - sum(widths.values()) - gap * (len(widths) - 1)

    if spare() < name - widths["PARTITION"]:
        gap = 2
    idle_timer = [] if needs.timer else [("STALLED", 0)]
    for title, narrower in (
        ("WRITTEN", 0),
        ("PENDING", figures + 6),
        *idle_timer,
        ("gap", 1),
        ("OLDEST", 0),
        ("POSITION", 0),
        ("ROWS/S", 0),
        ("PENDING", max(7, figures)),
        ("LAG", 0),
    ):
        if spare() >= 0:
            break
        if title == "gap":
            gap = narrower
        elif narrower:
            widths[title] = narrower
        else:
            del widths[title]
    widths["PARTITION"] = max(2, min(name, widths["PARTITION"] + spare()))
    if spare() >= len(widths) - 1:
        gap += 1
    bar_width = widths["PENDING"] - figures - 1
    return Columns(widths, gap, bar_width if bar_width >= 5 else 0, needs.indent)


def partition_mark(partition: PartitionSnapshot, *, live: bool, slow: bool, stale: bool) -> Mark:
    """Nothing goes on after its run has ended, whatever the last snapshot caught it doing."""
    if not live:
        return MARKS[partition.state if partition.state in ("stalled", "done") else "stopped"]
    mark = MARKS["slow" if slow else partition.state]
    return Mark("?", mark.word, "muted") if stale else mark


def timer(partition: PartitionSnapshot) -> str:
    """How long it has been stalled, against `stalled_fail_after`."""
    if partition.stalled_s is None:
        return ""
    if partition.fails_in_s is None:
        return format_timer(partition.stalled_s)
    limit = round(partition.stalled_s + partition.fails_in_s)
    return f"{format_timer(partition.stalled_s)} / {format_timer(limit)}"


def lag_words(partition: PartitionSnapshot) -> str:
    if partition.lag is not None:
        return compact(partition.lag)
    return "unknown" if partition.lag_bytes is None else format_size(partition.lag_bytes)


def age_words(seconds: float) -> str:
    return f"{seconds:.1f}s" if seconds < 9.95 else format_duration(seconds)


def draw_titles(columns: Columns, palette: Palette) -> list[Segment]:
    titles = {title: (title[:width], palette.muted) for title, width in columns.widths.items()}
    return _line("", titles, [], columns, palette)


def draw_partition(
    partition: PartitionSnapshot,
    mark: Mark,
    columns: Columns,
    palette: Palette,
    *,
    moving: bool,
    selected: bool,
) -> list[Segment]:
    """Segments, since a screen of these is drawn four times a second and Text costs ten times as much."""
    rate = partition.rate if moving and partition.state != "done" else None
    oldest = partition.oldest_pending_s
    cells = {
        "PARTITION": (
            " " * columns.indent + elide(partition.id, max(1, columns.widths["PARTITION"] - columns.indent)),
            palette.text + _BOLD if selected else palette.text,
        ),
        "STATE": (str(mark), mark.style(palette)),
        "POSITION": (elide(partition.position or "–", columns.widths.get("POSITION", 1)), palette.muted),
        "LAG": (
            lag_words(partition),
            palette.text if partition.lag or partition.lag_bytes else palette.muted,
        ),
        "ROWS/S": ("–" if rate is None else compact(rate), palette.text if rate else palette.muted),
        "WRITTEN": ("–" if partition.rows_written is None else compact(partition.rows_written), palette.text),
        "OLDEST": (
            "" if oldest is None else age_words(oldest),
            palette.warn if is_slow(partition) else palette.muted,
        ),
        "STALLED": (timer(partition), palette.bad + _BOLD),
    }
    return _line(
        "▸" if selected else "", cells, _pending(partition, mark, columns, palette), columns, palette
    )


def lead(palette: Palette, *, selected: bool) -> Text:
    """The start of a line, where the cursor goes."""
    return Text.assemble((("▸" if selected else "").ljust(CURSOR_WIDTH), palette.accent))


def _pending(partition: PartitionSnapshot, mark: Mark, columns: Columns, palette: Palette) -> list[Segment]:
    pending, limit, width = partition.pending, partition.max_pending, columns.widths["PENDING"]
    if pending is None:
        return [Segment("unknown".ljust(width), palette.muted)]
    ink = palette.text if pending else palette.muted
    if limit is None:
        return [Segment(str(pending).ljust(width), ink)]
    filled, ceiling = filled_cells(pending / max(1, limit), columns.bar), f"/{limit}"
    return [
        Segment("━" * filled, mark.style(palette) if mark.tone in ("warn", "bad") else palette.accent),
        Segment("┄" * (columns.bar - filled), palette.faint),
        Segment(str(pending).rjust(width - columns.bar - len(ceiling)), ink),
        Segment(ceiling, palette.muted),
    ]


def _line(
    cursor: str,
    cells: dict[str, tuple[str, Style]],
    pending: list[Segment],
    columns: Columns,
    palette: Palette,
) -> list[Segment]:
    line, gap = [Segment(cursor.ljust(CURSOR_WIDTH), palette.accent)], " " * columns.gap
    for title, width in columns.widths.items():
        if title not in cells:
            line += [*pending[:-1], Segment(pending[-1].text + gap, pending[-1].style)]
            continue
        words, style = cells[title]
        padding = "" if title in _LEFT_ALIGNED else " " * (width - cell_len(words))
        line.append(Segment(set_cell_size(padding + words, width) + gap, style))
    return line
