"""What the Backfill tab says: of the plan, of its progress, and of one window."""

from datetime import datetime

from rich.style import Style
from rich.text import Text

from faucet_tui.config.clock import UnitSpan
from faucet_tui.console.backfill.consent import repeats_rows
from faucet_tui.console.backfill.outlook import Outlook, Standing, UnitDetail
from faucet_tui.console.palette import Palette
from faucet_tui.console.widgets.drawing import fact, flow, quoted, stack
from faucet_tui.console.widgets.marks import UNIT_MARKS
from faucet_tui.control.messages import RunSnapshot
from faucet_tui.core.durations import format_duration
from faucet_tui.core.text import compact, counted
from faucet_tui.planning.plan import Plan

_BOLD = Style(bold=True)
_FILLS = {"d": "━", "p": "═", "f": "×", "r": "╍", "q": "┄"}


def draw_plan(outlook: Outlook, standing: Standing, command: str, palette: Palette, width: int) -> Text:
    if outlook.refusal is not None:
        return quoted(f"✗ {outlook.refusal}", palette.bad)
    if (plan := outlook.plan) is None:
        return Text("Type the dates to see the plan, then press ctrl+r to launch it.", palette.muted)
    notes = [*plan.notes, *([] if repeats_rows(plan) else ["safe to replay"])]
    items = [Text(counted(len(plan.units), "window"), palette.text + _BOLD)]
    if standing.done and not standing.live:
        items.append(Text(f"{standing.done:,} already done", palette.good))
    items += [quoted(note, palette.text) for note in notes]
    return stack(
        [
            flow(items, width, " · "),
            *(quoted(f"! {warning}", palette.warn) for warning in plan.warnings),
            Text.assemble(("$ ", palette.faint), quoted(command, palette.muted)),
        ]
    )


def draw_progress(standing: Standing, this_run: bool, palette: Palette, width: int) -> Text:
    """`this_run`: the rows are a live worker's own, without those of windows done before it."""
    counts = {letter: standing.states.count(letter) for letter in UNIT_MARKS}
    percent = Text(f" {100 * standing.done // len(standing.states):>3}%", palette.text + _BOLD)
    items = [
        Text(f"{mark.symbol} {counts[letter]:,} {mark.word}", mark.style(palette))
        for letter, mark in UNIT_MARKS.items()
        if counts[letter]
    ]
    if standing.known:
        rows = counted(standing.rows, "row") if standing.rows < 100_000 else f"{compact(standing.rows)} rows"
        items.append(Text(f"{rows} in this run" if this_run else rows, palette.text))
    if standing.seconds_left is not None:
        left = format_duration(max(1, round(standing.seconds_left)))
        items.append(Text(f"about {left} left{'' if standing.live else ' once resumed'}", palette.text))
    return stack(
        [Text.assemble(_bar(counts, width - percent.cell_len, palette), percent), flow(items, width)]
    )


def _bar(counts: dict[str, int], width: int, palette: Palette) -> Text:
    """Each state that any unit has gets a cell, so one failure in 100,000 shows."""
    total = sum(counts.values())
    cells = {letter: max(1, count * width // total) for letter, count in counts.items() if count}
    cells[max(cells, key=cells.__getitem__)] += width - sum(cells.values())
    bar = Text()
    for letter, length in cells.items():
        bar.append(
            _FILLS[letter] * length, palette.faint if letter == "q" else UNIT_MARKS[letter].style(palette)
        )
    return bar


def outcome(snapshot: RunSnapshot) -> str:
    """What the progress bar cannot tell of a backfill's worker. Empty when all is well."""
    progress = snapshot.progress
    if not snapshot.responding:
        return f"? Process {snapshot.pid} is alive but does not answer, so these figures are old."
    if progress.state == "draining":
        return "◐ Cancelling: waiting for the running windows to stop."
    if progress.state == "crashed":
        return "✗ Its worker crashed. Done windows stay done: ctrl+r resumes the rest."
    if progress.live:
        return f"! {progress.error}" if progress.error else ""
    # The error of a failed window is beside the grid already.
    told = progress.backfill is not None and progress.backfill.counts["failed"]
    return f"✗ {progress.error}" if progress.error and not told else ""


def unit_title(plan: Plan, unit: UnitSpan, letter: str) -> str:
    start = unit.start.date().isoformat() if plan.window and plan.window.calendar else _moment(unit.start)
    return f"{start} {UNIT_MARKS[letter]}"


def draw_unit(unit: UnitSpan, detail: UnitDetail, palette: Palette, width: int) -> Text:
    record, lines = detail.record, []
    if record is not None and record.error:
        lines.append(quoted(record.error, palette.bad if record.state == "failed" else palette.warn))
    bounds = [Text(_moment(unit.start), palette.text), Text(f"→ {_moment(unit.end)}", palette.text)]
    lines += [flow(bounds, width, " "), quoted(detail.source, palette.info)]
    facts = {"lasts": format_duration(unit.end.timestamp() - unit.start.timestamp())}
    if record is not None:
        facts["attempts"] = f"{record.attempts:,}"
        if record.rows is not None:
            facts["rows"] = f"{record.rows:,}"
        if record.seconds is not None:
            facts["took"] = format_duration(record.seconds)
    lines.append(flow([fact(label, value, palette) for label, value in facts.items()], width))
    if record is not None and record.state in _ADVICE:
        lines.append(Text(_ADVICE[record.state], palette.muted))
    return stack(lines)


_ADVICE = {
    "failed": "Fix the cause, then resume.",
    "partial": "It ran before its end had come, so a resume runs it again.",
    "queued": "It was interrupted, so a resume runs it from its beginning.",
}


def _moment(moment: datetime) -> str:
    return moment.isoformat(timespec="auto" if moment.second or moment.microsecond else "minutes")
