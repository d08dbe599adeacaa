"""One partition in full: what holds it up, and what to do about that."""

from rich.text import Text

from faucet_tui.console.monitor.columns import age_words, lag_words
from faucet_tui.console.monitor.figures import is_slow
from faucet_tui.console.monitor.summary import time_of_day
from faucet_tui.console.palette import Palette
from faucet_tui.console.widgets.drawing import fact, flow, quoted, stack
from faucet_tui.control.messages import Blocker, PartitionSnapshot, Progress
from faucet_tui.core.durations import format_duration, format_timer
from faucet_tui.core.text import compact, counted, printable

_STAGES = {"read": "Reading", "transform": "Transforming", "write": "Writing"}


def draw_detail(
    partition: PartitionSnapshot, run: Progress, live: bool, palette: Palette, width: int
) -> Text:
    """`live` is false once its row has ended, though the run may go on."""
    lines = []
    if partition.error:
        lines.append(quoted(partition.error, palette.bad if partition.state == "stalled" else palette.warn))
    if partition.blocker is not None:
        lines.append(Text(_failure(partition.blocker, live), palette.text))
        if partition.blocker.record:
            lines.append(
                Text.assemble(("record ", palette.muted), quoted(partition.blocker.record, palette.info))
            )
    if live and (advice := _advice(partition, run)):
        lines.append(Text(advice, palette.muted))
    return stack([*lines, flow(_facts(partition, live, palette, width), width)])


def _failure(blocker: Blocker, live: bool) -> str:
    words = (
        f"{_STAGES[blocker.stage]} {printable(blocker.span)} failed at {time_of_day(blocker.failed_at)}, "
        f"after {counted(blocker.attempts, 'attempt')}."
    )
    if live and blocker.retry_in_s is not None:
        words += f" Next retry in {age_words(blocker.retry_in_s)}."
    return words


def _advice(partition: PartitionSnapshot, run: Progress) -> str:
    whole = "Its row" if len(run.rows) > 1 else "The run"
    replacing = run.replacing or any(row.replacing for row in run.rows if row.id == partition.row)
    if partition.state == "stalled":
        left = (
            "" if partition.fails_in_s is None else f"{whole} fails in {format_timer(partition.fails_in_s)}. "
        )
        return f"{left}Fix the cause, then stop (ctrl+t) and run again (ctrl+r): no row is lost."
    if partition.state == "retrying":
        return "This may pass by itself. If the retries run out, the partition stalls."
    if partition.state == "at_limit":
        return "It has checkpoint.max_pending_batches pending, so it is not read until the sink catches up."
    if is_slow(partition) and not replacing:
        waited = format_duration(partition.oldest_pending_s or 0)
        return f"Its oldest batch has waited {waited} for the sink, which has not reported an error."
    return ""


def _facts(partition: PartitionSnapshot, live: bool, palette: Palette, width: int) -> list[Text]:
    facts = {
        "position": partition.position,
        "pending": f"{partition.pending:,} of {partition.max_pending:,}",
        "lag": lag_words(partition) if partition.lag is None else counted(partition.lag, "record"),
        "written": counted(partition.rows_written, "row"),
        "rate": f"{compact(partition.rate)}/s" if live and partition.rate is not None else None,
        "oldest": None if partition.oldest_pending_s is None else age_words(partition.oldest_pending_s),
        # The frame's title has the name, unless it is too long for that.
        "name": partition.id if len(partition.id) > width - 20 else None,
    }
    return [fact(label, value, palette) for label, value in facts.items() if value]
