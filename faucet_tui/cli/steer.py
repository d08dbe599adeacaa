"""`faucet-tui steer`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from faucet_tui.cli.options import ConfigArgument, config_of_runs
from faucet_tui.cli.stop import drain
from faucet_tui.control.messages import RunSnapshot, SteerBackfill
from faucet_tui.control.runs import list_runs, send
from faucet_tui.core.errors import FaucetError
from faucet_tui.core.text import printable

command = typer.Typer(
    help="Pause, resume, cancel, retry or resize a live backfill.",
    no_args_is_help=True,
    rich_markup_mode=None,
)

IdOption = Annotated[
    str | None,
    typer.Option("--id", metavar="ID", help="Which one, if several are live: its id, or the start of it."),
]


@command.command()
def pause(config: ConfigArgument = None, ledger_id: IdOption = None) -> None:
    """Start no more windows. Those that run will finish."""
    _steer(config, ledger_id, SteerBackfill("pause"))


@command.command()
def resume(config: ConfigArgument = None, ledger_id: IdOption = None) -> None:
    """Start windows again, after a pause."""
    _steer(config, ledger_id, SteerBackfill("resume"))


@command.command()
def cancel(config: ConfigArgument = None, ledger_id: IdOption = None) -> None:
    """Drain the running windows, and wait until the backfill has ended."""
    path = config_of_runs(config)
    raise typer.Exit(drain(path, [_chosen(path, ledger_id)]))


@command.command()
def retry(
    config: ConfigArgument = None,
    unit: Annotated[
        str | None, typer.Option("--unit", metavar="ID", help="Only this window, such as 20260601T040000Z.")
    ] = None,
    ledger_id: IdOption = None,
) -> None:
    """Run the failed windows again, ahead of those that wait."""
    _steer(config, ledger_id, SteerBackfill("retry", unit=unit))


@command.command()
def concurrency(
    config: ConfigArgument = None,
    *,
    count: Annotated[int, typer.Option("--to", metavar="N", min=1, help="How many windows may run at once.")],
    ledger_id: IdOption = None,
) -> None:
    """Raise or lower the concurrency. No running window is ended."""
    _steer(config, ledger_id, SteerBackfill("concurrency", concurrency=count))


def _steer(config: Path | None, ledger_id: str | None, message: SteerBackfill) -> None:
    path = config_of_runs(config)
    print(printable(send(path, _chosen(path, ledger_id).id, message)))


def _chosen(config: Path, ledger_id: str | None) -> RunSnapshot:
    live = [run for run in list_runs(config) if run.kind == "backfill" and run.progress.live]
    if not live:
        raise FaucetError(
            f"{config} has no live backfill; "
            f"`faucet-tui backfill {shlex.quote(str(config))} --resume` runs what failed or is unfinished"
        )
    matching = [
        run
        for run in live
        if not ledger_id or (run.progress.backfill and run.progress.backfill.ledger_id.startswith(ledger_id))
    ]
    if len(matching) == 1:
        return matching[0]
    problem = "several backfills are live" if matching else f"no live backfill has the id {ledger_id}"
    raise FaucetError("\n  ".join([f"{problem}; pass --id with one of:", *map(_described, live)]))


def _described(run: RunSnapshot) -> str:
    backfill = run.progress.backfill
    name = f"{backfill.ledger_id}  {backfill.span}  into {run.sink}" if backfill else "one that is starting"
    return f"{name}  (pid {run.pid})"
