"""The history's lines: one entry for each run, or for a crowd of false starts with one cause."""

import time
from collections.abc import Sequence
from itertools import groupby

from rich.style import Style
from rich.text import Text

from faucet_tui.console.literal import literal
from faucet_tui.console.palette import Palette
from faucet_tui.console.widgets.drawing import stack
from faucet_tui.console.widgets.marks import MARKS, Mark
from faucet_tui.control.messages import RunSnapshot
from faucet_tui.control.outcomes import false_start
from faucet_tui.core.durations import format_duration
from faucet_tui.core.text import compact, counted, shorten

HEADING = f"  {'OUTCOME':<16}{'KIND':<10}{'STARTED':<17}{'TOOK':>7}{'ROWS':>7}"


def crowds(runs: Sequence[RunSnapshot]) -> list[list[RunSnapshot]]:
    grouped = groupby(runs, lambda run: (run.kind, run.progress.error) if false_start(run) else run.id)
    return [list(crowd) for _, crowd in grouped]


def started(run: RunSnapshot) -> str:
    return time.strftime("%b %d %H:%M:%S", time.localtime(run.started_at))


def draw_entry(crowd: Sequence[RunSnapshot], palette: Palette, *, shown: bool) -> Text:
    run = crowd[0]
    progress, mark = run.progress, _mark(run)
    took = format_duration(max(0, run.taken_at - run.started_at))
    figures = Text.assemble(
        ("▸ " if shown else "  ", palette.accent),
        (f"{mark!s:<16}", mark.style(palette) + Style(bold=True)),
        (f"{run.kind:<10}{started(run):<17}{took:>7}{compact(progress.rows_written):>7}", palette.text),
        (f"  {' · '.join(_remarks(crowd))}", palette.muted),
    )
    notes = [_cause(run), run.repairs and f"last repair: {run.repairs[-1].message}"]
    lines = [literal(" ".join(shorten(note, 400).split())) for note in notes if note]
    return stack([figures, *(Text(f"    {line}", palette.muted) for line in lines)])


def _mark(run: RunSnapshot) -> Mark:
    if false_start(run):
        return Mark("!", "did not start", "warn")
    if not run.responding:
        return MARKS["silent"]._replace(word="no answer")
    if run.progress.live and any(each.fails_in_s is not None for each in run.progress.partitions):
        return MARKS["stalled"]
    return MARKS[run.progress.state]


def _remarks(crowd: Sequence[RunSnapshot]) -> list[str]:
    run = crowd[0]
    progress = run.progress
    remarks = [
        len(crowd) > 1 and f"{len(crowd)} alike",
        progress.live and f"pid {run.pid}",
        run.repairs and counted(len(run.repairs), "repair"),
        progress.dead_letters and counted(progress.dead_letters, "dead letter"),
        progress.trial,
    ]
    return [remark for remark in remarks if isinstance(remark, str)]


def _cause(run: RunSnapshot) -> str | None:
    progress = run.progress
    if progress.abandoned_batches and not progress.error:
        return f"{counted(progress.abandoned_batches, 'batch')} abandoned"
    return progress.error or next((each.error for each in progress.partitions if each.error), None)
