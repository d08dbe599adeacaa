"""Builds what the Backfill tab shows from the form's values: the plan, its status and past backfills."""

import shlex
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import Any

from faucet_tui.backfill.plan import checks
from faucet_tui.backfill.plan.coverage import coverage
from faucet_tui.backfill.plan.planner import Plan, destination_of
from faucet_tui.backfill.plan.request import NothingToDoError, Request
from faucet_tui.backfill.plan.saved import plan_for, plan_of, reading_ledger
from faucet_tui.backfill.plan.times import format_moment, is_relative
from faucet_tui.config.loader import Config, LoadResult
from faucet_tui.console.backfill.coverage import Coverage
from faucet_tui.console.backfill.status import NO_STANDING, Standing, read_standing
from faucet_tui.core.errors import FaucetError, explain
from faucet_tui.core.windows import parse_zone
from faucet_tui.state.ledger import BackfillRecord, Ledger, Outcome

Fields = Mapping[str, str]
"""By the names of Request's fields. A switch is on unless it is empty."""

BLANK: Fields = {name: "" for name in asdict(Request()) if name != "allow_changed"} | {"order": "oldest"}


def block_fields(loaded: Config) -> Fields:
    block = loaded.backfill
    return {
        "window": str(block.window or ""),
        "concurrency": str(block.concurrency),
        "timezone": block.timezone.key,
    }


def fields_of(request: Request) -> Fields:
    return {name: str(getattr(request, name) or blank) for name, blank in BLANK.items()}


def request_of(fields: Fields) -> Request:
    values: dict[str, Any] = {name: value or None for name, value in fields.items()}
    try:
        values["concurrency"] = int(fields["concurrency"]) if fields["concurrency"] else None
    except ValueError:
        raise FaucetError(f"concurrency: {fields['concurrency']!r} is not a whole number") from None
    if Request(**values).by_bookmark:
        # The form fills this in by itself, and a range of bookmarks is not cut.
        values["window"] = None
    values["fill_gaps"] = bool(fields["fill_gaps"])
    return Request(**values)


# A pipeline's backfills, and what they cover. Reading them blocks.


@dataclass(frozen=True, slots=True)
class Past:
    record: BackfillRecord
    counts: Mapping[Outcome, int]


@dataclass(frozen=True, slots=True)
class History:
    destination: str
    backfills: Sequence[Past] = ()
    """The last launched first."""
    coverage: Coverage | None = None


def read_history(loaded: Config) -> History:
    destination = destination_of(loaded)
    with reading_ledger(loaded) as ledger:
        if ledger is None:
            return History(destination)
        records = ledger.history(loaded.sample_pipeline().key)
        past = [Past(record, ledger.totals(record)[0]) for record in records]
        return History(destination, past, read_coverage(ledger, records, destination))


def read_coverage(ledger: Ledger, records: Sequence[BackfillRecord], destination: str) -> Coverage | None:
    """In the zone of the latest backfill into `destination`."""
    latest = next((record for record in records if record.destination == destination), None)
    if latest is None:
        return None
    return Coverage.of(coverage(ledger.spans(latest.pipeline, destination)), parse_zone(latest.timezone))


# What the Backfill tab knows: a plan, and what the ledger says of it. Finding out blocks.


@dataclass(frozen=True, slots=True)
class Outlook:
    """A plan and its standing, or the reason that there is none."""

    loaded: Config | None = None
    """None unless it is valid."""
    name: str = ""
    """The config's path, as one would give it to a command."""
    plan: Plan | None = None
    resolved: Sequence[str] = ()
    """What each relative bound stands for."""
    refusal: str | None = None
    idle: str | None = None
    """Why there is nothing to do. With no plan, no refusal and not this, the range is still to be typed."""
    standing: Standing = NO_STANDING
    past: int = 0
    """How many backfills the pipeline has had."""
    coverage: Coverage | None = None

    def flags(self, more: Sequence[str]) -> list[str]:
        return [*(self.plan.request.flags() if self.plan else ()), *more]

    def command(self, more: Sequence[str]) -> str:
        """What launches the same from a shell."""
        chosen = self.loaded.choices.flags() if self.loaded else []
        return shlex.join(["faucet-tui", "backfill", self.name, *chosen, *self.flags(more)])


