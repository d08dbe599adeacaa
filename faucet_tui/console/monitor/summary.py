"""Draws the top of the Monitor: the run's state and totals, and its error."""

import time

from rich.style import Style
from rich.text import Text

from faucet_tui.console.monitor.matrix_rows import draw_state_counts
from faucet_tui.console.monitor.statistics import Lag, RateHistory, diagnose, lag_forecast
from faucet_tui.console.palette import Palette
from faucet_tui.console.widgets.charts import sparkline
from faucet_tui.console.widgets.drawing import data_text, elide, flow, key_hint, stack
from faucet_tui.console.widgets.status_marks import MARKS, WINDOW_MARKS, Mark
from faucet_tui.control.messages import RunSnapshot
from faucet_tui.core.durations import format_duration, format_timer
from faucet_tui.core.sizes import describe_size
from faucet_tui.core.text import compact, counted

_BOLD = Style(bold=True)
_TILES_FROM_WIDTH = 72


def time_of_day(moment: float) -> str:
    return time.strftime("%H:%M:%S", time.localtime(moment))


def run_mark(snapshot: RunSnapshot) -> Mark:
    return MARKS[snapshot.progress.state if snapshot.responding else "unresponsive"]


def draw_empty(read_only: bool, palette: Palette, width: int) -> Text:
    if read_only:
        return Text("◌ Waiting for the first figures", palette.muted)
    return stack(
        [
            Text("Nothing has run yet", palette.text + _BOLD),
            Text(),
            key_hint(palette.keys.hint("app.run"), "runs this pipeline", palette),
            flow(
                [
                    key_hint(palette.keys.hint("app.config"), "edits it", palette),
                    key_hint(palette.keys.hint("app.backfill"), "plans a backfill", palette),
                ],
                width,
            ),
        ]
    )


def draw_summary(
    snapshot: RunSnapshot, history: RateHistory, read_only: bool, palette: Palette, width: int
) -> Text:
    lines = [
        _headline(snapshot, "" if read_only else palette.keys.hint("monitor.letters", "x"), palette, width),
        _totals(snapshot, history, read_only, palette, width),
    ]
    if can_diagnose(snapshot):
        mark, lag = diagnose(snapshot, history), lag_forecast(history.lag, history.lag_slope)
        lines.append(Text.assemble(mark.draw(palette), (lag and f" · {lag}", palette.muted)))
        lines[-1].truncate(width, overflow="ellipsis")
    return stack(lines)


def can_diagnose(snapshot: RunSnapshot) -> bool:
    return snapshot.progress.state == "running" and snapshot.responding and snapshot.kind == "run"


