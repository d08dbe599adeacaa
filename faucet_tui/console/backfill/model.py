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
from faucet_tui.console.backfill.status import NO_STATUS, BackfillStatus, read_status
from faucet_tui.core.errors import FaucetError, explain
from faucet_tui.core.windows import parse_zone
from faucet_tui.state.ledger import BackfillRecord, Ledger, Outcome

Fields = Mapping[str, str]
"""The form's values, keyed by the names of Request's fields. A switch is on unless it is empty."""

BLANK: Fields = {name: "" for name in asdict(Request()) if name not in ("allow_changed", "only")} | {
    "order": "oldest"
}


def default_fields(config: Config) -> Fields:
    block = config.backfill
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
        # The form prefills the window size, but a range of bookmarks is not split into windows.
        values["window"] = None
    values["fill_gaps"] = bool(fields["fill_gaps"])
    return Request(**values)


@dataclass(frozen=True, slots=True)
class PastBackfill:
    record: BackfillRecord
    counts: Mapping[Outcome, int]


@dataclass(frozen=True, slots=True)
class BackfillHistory:
    destination: str
    backfills: Sequence[PastBackfill] = ()
    """Most recently launched first."""
    coverage: Coverage | None = None


def read_history(config: Config) -> BackfillHistory:
    """Reads a pipeline's backfills and their coverage from the ledger. Blocks."""
    destination = destination_of(config)
    with reading_ledger(config) as ledger:
        if ledger is None:
            return BackfillHistory(destination)
        records = ledger.history(config.sample_pipeline().key)
        past = [PastBackfill(record, ledger.totals(record)[0]) for record in records]
        return BackfillHistory(destination, past, read_coverage(ledger, records, destination))


def read_coverage(ledger: Ledger, records: Sequence[BackfillRecord], destination: str) -> Coverage | None:
    """Reads the coverage of `destination`, in the time zone of the latest backfill into it."""
    latest = next((record for record in records if record.destination == destination), None)
    if latest is None:
        return None
    return Coverage.of(coverage(ledger.spans(latest.pipeline, destination)), parse_zone(latest.timezone))


@dataclass(frozen=True, slots=True)
class PlanView:
    """Holds what the Backfill tab shows: a plan and its status, or the reason that there is no plan."""

    config: Config | None = None
    """None if the config is invalid."""
    name: str = ""
    """The config's path, as it would be typed in a command."""
    plan: Plan | None = None
    resolved: Sequence[str] = ()
    """The date that each relative bound resolves to, such as `-7d is 2026-03-24`."""
    error: str | None = None
    idle_reason: str | None = None
    """Why there is nothing to do. If this, `plan` and `error` are all None, no range is typed yet."""
    status: BackfillStatus = NO_STATUS
    past_count: int = 0
    """How many backfills the pipeline has had."""
    coverage: Coverage | None = None

    def flags(self, more: Sequence[str]) -> list[str]:
        return [*(self.plan.request.flags() if self.plan else ()), *more]

    def command(self, more: Sequence[str]) -> str:
        """Returns the shell command that launches the same backfill."""
        chosen = self.config.choices.flags() if self.config else []
        return shlex.join(["faucet-tui", "backfill", self.name, *chosen, *self.flags(more)])


def build_view(result: LoadResult, fields: Fields, ledger_id: str | None) -> PlanView:
    """Loads the saved plan of `ledger_id` if there is one, or else plans `fields`. Blocks."""
    if (config := result.config) is None:
        problem = result.errors[0]
        elsewhere = f" of {file}" if (file := problem.file_from(result.path)) else ""
        message = f"the config has an error on line {problem.line}{elsewhere}: {problem.message}"
        return PlanView(error=explain(FaucetError(message)))
    view = PlanView(config, _command_line_path(config.path))
    try:
        request = request_of(fields)
        config = config.row(request.row or config.row_id, request.into)
        view = replace(view, config=config)
        with reading_ledger(config) as ledger:
            plan = _plan(config, request, ledger, ledger_id)
        view = replace(view, plan=plan, resolved=_resolved(request, plan.request) if plan else ())
    except NothingToDoError as error:
        view = replace(view, idle_reason=explain(error))
    except FaucetError as error:
        view = replace(view, error=explain(error))
    return refresh_view(view)


def refresh_view(view: PlanView) -> PlanView:
    """Keeps the plan, and reads its status and the coverage from the ledger again. Blocks."""
    if (config := view.config) is None:
        return view
    try:
        with reading_ledger(config) as ledger:
            records = ledger.history(config.sample_pipeline().key) if ledger else []
            status = read_status(ledger, records, view.plan) if view.plan else NO_STATUS
            coverage = view.coverage
            if view.plan and status.launched and len(records) == 1:
                coverage = Coverage.of_plan(view.plan, status.states)
            # Coverage is not drawn beside a live backfill, whose ledger is polled, so it is not read again.
            elif ledger and not (coverage and status.live):
                coverage = read_coverage(ledger, records, destination_of(config))
            return replace(view, status=status, past_count=len(records), coverage=coverage)
    except FaucetError as error:
        return PlanView(config, view.name, error=explain(error))


def saved_fields(config: Config, ledger_id: str | None) -> tuple[str, Fields] | None:
    """Returns the id and form values of the backfill `ledger_id`, or of the latest if that is None."""
    with reading_ledger(config) as ledger:
        if ledger is None:
            return None
        record = ledger.find(ledger_id) if ledger_id else ledger.latest(config.sample_pipeline().key)
    if record is None:
        return None
    request = Request(**record.request)
    if not record.by_bookmark:
        zone = parse_zone(record.timezone)
        start, end = (format_moment(datetime.fromisoformat(at), zone) for at in (record.start, record.end))
        request = replace(request, start=start, end=end)
    request = replace(request, window=record.window, concurrency=record.concurrency, timezone=record.timezone)
    # The ledger does not record the Dask scheduler.
    return record.id, {name: value for name, value in fields_of(request).items() if name != "scheduler"}


def _plan(config: Config, request: Request, ledger: Ledger | None, ledger_id: str | None) -> Plan | None:
    if ledger and ledger_id and (record := ledger.find(ledger_id)) and _belongs_to(config, record):
        plan = plan_of(config, record)
        return replace(plan, request=replace(plan.request, scheduler=request.scheduler))
    if request.by_bookmark or request.fill_gaps or (request.start and request.end):
        return plan_for(config, request, ledger)
    checks.check_source(config, config.sample_pipeline())
    return None


def _belongs_to(config: Config, record: BackfillRecord) -> bool:
    return (record.pipeline, record.request.get("into")) == (config.sample_pipeline().key, config.into)


def _resolved(asked: Request, frozen: Request) -> list[str]:
    bounds = ((asked.start, frozen.start), (asked.end, frozen.end))
    return [f"{typed} is {resolved}" for typed, resolved in bounds if typed and is_relative(typed)]


def _command_line_path(config: Path) -> str:
    with suppress(ValueError, OSError):
        config = config.relative_to(Path.cwd())
    return f"./{config}" if str(config).startswith("-") else str(config)
