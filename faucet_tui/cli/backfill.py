"""`faucet-tui backfill`."""

import json
import sys
from typing import TYPE_CHECKING, Annotated

import typer

from faucet_tui.cli.options import ConfigArgument, LogLevel, LogLevelOption, start_logging
from faucet_tui.core.errors import FaucetError
from faucet_tui.core.text import printable

if TYPE_CHECKING:
    from faucet_tui.backfill.admission import Mode
    from faucet_tui.backfill.summary import Summary

_LARGEST_EXIT_CODE = 255


def command(
    config: ConfigArgument = None,
    *,
    start: Annotated[
        str, typer.Option("--from", metavar="DATE", help="Where the range starts: an ISO date or time.")
    ],
    end: Annotated[str, typer.Option("--to", metavar="DATE", help="Where it ends. This is not included.")],
    window: Annotated[
        str | None, typer.Option(metavar="LENGTH", help="The length of a unit, such as 6h, 1d, 1w or 1mo.")
    ] = None,
    concurrency: Annotated[int | None, typer.Option(metavar="N", help="How many units run at once.")] = None,
    timezone: Annotated[
        str | None, typer.Option(metavar="ZONE", help="The IANA zone of the dates, such as Europe/Paris.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="List the units, and write nothing.")] = False,
    resume: Annotated[bool, typer.Option("--resume", help="Run only the units that are not done.")] = False,
    restart: Annotated[
        bool, typer.Option("--restart", help="Run every unit of a known range again.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the result as JSON.")] = False,
    log_level: LogLevelOption = LogLevel.info,
) -> None:
    """Run the pipeline over a range of time, one window to a unit.

    Flags override the config's backfill block.
    Exits with the number of failed units, or 1 if refused or interrupted.
    """
    if resume and restart:
        raise typer.BadParameter("pass only one of --resume and --restart")
    mode: Mode = "resume" if resume else "restart" if restart else "new"

    from faucet_tui.backfill.coordinator import Coordinator
    from faucet_tui.backfill.pool import ProcessPool
    from faucet_tui.backfill.summary import of_dry_run, of_launch
    from faucet_tui.config.loading import require_config
    from faucet_tui.planning.plan import Request, make_plan
    from faucet_tui.worker.host import host

    loaded = require_config(config)
    plan = make_plan(loaded, Request(start, end, window, concurrency, timezone))
    start_logging(log_level)
    warnings = list(dict.fromkeys([*(warning.message for warning in loaded.warnings), *plan.warnings]))
    if dry_run:
        for warning in warnings:
            _warn(warning)
        _print(of_dry_run(plan, mode), as_json)
        return
    coordinator = Coordinator(loaded, plan, mode, ProcessPool())
    progress = host(loaded.path, "backfill", plan.pipeline, coordinator, notices=warnings).progress
    if not coordinator.concluded:
        raise FaucetError(progress.error)
    summary = of_launch(plan, coordinator)
    _print(summary, as_json)
    raise typer.Exit(1 if progress.state == "stopped" else min(summary.count("failed"), _LARGEST_EXIT_CODE))


def _warn(message: str) -> None:
    print("warning:", printable(message, keep="\n"), file=sys.stderr)


def _print(summary: "Summary", as_json: bool) -> None:
    if summary.refusal:
        _warn(f"without --dry-run this would be refused: {summary.refusal}")
    if not as_json:
        rows_on_stdout = summary.plan.pipeline.sink.describe() == "stdout" and not summary.dry_run
        print(*summary.as_text(), sep="\n", file=sys.stderr if rows_on_stdout else sys.stdout)
        return
    print(json.dumps(summary.as_json()))
    if summary.dry_run:
        print(*summary.plan.notes, sep="\n", file=sys.stderr)
