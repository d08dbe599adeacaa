"""`faucet-tui stop`."""

import sys
import time
from pathlib import Path

import typer

from faucet_tui.cli.options import ConfigArgument, config_of_runs
from faucet_tui.control.messages import RunSnapshot, Stop
from faucet_tui.control.runs import get_snapshot, list_runs, send
from faucet_tui.core.errors import FaucetError
from faucet_tui.core.text import counted, printable


def command(config: ConfigArgument = None) -> None:
    """Drain this config's live runs, and wait until they have ended."""
    path = config_of_runs(config)
    live = [run for run in list_runs(path) if run.progress.live]
    if not live:
        print(printable(f"{path} is not running."))
    raise typer.Exit(drain(path, live))


def drain(path: Path, live: list[RunSnapshot]) -> int:
    """Stops these runs, prints how each ended, and returns the exit code."""
    stopping = [run for run in live if _send_stop(path, run)]
    ended = [_wait_for_end(path, run) for run in stopping]
    for run in ended:
        rows = counted(run.progress.rows_written, "row")
        cause = f": {run.progress.error}" if run.progress.error else ""
        print(printable(f"{run.kind} {run.pipeline} {run.progress.state}, {rows} written{cause}", keep="\n"))
    unclean = any(
        run.progress.state in ("failed", "crashed") or run.progress.abandoned_batches for run in ended
    )
    return int(unclean or len(stopping) < len(live))


def _send_stop(config: Path, run: RunSnapshot) -> bool:
    try:
        send(config, run.id, Stop())
    except FaucetError as error:
        if get_snapshot(config, run.id).progress.live:
            print(printable(f"error: {error}"), file=sys.stderr)
            return False
    return True


def _wait_for_end(config: Path, run: RunSnapshot) -> RunSnapshot:
    while (run := get_snapshot(config, run.id)).progress.live:
        time.sleep(0.05)
    return run
