"""The questions that come before a step that can repeat rows or forget work. Each runs in a worker."""

from typing import Any

from textual.app import App

from faucet_tui.backfill.plan.planner import Plan
from faucet_tui.console.backfill.status import Standing
from faucet_tui.console.dialogs import Ask
from faucet_tui.core.text import counted

_CHANGED = "The config has changed since the launch"


def repeats_rows(plan: Plan) -> bool:
    """Whether a window that runs again writes its rows a second time."""
    return not (plan.pipeline.replacing or plan.pipeline.sink.idempotent)


async def flags_to_start(app: App[Any], plan: Plan, standing: Standing, *, restart: bool) -> list[str] | None:
    """What a launch needs beside its range, or None if it was declined."""
    if plan.request.fill_gaps:
        effect = "A window that failed or was interrupted runs again from its beginning."
        agreed = not repeats_rows(plan) or await _agreed(app, plan, "Fill the gaps?", effect, "Fill them")
        return [] if agreed else None
    if not standing.known:
        return [] if not standing.changes or await _may_start_afresh(app, standing) else None
    if restart or standing.done == len(plan.units):
        effect = (
            f"The ledger forgets what is done ({standing.done:,} of {len(plan.units):,}), and all run again."
        )
        return (
            ["--restart"] if await _agreed(app, plan, "Run every window again?", effect, "Restart") else None
        )
    if standing.changes:
        return await _flags_despite_changes(app, plan, standing)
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


async def _flags_despite_changes(app: App[Any], plan: Plan, standing: Standing) -> list[str] | None:
    done = f"{standing.done:,} of {len(plan.units):,}"
    choices = [
        ("no", "Cancel"),
        ("resume", f"Resume anyway\nWhat is done ({done}) stays as the old config wrote it."),
        ("restart", "Restart\nEvery window runs again, with the new config."),
    ]
    body = "\n".join([*standing.changes, "", f"Some windows will run again. {_effect_on_rows(plan)}"])
    answer = await app.push_screen_wait(Ask(_CHANGED, body, choices))
    return {"resume": ["--resume", "--allow-changed"], "restart": ["--restart"]}.get(answer or "")


async def _may_start_afresh(app: App[Any], standing: Standing) -> bool:
    choices = [("no", "Cancel"), ("yes", "Launch\nEvery window runs: nothing is known to be done here.")]
    return await app.push_screen_wait(Ask(_CHANGED, "\n".join(standing.changes), choices)) == "yes"


async def _agreed(app: App[Any], plan: Plan, question: str, effect: str, action: str) -> bool:
    choices = [("no", "Leave it as it is"), ("yes", action)]
    return await app.push_screen_wait(Ask(question, f"{effect} {_effect_on_rows(plan)}", choices)) == "yes"


def _effect_on_rows(plan: Plan) -> str:
    if repeats_rows(plan):
        return f"The sink ({plan.destination}) appends, so rows that were already written will be repeated."
    return "Each replaces what it wrote before, so no row is repeated."