def _headline(snapshot: RunSnapshot, dead_letters_key: str, palette: Palette, width: int) -> Text:
    progress, mark = snapshot.progress, run_mark(snapshot)
    elapsed = format_duration(max(0, snapshot.taken_at - snapshot.started_at))
    if not (snapshot.start_known and snapshot.responding):
        when = ""
    elif progress.live:
        when = format_duration(int(max(0, snapshot.taken_at - snapshot.started_at)))
    else:
        day = time.strftime("%b %d", time.localtime(snapshot.taken_at))
        when = f"{day} {time_of_day(snapshot.taken_at)}, after {elapsed}"
    kind = " backfill" if snapshot.kind == "backfill" else ""
    state = f"{mark.symbol}{kind} {mark.word}"
    items = [Text.assemble((state, mark.style(palette) + _BOLD), (when and f" {when}", palette.muted))]
    if progress.state == "draining" and progress.drain_left_s is not None:
        items.append(Text(f"{format_timer(progress.drain_left_s)} left to drain", palette.warn))
    if progress.abandoned_batches:
        items.append(Text(f"{counted(progress.abandoned_batches, 'batch')} abandoned", palette.bad))
    if progress.dead_letters:
        items.append(Text(f"! {counted(progress.dead_letters, 'dead letter')}", palette.warn))
        if dead_letters_key:
            items[-1].append(" ").append_text(key_hint(dead_letters_key, "shows them", palette))
    if snapshot.repairs:
        items.append(Text(counted(len(snapshot.repairs), "repair"), palette.info))
    if progress.trial:
        items.append(Text(progress.trial, palette.info))
    room = width - sum(item.cell_len + 3 for item in items) - len(" → ")
    if len(progress.rows) > 1:
        items.append(draw_state_counts(progress, palette, room + len(" → "), width))
    elif room >= 24:
        sink = elide(snapshot.sink, max(room // 2, room - len(snapshot.source)))
        source = elide(snapshot.source, room - len(sink))
        items.append(Text.assemble((source, palette.muted), (" → ", palette.accent), (sink, palette.muted)))
    return flow(items, width)


def _totals(
    snapshot: RunSnapshot, history: RateHistory, read_only: bool, palette: Palette, width: int
) -> Text:
    progress = snapshot.progress
    active = progress.live and snapshot.responding
    tile = min(44, (width - 34) // 2)
    tiles = {}
    for label, rows, rate, samples, style in (
        ("read", progress.rows_read, progress.read_rate, history.read, palette.info),
        (
            "would write" if progress.dry_run else "written",
            progress.rows_written,
            progress.write_rate,
            history.written,
            palette.good,
        ),
    ):
        exact = not active or tile >= 36
        value = Text.assemble((f"{rows:,}" if exact else compact(rows), palette.text + _BOLD))
        if active and rate is not None:
            value.append(f" {compact(rate) + '/s':>7}", palette.muted)
            if width >= _TILES_FROM_WIDTH:
                value.append(" " + sparkline(list(samples), tile - value.cell_len - 3), style)
        tiles[label] = value
    if progress.backfill is not None:
        tiles["windows"] = _windows(progress.backfill.states, palette)
    else:
        tiles["lag"] = _lag(history.lag, (history.lag_slope or 0) if active else 0, palette)
        tiles["output" if progress.replacing else "last commit"] = _commit(snapshot, read_only, palette)
    if width < _TILES_FROM_WIDTH:
        return flow([Text.assemble((f"{k} ", palette.muted), v) for k, v in tiles.items()], width, "  ")
    labels, values = Text(), Text()
    for (label, value), room in zip(tiles.items(), (tile, tile, 20, 0), strict=False):
        room = max(room, value.cell_len + 1) if room else 0
        labels.append(label.upper().ljust(room), palette.muted)
        values.append_text(value).append(" " * (room - value.cell_len))
    return stack([labels, values])


def _windows(states: str, palette: Palette) -> Text:
    text = Text.assemble((f"{states.count('d'):,} of {len(states):,} done", palette.text + _BOLD))
    if failed := states.count("f"):
        text.append(f"  {WINDOW_MARKS['f'].symbol} {failed:,} failed", palette.bad)
    return text


def _lag(lag: Lag, slope: float, palette: Palette) -> Text:
    amounts = [] if lag.records is None or (lag.size and not lag.records) else [compact(lag.records)]
    if lag.size or (lag.size is not None and not amounts):
        amounts.append(describe_size(lag.size))
    if not amounts:
        return Text("unknown", palette.muted)
    return Text.assemble(
        ("at least " if lag.at_least else "", palette.muted),
        (" + ".join(amounts), palette.text + _BOLD),
        {1: (" ↑", palette.warn), -1: (" ↓", palette.good), 0: ("", palette.text)}[(slope > 0) - (slope < 0)],
    )


def _commit(snapshot: RunSnapshot, read_only: bool, palette: Palette) -> Text:
    progress = snapshot.progress
    if progress.replacing:
        if progress.live:
            return Text("staged", palette.info)
        return Text("replaced" if progress.state == "completed" else "not replaced", palette.text)
    if not snapshot.responding:
        return Text("unknown", palette.muted)
    if progress.last_commit_s is None:
        return Text("unknown" if read_only else "none yet" if progress.live else "none", palette.muted)
    since = format_duration(int(progress.last_commit_s))
    if progress.live:
        return Text(f"{since} ago", palette.text)
    return Text("at the end" if progress.last_commit_s < 1 else f"{since} earlier", palette.text)


def has_problem(snapshot: RunSnapshot) -> bool:
    progress = snapshot.progress
    unfinished = progress.state == "crashed" or (progress.abandoned_batches and not progress.live)
    return bool(progress.error or unfinished or not snapshot.responding)


def problem_title(snapshot: RunSnapshot) -> Mark:
    progress = snapshot.progress
    if not progress.live or not snapshot.responding:
        return run_mark(snapshot)._replace(tone="warn" if progress.live else "bad")
    if failed := sum(row.state == "failed" for row in progress.rows):
        return Mark("✗", f"{failed:,} of {len(progress.rows):,} matrix rows failed; the run continues", "bad")
    return Mark("!", "blocked", "warn")


def draw_problem(snapshot: RunSnapshot, with_advice: bool, palette: Palette, width: int) -> Text:
    """Draws the run's error in full, and what to do about it."""
    error = snapshot.progress.error
    lines = [data_text(error, palette.text)] if error else []
    stale = (
        ""
        if snapshot.responding
        else f"These figures are stale: they are from {time_of_day(snapshot.taken_at)}."
    )
    if advice := _advice(snapshot, palette) if with_advice else stale:
        lines.append(Text(advice, palette.muted))
    return stack(lines)


def _advice(snapshot: RunSnapshot, palette: Palette) -> str:
    progress, run = snapshot.progress, palette.keys.hint("app.run")
    if not snapshot.responding:
        return (
            f"Process {snapshot.pid} is alive but not responding: it may be suspended or short of memory. "
            f"These figures are from {time_of_day(snapshot.taken_at)}."
        )
    if progress.live:
        return ""
    if snapshot.kind == "backfill":
        return f"Press {palette.keys.hint('app.backfill')} to see its windows, and to resume it."
    if progress.remedies:
        return f"Nothing was read or written. Press {run} to choose how to continue."
    again = "the output is as it was" if progress.replacing else "what was not committed is read again"
    if progress.state == "crashed":
        return f"These are its last figures. Press {run} to run: {again}."
    return f"Fix the cause, then press {run} to run: {again}."
