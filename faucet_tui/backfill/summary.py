"""What a backfill did, or would do, as text and as faucet-stream's JSON."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from faucet_tui.backfill.admission import Mode, check
from faucet_tui.backfill.coordinator import Coordinator
from faucet_tui.config.clock import UnitSpan
from faucet_tui.core.errors import RefusedError
from faucet_tui.core.text import counted, printable
from faucet_tui.planning.plan import Plan
from faucet_tui.state.ledger import Ledger


class Line(NamedTuple):
    unit: UnitSpan
    outcome: str
    error: str | None = None


@dataclass(frozen=True, slots=True)
class Summary:
    plan: Plan
    lines: Sequence[Line]
    skipped: int
    dry_run: bool
    refusal: str | None = None
    """Why the launch that a dry run stands for would be refused."""

    def count(self, *outcomes: str) -> int:
        return sum(line.outcome in outcomes for line in self.lines)

    def as_json(self) -> dict[str, Any]:
        return {
            "descriptor": self.plan.descriptor,
            "planned": len(self.plan.units),
            "skipped": self.skipped,
            "succeeded": self.count("done", "partial"),
            "failed": self.count("failed"),
            "dry_run": self.dry_run,
            "units": [
                {"unit": unit.id, "start": unit.start.isoformat(), "end": unit.end.isoformat()}
                | {"outcome": outcome}
                | ({"error": error} if error else {})
                for unit, outcome, error in self.lines
            ],
        }

    def as_text(self) -> Iterator[str]:
        for unit, outcome, error in self.lines:
            cause = f"  {printable(error)}" if error else ""
            yield f"{outcome:<8}{unit.id}  {unit.start.isoformat()}  {unit.end.isoformat()}{cause}"
        planned = len(self.plan.units)
        left = planned - self.skipped - self.count("done", "partial", "failed")
        if self.dry_run:
            yield f"dry run: {counted(planned, 'unit')} planned, {left:,} to run, {self.skipped:,} skipped"
            yield from self.plan.notes
            return
        done, partial, failed = map(self.count, ("done", "partial", "failed"))
        totals = (
            f"{counted(planned, 'unit')} planned, {done:,} done, {failed:,} failed, {self.skipped:,} skipped"
        )
        yield (
            totals
            + (f", {partial:,} partial" if partial else "")
            + (f", {left:,} unfinished" if left else "")
        )
        if partial:
            yield "a partial unit's window had not ended when it ran"
        if partial or failed or left:
            yield "the same command with --resume runs what is not done"


def of_launch(plan: Plan, coordinator: Coordinator) -> Summary:
    lines = [
        Line(each.unit, each.state if each.state in ("done", "partial", "failed") else "pending", each.error)
        for each in coordinator.attempts.values()
    ]
    return Summary(plan, lines, coordinator.skipped, dry_run=False)


def of_dry_run(plan: Plan, mode: Mode) -> Summary:
    done: set[str] = set()
    refusal = None
    if mode != "restart" and plan.pipeline.state.exists():
        with plan.pipeline.state.open() as database:
            ledger = Ledger(database)
            done = {name for name, unit in ledger.units(plan.ledger_id).items() if unit.state == "done"}
            try:
                check(ledger, plan, mode)
            except RefusedError as error:
                refusal = str(error)
    lines = [Line(unit, "skipped" if unit.id in done else "pending") for unit in plan.units]
    return Summary(plan, lines, len(done), dry_run=True, refusal=refusal)
