"""What the Backfill tab says: of the plan and of its progress."""

from rich.style import Style
from rich.text import Text

from faucet_tui.console.backfill.actions import clickable, key_of
from faucet_tui.console.backfill.confirmations import repeats_rows
from faucet_tui.console.backfill.coverage import draw_gaps, draw_line
from faucet_tui.console.backfill.model import Outlook
from faucet_tui.console.backfill.status import Standing
from faucet_tui.console.palette import Palette
from faucet_tui.console.widgets.drawing import flow, quoted, stack
from faucet_tui.console.widgets.status_marks import FILLS, ODD, UNIT_MARKS
from faucet_tui.control.messages import RunSnapshot
from faucet_tui.core.durations import format_duration
from faucet_tui.core.text import compact, counted, shorten

_BOLD = Style(bold=True)


def draw_plan(outlook: Outlook, standing: Standing, palette: Palette, width: int) -> Text:
    lines = _plan_lines(outlook, standing, palette, width)
    # Of the backfill on screen alone, the grid says it all. And what a live one has queued is no gap.
    if (coverage := outlook.coverage) is not None and outlook.past > standing.known and not standing.live:
        gaps = draw_gaps(coverage, palette, max(width // 2, min(56, width - 20)))
        label = Text("Covered", palette.muted)
        line = draw_line(coverage, palette, width - gaps.cell_len - label.cell_len - 2)
        lines.append(flow([label, line, gaps], width, " "))
    return stack(lines)


def _plan_lines(outlook: Outlook, standing: Standing, palette: Palette, width: int) -> list[Text]:
    if outlook.refusal is not None:
        remedy = "" if outlook.loaded else f"\nPress {palette.keys.hint('app.config')} to fix it."
        return [quoted(f"✗ {outlook.refusal}{remedy}", palette.bad)]
    if (plan := outlook.plan) is None:
        run = palette.keys.hint("app.run")
        idle = outlook.idle or f"Type the dates to see the plan, then press {run} to launch it."
        return [quoted(idle, palette.muted)]
    items = [Text(counted(len(plan.units), "window"), palette.text + _BOLD)]
    items += [quoted(each, palette.info) for each in outlook.resolved]
    if standing.done and not standing.live:
        items.append(Text(f"{standing.done:,} already done", palette.good))
    notes = [*plan.notes, *([] if repeats_rows(plan) else ["safe to replay"])]
    lines = [flow([*items, *(quoted(note, palette.text) for note in notes)], width, " · ")]
    if standing.changes:
        keys = ", ".join(change.partition(": ")[0] for change in standing.changes)
        lines.append(quoted(f"≠ changed since the launch: {shorten(keys, 120)}", palette.warn))
    if standing.live:
        return lines
    again = ["--restart" if standing.done == len(plan.units) else "--resume"]
    command = outlook.command(again if standing.known and not standing.fills_gaps else [])
    return [
        *lines,
        *(quoted(f"! {warning}", palette.warn) for warning in plan.warnings),
        Text.assemble(("$ ", palette.faint), quoted(command, palette.muted)),
    ]


def draw_counts(standing: Standing, this_run: bool, palette: Palette, width: int) -> Text:
    """`this_run`: the rows are a live worker's own, without those of windows done before it."""
    counts = _counts(standing)
    items = [
        clickable(
            "next_failed" if letter == "f" else "",
            Text(f"{mark.symbol} {counts[letter]:,} {mark.word}", mark.style(palette)),
        )
        for letter, mark in UNIT_MARKS.items()
        if counts[letter]
    ]
    if standing.odd:
        flagged = f"{ODD.symbol} {len(standing.odd):,} {ODD.word} ({key_of('next_odd', palette)})"
        items.append(clickable("next_odd", Text(flagged, palette.warn)))
    if standing.known:
        rows = counted(standing.rows, "row") if standing.rows < 100_000 else f"{compact(standing.rows)} rows"
        items.append(Text(f"{rows} in this run" if this_run else rows, palette.text))
    if standing.seconds_left is not None:
        left = format_duration(max(1, round(standing.seconds_left)))
        items.append(Text(f"about {left} left{'' if standing.live else ' once resumed'}", palette.text))
    return flow(items, width)


def draw_bar(standing: Standing, palette: Palette, width: int) -> Text:
    percent = Text(f" {100 * standing.done // len(standing.states):>3}%", palette.text + _BOLD)
    return Text.assemble(_bar(_counts(standing), width - percent.cell_len, palette), percent)


def _counts(standing: Standing) -> dict[str, int]:
    return {letter: standing.states.count(letter) for letter in UNIT_MARKS}


def _bar(counts: dict[str, int], width: int, palette: Palette) -> Text:
    """Each state that any unit has gets a cell, so one failure in 100,000 shows."""
    total = sum(counts.values())
    cells = {letter: max(1, count * width // total) for letter, count in counts.items() if count}
    cells[max(cells, key=cells.__getitem__)] += width - sum(cells.values())
    bar = Text()
    for letter, length in cells.items():
        bar.append(
            FILLS[letter] * length, palette.faint if letter == "q" else UNIT_MARKS[letter].style(palette)
        )
    return bar


def outcome(snapshot: RunSnapshot, palette: Palette) -> str:
    """What the progress bar cannot tell of a backfill's worker. Empty when all is well."""
    progress, run, pause = snapshot.progress, palette.keys.hint("app.run"), key_of("pause", palette)
    if not snapshot.responding:
        return f"? Process {snapshot.pid} is alive but does not answer, so these figures are old."
    if progress.state == "draining":
        return "◐ Cancelling: waiting for the running windows to stop."
    if progress.state == "crashed":
        return f"✗ Its worker crashed. Done windows stay done: {run} resumes the rest."
    if (backfill := progress.backfill) and backfill.halted:
        key = pause if progress.live else run
        advice = f"No more windows start. Mend the cause, then {key} resumes."
        return f"✗ Halted: {shorten(backfill.halted, 200)}\n  {advice}"
    if progress.live and backfill and backfill.paused:
        finishing = "; those that are running will finish" if "r" in backfill.states else ""
        return f"‖ Paused: no window starts{finishing}. {pause} resumes."
    if progress.live:
        return f"! {progress.error}" if progress.error else ""
    # The error of a failed window is beside the grid already.
    told = progress.backfill is not None and progress.backfill.counts["failed"]
    return f"✗ {progress.error}" if progress.error and not told else ""
