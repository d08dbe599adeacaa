"""A matrix's rows: each one's heading in the table and its detail, and their tally in the summary."""

from collections import Counter

from rich.style import Style
from rich.text import Text

from faucet_tui.console.monitor.columns import Columns, lead
from faucet_tui.console.palette import Palette
from faucet_tui.console.widgets.drawing import elide, fact, flow, quoted, stack
from faucet_tui.console.widgets.status_marks import MARKS, UNIT_MARKS, Mark
from faucet_tui.control.messages import Progress, RowProgress
from faucet_tui.core.durations import format_duration
from faucet_tui.core.text import compact, counted, printable

_MARKS = {**MARKS, "queued": UNIT_MARKS["q"], "skipped": Mark("–", "skipped", "warn")}
_STATE_WIDTH = len(str(MARKS["completed"]))
_LEAST_CAUSE = 40
"""With less room than this for an error or a reason, the heading says nothing else."""
_TALLY_ORDER = ("failed", "skipped", "draining", "starting", "running", "queued", "stopped", "completed")


def row_mark(row: RowProgress, run_live: bool) -> Mark:
    """Nothing goes on after its run has ended, whatever the last snapshot caught it doing."""
    return _MARKS["stopped" if not run_live and (row.live or row.state == "queued") else row.state]


def draw_tally(run: Progress, palette: Palette, room: int, width: int) -> Text:
    """Without its words if that alone keeps it within `room`, or within a line of its own."""
    counts = Counter(row_mark(row, run.live) for row in run.rows)
    marks = [mark for state in _TALLY_ORDER if (mark := _MARKS[state]) in counts]
    tally = Text("  ").join(
        Text(f"{mark.symbol} {counts[mark]:,} {mark.word}", mark.style(palette)) for mark in marks
    )
    brief = Text("  ").join(Text(f"{mark.symbol} {counts[mark]:,}", mark.style(palette)) for mark in marks)
    return tally if tally.cell_len <= (room if brief.cell_len <= room else width) else brief


def draw_row_heading(
    row: RowProgress, columns: Columns, palette: Palette, width: int, *, run_live: bool, selected: bool
) -> Text:
    """Its name and state lie in the partitions' columns. The rest of the line is its own."""
    line, mark = lead(palette, selected=selected), row_mark(row, run_live)
    name = Text(elide(row.id, columns.widths["PARTITION"]), palette.accent + Style(bold=True))
    name.align("left", columns.widths["PARTITION"] + columns.gap)
    line.append_text(name)
    line.append(
        str(mark).ljust(max(_STATE_WIDTH + 1, columns.widths["STATE"] + columns.gap)), mark.style(palette)
    )
    facts = [Text(printable(f"{row.source} → {row.sink}"), palette.muted)]
    if row.seconds is not None or row.rows_read:
        rows = (
            counted(row.rows_written, "row")
            if row.rows_written < 100_000
            else f"{compact(row.rows_written)} rows"
        )
        facts.append(Text(rows, palette.text))
    if row.dead_letters:
        facts.append(Text(counted(row.dead_letters, "dead letter"), palette.warn))
    if words := row.error or (row.reason if mark.word == row.state else None):
        crowded = (
            line.cell_len + sum(each.cell_len + 3 for each in facts) + min(len(words), _LEAST_CAUSE) > width
        )
        facts = [*(() if crowded else facts), Text(printable(" ".join(words.split())), _tone(row, palette))]
    line.append_text(Text(" · ", palette.muted).join(facts))
    line.truncate(width, overflow="ellipsis")
    return line


def draw_row_detail(row: RowProgress, palette: Palette, width: int) -> Text:
    lines = [quoted(words, _tone(row, palette))] if (words := row.error or row.reason) else []
    source, sink = row.described or (row.source, row.sink)
    facts = {"from": source, "to": sink}
    if row.seconds is not None or row.rows_read:
        facts["read"] = counted(row.rows_read, "row")
        facts["written"] = counted(row.rows_written, "row")
        facts["dead letters"] = f"{row.dead_letters:,}" if row.dlq else ""
        facts["output"] = _output(row) if row.replacing else ""
    if row.seconds is not None:
        facts["time"] = format_duration(int(row.seconds) if row.live else row.seconds)
    return stack(
        [*lines, flow([fact(label, value, palette) for label, value in facts.items() if value], width)]
    )


def _output(row: RowProgress) -> str:
    return "staged" if row.live else "replaced" if row.state == "completed" else "not replaced"


def _tone(row: RowProgress, palette: Palette) -> Style:
    if row.error:
        return palette.warn if row.live else palette.bad
    return palette.muted if row.state == "queued" else palette.warn
