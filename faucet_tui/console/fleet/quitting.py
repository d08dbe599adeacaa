"""Names every live run of a folder before the console quits, and drains them all if that is wanted."""

import asyncio
import shlex
from collections.abc import Sequence
from typing import Any

from rich.text import Text
from textual.app import App

from faucet_tui.console.escaping import sanitize
from faucet_tui.console.fleet.status import Fleet, LiveRun
from faucet_tui.control.messages import Stop, ended_badly
from faucet_tui.control.runs import get_snapshot, send
from faucet_tui.core.errors import FaucetError, explain
from faucet_tui.core.text import counted

_POLL_S = 0.25


def describe_all(fleet: Fleet, live: Sequence[LiveRun]) -> str:
    lines = (f"  {fleet.name_of(config)}: {run.kind} (pid {run.pid})" for config, run in live)
    return "\n".join([f"{counted(len(live), 'run')} {'is' if len(live) == 1 else 'are'} live:", *lines])


def farewell(live: Sequence[LiveRun]) -> Text | None:
    """Says, for the terminal, which runs go on and how to stop each."""
    if not live:
        return None
    lines = (
        f"A {run.kind} (pid {run.pid}) is live. To drain: faucet-tui stop {shlex.quote(str(config))}"
        for config, run in live
    )
    return Text(sanitize("\n".join(lines), keep="\n"))


async def drain_all(app: App[Any], fleet: Fleet, live: Sequence[LiveRun]) -> bool:
    """Drains the runs, waits for their ends, and tells whether all ended well. Any that did not is named."""
    app.notify(f"Draining {counted(len(live), 'run')}. The console quits once all have ended.")
    problems = await asyncio.gather(*(_drain(each) for each in live))
    for each, problem in zip(live, problems, strict=True):
        if problem:
            app.notify(problem, title=f"{fleet.name_of(each.config)} did not drain cleanly", severity="error")
    return not any(problems)


async def _drain(live: LiveRun) -> str | None:
    config, run = live
    try:
        while (run := await asyncio.to_thread(get_snapshot, config, run.id)).progress.live:
            if run.progress.state != "draining":
                await asyncio.to_thread(send, config, run.id, Stop())
            await asyncio.sleep(_POLL_S)
    except (FaucetError, OSError) as error:
        run = await asyncio.to_thread(get_snapshot, config, run.id)
        if run.progress.live:
            return explain(error)
    if not ended_badly(run):
        return None
    return run.progress.error or f"It abandoned {counted(run.progress.abandoned_batches, 'batch')}."
