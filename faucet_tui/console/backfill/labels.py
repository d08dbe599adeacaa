"""Draws the Backfill tab's text: the plan's summary, the counts and the progress bar."""

from rich.style import Style
from rich.text import Text

from faucet_tui.console.backfill.actions import clickable, key_of
from faucet_tui.console.backfill.confirmations import repeats_rows
from faucet_tui.console.backfill.coverage import draw_gaps, draw_line
from faucet_tui.console.backfill.model import PlanView
from faucet_tui.console.backfill.status import BackfillStatus
from faucet_tui.console.palette import Palette
from faucet_tui.console.widgets.drawing import data_text, flow, stack
from faucet_tui.console.widgets.status_marks import FILLS, FLAGGED, WINDOW_MARKS
from faucet_tui.control.messages import RunSnapshot
from faucet_tui.core.durations import format_duration
from faucet_tui.core.text import compact, counted, shorten

_BOLD = Style(bold=True)


def draw_plan(view: PlanView, status: BackfillStatus, palette: Palette, width: int) -> Text:
    lines = _plan_lines(view, status, palette, width)
    # Coverage adds nothing if the grid shows the only backfill, and a live one's queued windows are not gaps.
    if (coverage := view.coverage) is not None and view.past_count > status.launched and not status.live:
        gaps = draw_gaps(coverage, palette, max(width // 2, min(56, width - 20)))
        label = Text("Covered", palette.muted)
        line = draw_line(coverage, palette, width - gaps.cell_len - label.cell_len - 2)
        lines.append(flow([label, line, gaps], width, " "))
    return stack(lines)


def _plan_lines(view: PlanView, status: BackfillStatus, palette: Palette, width: int) -> list[Text]:
    if view.error is not None:
        remedy = "" if view.config else f"\nPress {palette.keys.hint('app.config')} to fix it."
        return [data_text(f"✗ {view.error}{remedy}", palette.bad)]
    if (plan := view.plan) is None:
        run = palette.keys.hint("app.run")
        idle_reason = view.idle_reason or f"Type the dates to see the plan, then press {run} to launch it."
        return [data_text(idle_reason, palette.muted)]
    items = [Text(counted(len(plan.units), "window"), palette.text + _BOLD)]
    items += [data_text(each, palette.info) for each in view.resolved]
    if status.done and not status.live:
        items.append(Text(f"{status.done:,} already done", palette.good))
    notes = [*plan.notes, *([] if repeats_rows(plan) else ["idempotent"])]
    lines = [flow([*items, *(data_text(note, palette.text) for note in notes)], width, " · ")]
    if status.changes:
        keys = ", ".join(change.partition(": ")[0] for change in status.changes)
        lines.append(data_text(f"≠ changed since the launch: {shorten(keys, 120)}", palette.warn))
    if status.live:
        return lines
    again = ["--restart" if status.done == len(plan.units) else "--resume"]
    command = view.command(again if status.launched and not status.fills_gaps else [])
    return [
        *lines,
        *(data_text(f"! {warning}", palette.warn) for warning in plan.warnings),
        Text.assemble(("$ ", palette.faint), data_text(command, palette.muted)),
    ]


def draw_counts(status: BackfillStatus, this_run: bool, palette: Palette, width: int) -> Text:
    """Counts the windows by state, and the rows written.

    With `this_run`, the rows are a live worker's own, without those of windows done before it started.
    """
    counts = _counts(status)
    items = [
        clickable(
            "next_failed" if code == "f" else "",
            Text(f"{mark.symbol} {counts[code]:,} {mark.word}", mark.style(palette)),
        )
        for code, mark in WINDOW_MARKS.items()
        if counts[code]
    ]
    if status.flagged:
        flagged = (
            f"{FLAGGED.symbol} {len(status.flagged):,} {FLAGGED.word} ({key_of('next_flagged', palette)})"
        )
        items.append(clickable("next_flagged", Text(flagged, palette.warn)))
    if status.launched:
        rows = counted(status.rows, "row") if status.rows < 100_000 else f"{compact(status.rows)} rows"
        items.append(Text(f"{rows} in this run" if this_run else rows, palette.text))
    if status.seconds_left is not None:
        left = format_duration(max(1, round(status.seconds_left)))
        items.append(Text(f"about {left} left{'' if status.live else ' once resumed'}", palette.text))
    return flow(items, width)


def draw_bar(status: BackfillStatus, palette: Palette, width: int) -> Text:
    percent = Text(f" {100 * status.done // len(status.states):>3}%", palette.text + _BOLD)
    return Text.assemble(_bar(_counts(status), width - percent.cell_len, palette), percent)


def _counts(status: BackfillStatus) -> dict[str, int]:
    return {code: status.states.count(code) for code in WINDOW_MARKS}


def _bar(counts: dict[str, int], width: int, palette: Palette) -> Text:
    """Draws the bar with at least one cell for each state present, so one failure in 100,000 shows."""
    total = sum(counts.values())
    cells = {code: max(1, count * width // total) for code, count in counts.items() if count}
    cells[max(cells, key=cells.__getitem__)] += width - sum(cells.values())
    bar = Text()
    for code, length in cells.items():
        bar.append(FILLS[code] * length, palette.faint if code == "q" else WINDOW_MARKS[code].style(palette))
    return bar


def worker_notice(snapshot: RunSnapshot, palette: Palette) -> str:
    """Describes a worker's state that the progress bar cannot show. Empty when all is well."""
    progress, run, pause = snapshot.progress, palette.keys.hint("app.run"), key_of("pause", palette)
    if not snapshot.responding:
        return f"? Process {snapshot.pid} is alive but not responding, so these figures are stale."
    if progress.state == "draining":
        return "◐ Cancelling: waiting for the running windows to stop."
    if progress.state == "crashed":
        return f"✗ Its worker crashed. Done windows stay done: {run} resumes the rest."
    if (backfill := progress.backfill) and backfill.halted:
        key = pause if progress.live else run
        advice = f"No more windows start. Fix the cause, then {key} resumes."
        return f"✗ Halted: {shorten(backfill.halted, 200)}\n  {advice}"
    if progress.live and backfill and backfill.paused:
        finishing = "; those that are running will finish" if "r" in backfill.states else ""
        return f"‖ Paused: no window starts{finishing}. {pause} resumes."
    if progress.live:
        return f"! {progress.error}" if progress.error else ""
    # The error of a failed window is beside the grid already.
    already_shown = progress.backfill is not None and progress.backfill.counts["failed"]
    return f"✗ {progress.error}" if progress.error and not already_shown else ""
