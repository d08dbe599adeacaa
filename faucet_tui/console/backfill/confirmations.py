"""Asks for confirmation before a step that can duplicate rows or discard progress. Call from a worker."""

from typing import Any

from textual.app import App

from faucet_tui.backfill.plan.planner import Plan
from faucet_tui.console.backfill.status import BackfillStatus
from faucet_tui.console.dialogs import ChoiceDialog
from faucet_tui.core.text import counted

_CHANGED = "The config has changed since the launch"


def repeats_rows(plan: Plan) -> bool:
    """Tells whether running a window again would duplicate its rows."""
    return not (plan.pipeline.replacing or plan.pipeline.sink.idempotent)


async def flags_to_start(
    app: App[Any], plan: Plan, status: BackfillStatus, *, restart: bool, done_before: int
) -> list[str] | None:
    """Returns the flags that a launch needs besides its range, or None if the user declines.

    `done_before` counts the map's windows in the range that any backfill has done.
    """
    if plan.request.fill_gaps:
        effect = "A window that failed or was interrupted runs again from its beginning."
        confirmed = not repeats_rows(plan) or await _confirm(app, plan, "Fill the gaps?", effect, "Fill them")
        return [] if confirmed else None
    if not status.launched:
        if status.changes:
            return [] if await _confirm_new_backfill(app, status) else None
        return await _flags_over_done_windows(app, plan, done_before) if done_before else []
    if restart or status.done == len(plan.units):
        effect = (
            f"The ledger forgets what is done ({status.done:,} of {len(plan.units):,}), and all run again."
        )
        return (
            ["--restart"] if await _confirm(app, plan, "Run every window again?", effect, "Restart") else None
        )
    if status.changes:
        return await _flags_despite_changes(app, plan, status)
    if status.interrupted and repeats_rows(plan):
        effect = f"{counted(status.interrupted, 'window')} had started and will run again from the beginning."
        if not await _confirm(app, plan, "Resume, and repeat some rows?", effect, "Resume"):
            return None
    return ["--resume"]


async def confirm_selection(app: App[Any], plan: Plan, command: str, left_out: str) -> bool:
    """Asks before running selected windows, if their plan has a warning such as that rows may repeat."""
    if not plan.warnings:
        return True
    body = "\n\n".join([*filter(None, [left_out]), *(f"! {each}" for each in plan.warnings), f"$ {command}"])
    question, choices = f"Run {counted(len(plan.units), 'window')}?", [("no", "Cancel"), ("yes", "Run")]
    return await app.push_screen_wait(ChoiceDialog(question, body, choices)) == "yes"


async def confirm_cancel(app: App[Any], plan: Plan | None) -> bool:
    if plan is None or not repeats_rows(plan):
        return True
    effect = "Windows that are done stay done. A resume runs the interrupted ones from their beginning."
    return await _confirm(app, plan, "Cancel this backfill?", effect, "Cancel the backfill")


async def _flags_despite_changes(app: App[Any], plan: Plan, status: BackfillStatus) -> list[str] | None:
    done = f"{status.done:,} of {len(plan.units):,}"
    choices = [
        ("no", "Cancel"),
        ("resume", f"Resume anyway\nWhat is done ({done}) stays as the old config wrote it."),
        ("restart", "Restart\nEvery window runs again, with the new config."),
    ]
    body = "\n".join([*status.changes, "", f"Some windows will run again. {_effect_on_rows(plan)}"])
    answer = await app.push_screen_wait(ChoiceDialog(_CHANGED, body, choices))
    return {"resume": ["--resume", "--allow-changed"], "restart": ["--restart"]}.get(answer or "")


async def _flags_over_done_windows(app: App[Any], plan: Plan, done: int) -> list[str] | None:
    choices = [
        ("no", "Cancel"),
        ("gaps", "Run only the gaps\nWhat is done stays as it is."),
        ("all", "Run every window\nWhat is done runs again."),
    ]
    body = f"Earlier backfills have done all or part of {counted(done, 'window')}. {_effect_on_rows(plan)}"
    answer = await app.push_screen_wait(ChoiceDialog("Some of this range is done", body, choices))
    return {"gaps": ["--fill-gaps"], "all": []}.get(answer or "")


async def _confirm_new_backfill(app: App[Any], status: BackfillStatus) -> bool:
    choices = [("no", "Cancel"), ("yes", "Launch\nEvery window runs: nothing is known to be done here.")]
    return await app.push_screen_wait(ChoiceDialog(_CHANGED, "\n".join(status.changes), choices)) == "yes"


async def _confirm(app: App[Any], plan: Plan, question: str, effect: str, action: str) -> bool:
    choices = [("no", "Leave it as it is"), ("yes", action)]
    return (
        await app.push_screen_wait(ChoiceDialog(question, f"{effect} {_effect_on_rows(plan)}", choices))
        == "yes"
    )


def _effect_on_rows(plan: Plan) -> str:
    if repeats_rows(plan):
        return f"The sink ({plan.destination}) appends, so rows that were already written will be repeated."
    return "Each window replaces what it wrote before, so no row is repeated."
