"""The words of the questions about runs: what is live, and what each answer will do."""

from collections.abc import Sequence
from typing import Any

from textual.app import App

from faucet_tui.config.loading import Loaded
from faucet_tui.console.dialogs import Ask
from faucet_tui.console.drift import drift
from faucet_tui.control.messages import RunSnapshot

CANCEL = ("cancel", "Cancel")
REMEDIES = {
    ("run", "--restart"): "Start over\nForgets the saved positions and reads everything again.\n"
    "A sink that appends gets those rows twice.",
    ("run", "--allow-changed"): "Go on from the saved positions\nRows before them are not read again.",
    ("backfill", "--resume"): "Resume\nRuns only the windows that are not done.",
    ("backfill", "--restart"): "Start over\nRuns every window again, also those that are done.\n"
    "A sink that appends gets those rows twice.",
    ("backfill", "--allow-changed"): "Go on with the changed config\nWindows that are done stay as they are.",
}
_MOST_CHANGES = 5


async def ask(app: App[Any], title: str, body: str, choices: Sequence[tuple[str, str]]) -> str | None:
    """Only from a worker."""
    return await app.push_screen_wait(Ask(title, body, choices))


def named(run: RunSnapshot) -> str:
    return f"{run.kind} (pid {run.pid})"


def live_now(runs: Sequence[RunSnapshot]) -> str:
    return f"A {' and a '.join(map(named, runs))} {'is' if len(runs) == 1 else 'are'} live."


def what_changed(run: RunSnapshot, loaded: Loaded, list_key: str) -> str:
    differences = drift(run, loaded)
    if not differences:
        return "It started with this same config, secrets aside." if run.config else ""
    more = len(differences) - _MOST_CHANGES
    lines = [
        *differences[:_MOST_CHANGES],
        *([f"and {more} more, which {list_key} lists"] if more > 0 else []),
    ]
    return "Since it started:\n" + "\n".join(f"  {line}" for line in lines)


def discards_output(run: RunSnapshot) -> bool:
    return run.kind == "run" and run.progress.replacing


def effect_of_stop(run: RunSnapshot) -> str:
    if run.kind == "backfill":
        return "Done windows are kept; a resume starts the others afresh."
    if discards_output(run):
        return "What it has staged is dropped; the old output stays."
    return "Batches in flight are written and committed."
