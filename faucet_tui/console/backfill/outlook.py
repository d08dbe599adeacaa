"""What the Backfill tab knows: a plan, and what the ledger says of it. Reading the ledger blocks."""

import json
import math
import shlex
import statistics
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from faucet_tui.config.loading import Loaded
from faucet_tui.control.messages import UNIT_LETTERS
from faucet_tui.core.errors import FaucetError, explain
from faucet_tui.core.secrets import scrub
from faucet_tui.core.windows import parse_zone
from faucet_tui.planning import refusals
from faucet_tui.planning.moments import format_moment
from faucet_tui.planning.plan import Plan, Request, make_plan
from faucet_tui.planning.units import clock_of
from faucet_tui.state.ledger import Ledger, UnitRecord

Fields = Mapping[str, str]
"""The form's values, by the names of Request's fields."""


@dataclass(frozen=True, slots=True)
class Standing:
    """How far a plan has got."""

    states: str
    """One of UNIT_LETTERS for each unit."""
    known: bool = False
    """Whether it was ever launched, so that it needs a resume or a restart."""
    live: bool = False
    rows: int = 0
    seconds_left: float | None = None
    repeats: int = 0
    """Units that were started but are not done: a resume runs them from their beginning."""

    @property
    def done(self) -> int:
        return self.states.count("d")


@dataclass(frozen=True, slots=True)
class Outlook:
    """A plan and its standing, or the reason that there is none."""

    plan: Plan | None = None
    request: Request | None = None
    standing: Standing = Standing("")
    command: str = ""
    """What launches the same from a shell."""
    refusal: str | None = None
    """Neither this nor a plan: the range has not been typed yet."""


@dataclass(frozen=True, slots=True)
class UnitDetail:
    source: str
    """Its query or path, as it will run."""
    record: UnitRecord | None = None


def look_ahead(loaded: Loaded, fields: Fields) -> Outlook:
    try:
        if not loaded.valid:
            problem = loaded.errors[0]
            raise FaucetError(
                f"the config has an error on line {problem.line}: {problem.message}\nPress f2 to fix it."
            )
        refusals.check_source(loaded, loaded.sample_pipeline())
        if not (fields["start"] and fields["end"]):
            return Outlook()
        request = _request(fields)
        plan = make_plan(loaded, request)
        return Outlook(plan, request, read_standing(loaded, plan), _command(loaded.path, request))
    except FaucetError as error:
        return Outlook(refusal=explain(error))


def starting_fields(loaded: Loaded, ledger_id: str | None) -> Fields:
    """The form for that backfill, or else for the latest, or else as the config's block has it."""
    record = None
    with _ledger(loaded) as ledger:
        if ledger is not None:
            record = ledger.find(ledger_id) if ledger_id else None
            record = record or ledger.latest(loaded.sample_pipeline().key)
    if record is None:
        return block_fields(loaded)
    zone = parse_zone(record.timezone)
    return {
        "start": format_moment(datetime.fromisoformat(record.start), zone),
        "end": format_moment(datetime.fromisoformat(record.end), zone),
        "window": record.window or "",
        "concurrency": str(record.concurrency),
        "timezone": record.timezone,
    }


def block_fields(loaded: Loaded) -> Fields:
    block = loaded.backfill
    return {
        "window": str(block.window or ""),
        "concurrency": str(block.concurrency),
        "timezone": block.timezone.key,
    }


def read_standing(loaded: Loaded, plan: Plan) -> Standing:
    with _ledger(loaded) as ledger:
        if ledger is None or (backfill := ledger.find(plan.ledger_id)) is None:
            return Standing("q" * len(plan.units))
        records = ledger.units(plan.ledger_id)
    states = "".join(
        UNIT_LETTERS[records[unit.id].state] if unit.id in records else "q" for unit in plan.units
    )
    done = [record for record in records.values() if record.state == "done"]
    seconds = [record.seconds for record in done if record.seconds is not None]
    rounds = math.ceil((len(states) - len(done)) / plan.concurrency)
    return Standing(
        states,
        known=True,
        live=backfill.live,
        rows=sum(record.rows or 0 for record in records.values() if record.state in ("done", "partial")),
        seconds_left=statistics.fmean(seconds) * rounds if seconds and rounds else None,
        repeats=len(records) - len(done),
    )


def read_unit(loaded: Loaded, plan: Plan, index: int) -> UnitDetail:
    unit = plan.units[index]
    try:
        config = loaded.rendered("source", clock_of(unit))
        source = str(config.get("query") or config.get("path") or json.dumps(config, default=str))
        with _ledger(loaded) as ledger:
            record = ledger.unit(plan.ledger_id, unit.id) if ledger else None
        return UnitDetail(scrub(source.strip()), record)
    except FaucetError as error:
        return UnitDetail(explain(error))


def _command(config: Path, request: Request) -> str:
    with suppress(ValueError, OSError):
        config = config.relative_to(Path.cwd())
    name = f"./{config}" if str(config).startswith("-") else str(config)
    return shlex.join(["faucet-tui", "backfill", name, *request.flags()])


def _request(fields: Fields) -> Request:
    try:
        concurrency = int(fields["concurrency"]) if fields["concurrency"] else None
    except ValueError:
        raise FaucetError(f"concurrency: {fields['concurrency']!r} is not a whole number") from None
    return Request(
        fields["start"], fields["end"], fields["window"] or None, concurrency, fields["timezone"] or None
    )


@contextmanager
def _ledger(loaded: Loaded) -> Iterator[Ledger | None]:
    """None where nothing was ever stored: a look must not create the store."""
    if not loaded.state.exists():
        yield None
        return
    with loaded.state.open() as database:
        yield Ledger(database)
