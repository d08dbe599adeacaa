"""Reads the status of a plan and of its windows from the ledger. The calls block."""

import json
import math
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from faucet_tui.backfill.plan.anomalies import find_anomalies
from faucet_tui.backfill.plan.planner import Plan
from faucet_tui.backfill.plan.saved import reading_ledger
from faucet_tui.backfill.plan.units import clock_of, ids_of
from faucet_tui.config.loader import Config
from faucet_tui.control.messages import UNIT_STATE_CODES
from faucet_tui.core.durations import format_duration
from faucet_tui.core.errors import FaucetError, explain
from faucet_tui.core.secrets import scrub
from faucet_tui.core.text import compact
from faucet_tui.state.fingerprint import changes
from faucet_tui.state.ledger import BackfillRecord, Ledger, UnitRecord

Measure = Literal["rows", "duration"]

HEIGHTS = "▁▂▄▆█"


@dataclass(frozen=True, slots=True)
class Shading:
    cells: str
    """One of HEIGHTS for each window, or a space where there is no value."""
    legend: str


def shade(measure: Measure, values: Sequence[float | None]) -> Shading:
    """Maps values to bar heights in equal steps from zero, so that similar windows look alike."""
    top = max((value for value in values if value is not None), default=None)
    if top is None:
        return Shading(" " * len(values), f"{measure}: none done yet")
    step = top / len(HEIGHTS) or 1
    heights = HEIGHTS[0] + HEIGHTS + HEIGHTS[-1]
    cells = "".join(" " if value is None else heights[math.ceil(value / step)] for value in values)
    most = compact(top) if measure == "rows" else format_duration(top)
    return Shading(cells, f"{measure} 0 {HEIGHTS} {most}")


@dataclass(frozen=True, slots=True)
class BackfillStatus:
    """Holds a plan's progress, as the ledger records it."""

    states: str
    """One of UNIT_STATE_CODES for each window."""
    ledger_id: str = ""
    """The plan's id, cached because a plan with many gaps is slow to compute it."""
    launched: bool = False
    """Whether the plan was ever launched, so that it needs a resume or a restart."""
    live: bool = False
    rows: int = 0
    seconds_left: float | None = None
    fills_gaps: bool = False
    """Whether the plan fills gaps. It is never restarted: a resume plans what is still missing."""
    interrupted: int = 0
    """How many windows were started but are not done. A resume runs them from the beginning."""
    changes: Sequence[str] = ()
    """How the config differs from the one that it was launched with."""
    flagged: Mapping[int, str] = field(default_factory=dict)
    """Why each flagged window looks wrong, by its index."""
    shadings: Mapping[Measure | None, Shading] = field(default_factory=dict)

    @property
    def done(self) -> int:
        return self.states.count("d")


NO_STATUS = BackfillStatus("")


@dataclass(frozen=True, slots=True)
class WindowDetail:
    source: str
    """The window's query or path, with its tokens rendered."""
    record: UnitRecord | None = None


def read_status(ledger: Ledger | None, history: Sequence[BackfillRecord], plan: Plan) -> BackfillStatus:
    ledger_id, descriptor = plan.ledger_id, plan.descriptor
    backfill = next((each for each in history if each.id == ledger_id), None)
    # The same range into another destination is a new backfill, but the user must be told of the change.
    earlier = backfill or next((each for each in history if each.descriptor == descriptor), None)
    changed = changes(earlier.fingerprint, plan.pipeline.fingerprint) if earlier else []
    if ledger is None or backfill is None:
        return BackfillStatus("q" * len(plan.units), ledger_id, changes=changed)
    records = ledger.units(ledger_id)
    codes = []
    rows: list[int | None] = []
    seconds: list[float | None] = []
    for record in map(records.get, ids_of(plan.units)):
        done = record if record and record.state == "done" else None
        codes.append(UNIT_STATE_CODES[record.state] if record else "q")
        rows.append(done.rows if done else None)
        seconds.append(done.seconds if done else None)
    states = "".join(codes)
    lengths = [(end - start).total_seconds() for start, end in plan.periods] or [0.0]
    timed = [each for each in seconds if each is not None]
    rounds = math.ceil((len(states) - states.count("d")) / plan.concurrency)
    return BackfillStatus(
        states,
        ledger_id,
        launched=True,
        live=backfill.live,
        fills_gaps=plan.request.fill_gaps,
        rows=sum(record.rows or 0 for record in records.values() if record.state in ("done", "partial")),
        seconds_left=statistics.fmean(timed) * rounds if timed and rounds else None,
        interrupted=len(records) - states.count("d"),
        changes=changed,
        flagged=find_anomalies(rows, lengths),
        shadings={"rows": shade("rows", rows), "duration": shade("duration", seconds)},
    )


def read_window(config: Config, plan: Plan, ledger_id: str, index: int) -> WindowDetail:
    window = plan.units[index]
    try:
        settings = config.rendered("source", clock_of(window))
        source = str(settings.get("query") or settings.get("path") or json.dumps(settings, default=str))
        with reading_ledger(config) as ledger:
            record = ledger.unit(ledger_id, window.id) if ledger else None
        return WindowDetail(scrub(source.strip()), record)
    except FaucetError as error:
        return WindowDetail(explain(error))