def look_ahead(result: LoadResult, fields: Fields, ledger_id: str | None) -> Outlook:
    """The saved plan of `ledger_id` if there is one, and else the plan that `fields` ask for."""
    if (loaded := result.config) is None:
        problem = result.errors[0]
        elsewhere = f" of {file}" if (file := problem.file_from(result.path)) else ""
        words = f"the config has an error on line {problem.line}{elsewhere}: {problem.message}"
        return Outlook(refusal=explain(FaucetError(words)))
    outlook = Outlook(loaded, _name(loaded.path))
    try:
        request = request_of(fields)
        loaded = loaded.row(request.row or loaded.row_id, request.into)
        outlook = replace(outlook, loaded=loaded)
        with reading_ledger(loaded) as ledger:
            plan = _plan(loaded, request, ledger, ledger_id)
        outlook = replace(outlook, plan=plan, resolved=_resolved(request, plan.request) if plan else ())
    except NothingToDoError as error:
        outlook = replace(outlook, idle=explain(error))
    except FaucetError as error:
        outlook = replace(outlook, refusal=explain(error))
    return look_again(outlook)


def look_again(outlook: Outlook) -> Outlook:
    """The same plan, and what the ledger says now."""
    if (loaded := outlook.loaded) is None:
        return outlook
    try:
        with reading_ledger(loaded) as ledger:
            records = ledger.history(loaded.sample_pipeline().key) if ledger else []
            standing = read_standing(ledger, records, outlook.plan) if outlook.plan else NO_STANDING
            coverage = outlook.coverage
            if outlook.plan and standing.known and len(records) == 1:
                coverage = Coverage.of_one(outlook.plan, standing.states)
            # It is not drawn beside a live backfill, whose ledger is read over and over.
            elif ledger and not (coverage and standing.live):
                coverage = read_coverage(ledger, records, destination_of(loaded))
            return replace(outlook, standing=standing, past=len(records), coverage=coverage)
    except FaucetError as error:
        return Outlook(loaded, outlook.name, refusal=explain(error))


def saved_fields(loaded: Config, ledger_id: str | None) -> tuple[str, Fields] | None:
    """The id and the form of that backfill, or with no id of the latest."""
    with reading_ledger(loaded) as ledger:
        if ledger is None:
            return None
        record = ledger.find(ledger_id) if ledger_id else ledger.latest(loaded.sample_pipeline().key)
    if record is None:
        return None
    request = Request(**record.request)
    if not record.by_bookmark:
        zone = parse_zone(record.timezone)
        start, end = (format_moment(datetime.fromisoformat(at), zone) for at in (record.start, record.end))
        request = replace(request, start=start, end=end)
    request = replace(request, window=record.window, concurrency=record.concurrency, timezone=record.timezone)
    # The ledger does not keep where it ran.
    return record.id, {name: value for name, value in fields_of(request).items() if name != "scheduler"}


def _plan(loaded: Config, request: Request, ledger: Ledger | None, ledger_id: str | None) -> Plan | None:
    if ledger and ledger_id and (record := ledger.find(ledger_id)) and _is_of(loaded, record):
        plan = plan_of(loaded, record)
        return replace(plan, request=replace(plan.request, scheduler=request.scheduler))
    if request.by_bookmark or request.fill_gaps or (request.start and request.end):
        return plan_for(loaded, request, ledger)
    checks.check_source(loaded, loaded.sample_pipeline())
    return None


def _is_of(loaded: Config, record: BackfillRecord) -> bool:
    return (record.pipeline, record.request.get("into")) == (loaded.sample_pipeline().key, loaded.into)


def _resolved(asked: Request, frozen: Request) -> list[str]:
    bounds = ((asked.start, frozen.start), (asked.end, frozen.end))
    return [f"{typed} is {meant}" for typed, meant in bounds if typed and is_relative(typed)]


def _name(config: Path) -> str:
    with suppress(ValueError, OSError):
        config = config.relative_to(Path.cwd())
    return f"./{config}" if str(config).startswith("-") else str(config)
