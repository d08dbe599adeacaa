import json
import sys
from datetime import UTC, datetime
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Any

import typer

from faucet_tui.cli.options import ConfigArgument, LogLevel, LogLevelOption, start_logging
from faucet_tui.core.durations import format_duration
from faucet_tui.core.text import counted, printable

if TYPE_CHECKING:
    from faucet_tui.config.pipeline import Pipeline
    from faucet_tui.control.messages import RunSnapshot


class Output(StrEnum):
    text = "text"
    json = "json"
    ndjson = "ndjson"


def command(
    config: ConfigArgument = None,
    restart: Annotated[
        bool, typer.Option("--restart", help="Forget the saved positions and read from the beginning.")
    ] = False,
    allow_changed: Annotated[
        bool,
        typer.Option(
            "--allow-changed", help="Go on from the saved positions although the pipeline has changed."
        ),
    ] = False,
    output: Annotated[Output, typer.Option(help="How to print the summary.")] = Output.text,
    log_level: LogLevelOption = LogLevel.info,
) -> None:
    """Run the pipeline until its source ends or it is stopped."""
    from faucet_tui.config.clock import Clock
    from faucet_tui.config.loading import require_config
    from faucet_tui.worker.host import host, leave
    from faucet_tui.worker.live_run import LiveRun

    if restart and allow_changed:
        raise typer.BadParameter("use either --restart or --allow-changed")
    loaded = require_config(config)
    start_logging(log_level)
    pipeline = loaded.pipeline(Clock(datetime.now(UTC)))
    work = LiveRun(pipeline, restart=restart, allow_changed=allow_changed)
    run = host(loaded.path, "run", pipeline, work, notices=[warning.message for warning in loaded.warnings])
    if output is Output.text:
        # Standard output may be carrying the rows.
        print(printable(_sentence(run), keep="\n"), file=sys.stderr)
    else:
        summary = _summary(run, pipeline)
        print(json.dumps(summary, indent=2) if output is Output.json else json.dumps(summary["rows"][0]))
    leave(1 if run.progress.error else 0)


def _sentence(run: "RunSnapshot") -> str:
    progress = run.progress
    rows = counted(progress.rows_written, "row")
    done = f"{rows} written"
    if progress.replacing and progress.state != "completed":
        done = "the old output is untouched"
    line = f"{run.pipeline} {progress.state} after {format_duration(run.taken_at - run.started_at)}: {done}"
    if not progress.error:
        return line
    return f"{line}\nerror: {progress.error}" if progress.partitions else f"error: {progress.error}"


def _summary(run: "RunSnapshot", pipeline: "Pipeline") -> dict[str, Any]:
    progress = run.progress
    status = "failed" if progress.error else "ok"
    row = {
        "row_id": pipeline.row,
        "source": pipeline.source.type_name,
        "sink": pipeline.sink.type_name,
        "status": status,
        "rows_in": progress.rows_read,
        "rows_out": progress.rows_written,
        "duration_ms": round((run.taken_at - run.started_at) * 1000),
        "dlq_count": 0,
    } | ({"error": progress.error} if progress.error else {})
    return {
        "pipeline": run.pipeline,
        "started_at": datetime.fromtimestamp(run.started_at, UTC).isoformat(),
        "finished_at": datetime.fromtimestamp(run.taken_at, UTC).isoformat(),
        "status": status,
        "totals": {
            "rows": 1,
            "rows_out": progress.rows_written,
            "dlq_count": 0,
            "ok": int(status == "ok"),
            "failed": int(status == "failed"),
        },
        "rows": [row],
    }
