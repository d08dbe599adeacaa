"""Whether a plan may be launched, given what the ledger knows."""

import time
from typing import Literal

from faucet_tui.core.errors import RefusedError
from faucet_tui.planning.plan import Plan
from faucet_tui.state.fingerprint import changes
from faucet_tui.state.ledger import BackfillRecord, Ledger

Mode = Literal["new", "resume", "restart"]


def admit(ledger: Ledger, plan: Plan, mode: Mode) -> None:
    """Become the backfill's owner and save its plan, or raise RefusedError."""
    if not ledger.claim(plan.ledger_id):
        raise RefusedError(
            "this backfill is already running in another process; "
            "watch it with `faucet-tui status`, or cancel it with `faucet-tui stop`"
        )
    check(ledger, plan, mode)
    ledger.launch(_record(plan), restart=mode == "restart")


def check(ledger: Ledger, plan: Plan, mode: Mode) -> None:
    """Raise RefusedError unless `mode` says what to do about an earlier launch. Nothing is written."""
    known = ledger.find(plan.ledger_id)
    if mode == "restart" or (mode == "new" and known is None):
        return
    # Someone who resumes after pointing the sink elsewhere expects the done units to be there too.
    earlier = known or _same_range(ledger, plan)
    if earlier and (changed := changes(earlier.fingerprint, plan.pipeline.fingerprint)):
        raise RefusedError(
            "the config has changed since this range was launched:\n"
            + "".join(f"  {line}\n" for line in changed)
            + "pass --restart to run every unit again, or undo the change and pass --resume",
            ["--restart"],
        )
    if mode == "new":
        done = sum(unit.state == "done" for unit in ledger.units(plan.ledger_id).values())
        raise RefusedError(
            f"this range was launched before, with {done:,} of {len(plan.units):,} done; "
            "pass --resume to run what is left, or --restart to run every unit again",
            ["--resume", "--restart"],
        )


def _same_range(ledger: Ledger, plan: Plan) -> BackfillRecord | None:
    history = ledger.history(plan.pipeline.key)
    return next((record for record in history if record.descriptor == plan.descriptor), None)


def _record(plan: Plan) -> BackfillRecord:
    return BackfillRecord(
        id=plan.ledger_id,
        pipeline=plan.pipeline.key,
        destination=plan.destination,
        start=plan.start.isoformat(),
        end=plan.end.isoformat(),
        window=str(plan.window) if plan.window else None,
        timezone=plan.zone.key,
        concurrency=plan.concurrency,
        planned=len(plan.units),
        descriptor=plan.descriptor,
        launched_at=time.time(),
        fingerprint=plan.pipeline.fingerprint,
    )
