"""The questions that come before a step that can repeat rows or forget work. Each runs in a worker."""

from typing import Any

from textual.app import App

from faucet_tui.console.backfill.outlook import Standing
from faucet_tui.console.dialogs import Ask
from faucet_tui.core.text import counted
from faucet_tui.planning.plan import Plan


def repeats_rows(plan: Plan) -> bool:
    """Whether a window that runs again writes its rows a second time."""
    return not (plan.pipeline.replacing or plan.pipeline.sink.idempotent)


async def flags_to_start(app: App[Any], plan: Plan, standing: Standing, *, restart: bool) -> list[str] | None:
    """What a launch needs beside its range, or None if it was declined."""
    if not standing.known:
        return []
    if restart or standing.done == len(plan.units):
        effect = (
            f"The ledger forgets what is done ({standing.done:,} of {len(plan.units):,}), and all run again."
        )
        return (
            ["--restart"] if await _agreed(app, plan, "Run every window again?", effect, "Restart") else None
        )
    if standing.repeats and repeats_rows(plan):
        effect = f"{counted(standing.repeats, 'window')} had started and will run again from the beginning."
        if not await _agreed(app, plan, "Resume, and repeat some rows?", effect, "Resume"):
            return None
    return ["--resume"]


async def may_cancel(app: App[Any], plan: Plan | None) -> bool:
    if plan is None or not repeats_rows(plan):
        return True
    effect = "Windows that are done stay done. A resume runs the interrupted ones from their beginning."
    return await _agreed(app, plan, "Cancel this backfill?", effect, "Cancel the backfill")


async def _agreed(app: App[Any], plan: Plan, question: str, effect: str, action: str) -> bool:
    rows = "Each replaces what it wrote before, so no row is repeated."
    if repeats_rows(plan):
        rows = f"The sink ({plan.destination}) appends, so rows that were already written will be repeated."
    choices = [("no", "Leave it as it is"), ("yes", action)]
    return await app.push_screen_wait(Ask(question, f"{effect} {rows}", choices)) == "yes"
