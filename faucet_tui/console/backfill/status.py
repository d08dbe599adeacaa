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
    """One of HEIGHTS for each unit, or a space where there is no figure."""
    legend: str


def shade(measure: Measure, values: Sequence[float | None]) -> Shading:
    """In equal steps from zero, so that windows which are much alike look alike."""
    top = max((value for value in values if value is not None), default=None)
    if top is None:
        return Shading(" " * len(values), f"{measure}: none done yet")
    step = top / len(HEIGHTS) or 1
    heights = HEIGHTS[0] + HEIGHTS + HEIGHTS[-1]
    cells = "".join(" " if value is None else heights[math.ceil(value / step)] for value in values)
    most = compact(top) if measure == "rows" else format_duration(top)
    return Shading(cells, f"{measure} 0 {HEIGHTS} {most}")


# What the ledger says of a plan and of its units. Reading it blocks.


@dataclass(frozen=True, slots=True)
class Standing:
    """How far a plan has got."""

    states: str
    """One of UNIT_LETTERS for each unit."""
    ledger_id: str = ""
    """The plan's, kept here because a plan with many gaps takes long to work it out."""
    known: bool = False
    """Whether it was ever launched, so that it needs a resume or a restart."""
    live: bool = False
    rows: int = 0
    seconds_left: float | None = None
    fills_gaps: bool = False
    """Such a plan is not restarted: going on with it plans what is still missing."""
    repeats: int = 0
    """Units that were started but are not done: a resume runs them from their beginning."""
    changes: Sequence[str] = ()
    """How the config differs from the one that it was launched with."""
    odd: Mapping[int, str] = field(default_factory=dict)
    """Why a unit looks wrong, by its index."""
    shadings: Mapping[Measure | None, Shading] = field(default_factory=dict)

    @property
    def done(self) -> int:
        return self.states.count("d")


NO_STANDING = Standing("")


@dataclass(frozen=True, slots=True)
class UnitDetail:
    source: str
    """Its query or path, as it will run."""
    record: UnitRecord | None = None


def read_standing(ledger: Ledger | None, history: Sequence[BackfillRecord], plan: Plan) -> Standing:
    ledger_id, descriptor = plan.ledger_id, plan.descriptor
    backfill = next((each for each in history if each.id == ledger_id), None)
    # The same range into another destination is another backfill, but whoever resumes must hear of it.
    earlier = backfill or next((each for each in history if each.descriptor == descriptor), None)
    changed = changes(earlier.fingerprint, plan.pipeline.fingerprint) if earlier else []
    if ledger is None or backfill is None:
        return Standing("q" * len(plan.units), ledger_id, changes=changed)
    records = ledger.units(ledger_id)
    letters = []
    rows: list[int | None] = []
    seconds: list[float | None] = []
    for record in map(records.get, ids_of(plan.units)):
        done = record if record and record.state == "done" else None
        letters.append(UNIT_STATE_CODES[record.state] if record else "q")
        rows.append(done.rows if done else None)
        seconds.append(done.seconds if done else None)
    states = "".join(letters)
    lengths = [(end - start).total_seconds() for start, end in plan.periods] or [0.0]
    timed = [each for each in seconds if each is not None]
    rounds = math.ceil((len(states) - states.count("d")) / plan.concurrency)
    return Standing(
        states,
        ledger_id,
        known=True,
        live=backfill.live,
        fills_gaps=plan.request.fill_gaps,
        rows=sum(record.rows or 0 for record in records.values() if record.state in ("done", "partial")),
        seconds_left=statistics.fmean(timed) * rounds if timed and rounds else None,
        repeats=len(records) - states.count("d"),
        changes=changed,
        odd=find_anomalies(rows, lengths),
        shadings={"rows": shade("rows", rows), "duration": shade("duration", seconds)},
    )


def read_unit(loaded: Config, plan: Plan, ledger_id: str, index: int) -> UnitDetail:
    unit = plan.units[index]
    try:
        config = loaded.rendered("source", clock_of(unit))
        source = str(config.get("query") or config.get("path") or json.dumps(config, default=str))
        with reading_ledger(loaded) as ledger:
            record = ledger.unit(ledger_id, unit.id) if ledger else None
        return UnitDetail(scrub(source.strip()), record)
    except FaucetError as error:
        return UnitDetail(explain(error))
