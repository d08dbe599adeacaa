"""One window in full."""

from datetime import datetime

from rich.text import Text

from faucet_tui.config.clock import UnitSpan
from faucet_tui.console.backfill.actions import link
from faucet_tui.console.backfill.standing import UnitDetail
from faucet_tui.console.palette import Palette
from faucet_tui.console.widgets.drawing import fact, flow, quoted, stack
from faucet_tui.console.widgets.marks import ODD, UNIT_MARKS
from faucet_tui.core.durations import format_duration
from faucet_tui.planning.plan import Plan

_ADVICE = {
    "partial": "It ran before its end had come, so a resume runs it again.",
    "queued": "It was interrupted, and will run again from its beginning.",
}


def unit_title(plan: Plan, unit: UnitSpan, letter: str) -> str:
    if unit.bookmarks:
        return f"The range of bookmarks {UNIT_MARKS[letter]}"
    start = unit.start.date().isoformat() if plan.window and plan.window.calendar else _moment(unit.start)
    return f"{start} {UNIT_MARKS[letter]}"


def draw_unit(
    unit: UnitSpan,
    detail: UnitDetail,
    palette: Palette,
    width: int,
    *,
    odd: str | None,
    trouble: str | None,
    opened: bool,
) -> Text:
    """`trouble` is what holds up one of its partitions."""
    record, lines = detail.record, []
    state = record.state if record else None
    if error := trouble or (record and record.error):
        lines.append(quoted(error, palette.bad if state == "failed" else palette.warn))
    if odd:
        lines.append(Text(f"{ODD.symbol} Flagged: {odd}.", palette.warn))
    facts = [fact(label, value, palette) for label, value in _facts(unit, detail).items()]
    if state == "failed":
        facts.append(link("retry", "retry this window", palette))
    elif state == "running" and not opened:
        facts.append(link("open", "partitions", palette))
    bounds = [Text(_moment(unit.start), palette.text), Text(f"→ {_moment(unit.end)}", palette.text)]
    lines += [
        flow(facts, width),
        *([] if unit.bookmarks else [flow(bounds, width, " ")]),
        quoted(detail.source, palette.info),
    ]
    if state in _ADVICE:
        lines.append(Text(_ADVICE[state], palette.muted))
    return stack(lines)


def _facts(unit: UnitSpan, detail: UnitDetail) -> dict[str, str]:
    length = unit.end.timestamp() - unit.start.timestamp()
    facts = {"lasts": format_duration(length)} if length else {}
    if (record := detail.record) is not None:
        facts["attempts"] = f"{record.attempts:,}"
        if record.rows is not None:
            facts["rows"] = f"{record.rows:,}"
        if record.seconds is not None:
            facts["took"] = format_duration(record.seconds)
    return facts


def _moment(moment: datetime) -> str:
    return moment.isoformat(timespec="auto" if moment.second or moment.microsecond else "minutes")
