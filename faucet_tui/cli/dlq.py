"""`faucet-tui dlq`."""

import logging
import signal
import sys
import threading
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated

import typer

from faucet_tui.cli.options import ConfigArgument, with_choices
from faucet_tui.config.resolve.choices import Choices
from faucet_tui.control.dead_letters import DEFAULT_LIMIT, DeadLetter, DeadLetterListing, ReplayResult
from faucet_tui.core.text import counted, printable, shorten
from faucet_tui.data.values import ENCODER, cell_text
from faucet_tui.worker.json_log import print_message

if TYPE_CHECKING:
    from faucet_tui.config.loader import Config

command = typer.Typer(help="List and replay dead letters.", no_args_is_help=True, rich_markup_mode=None)

IntoOption = Annotated[
    str | None, typer.Option(metavar="SINK", help="The dead letters of backfills into this sink.")
]
RowOption = Annotated[str | None, typer.Option(metavar="ID", help="Only this matrix row's dead letters.")]
IdsOption = Annotated[
    list[str] | None, typer.Option("--id", metavar="ID", help="Only this dead letter. Repeatable.")
]
ReasonsOption = Annotated[
    list[str] | None,
    typer.Option(
        "--reason",
        metavar="REASON",
        help="Only those with this reason, such as decode or partial. Repeatable.",
    ),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]

_PAYLOAD_WIDTH = 200
_MOST_FAILURES = 20


@command.command("list")
@with_choices
def list_dead_letters(
    config: ConfigArgument = None,
    *,
    row: RowOption = None,
    into: IntoOption = None,
    ids: IdsOption = None,
    reasons: ReasonsOption = None,
    limit: Annotated[
        int, typer.Option(metavar="N", min=0, help="Show the last N dead letters; 0 shows all.")
    ] = DEFAULT_LIMIT,
    as_json: JsonOption = False,
    choices: Choices,
) -> None:
    """Show the dead letters, and which of them are replayed."""
    from faucet_tui.worker.dead_letters.listing import DeadLetterFilter, listing

    rows = _rows(config, row, into, choices)
    found = listing(rows, DeadLetterFilter(ids or (), reasons or ()), min(limit, sys.maxsize))
    _print(found, _listing_lines(found, several_rows=len(rows) > 1, filtered=bool(ids or reasons)), as_json)


@command.command()
@with_choices
def replay(
    config: ConfigArgument = None,
    *,
    row: RowOption = None,
    into: IntoOption = None,
    ids: IdsOption = None,
    reasons: ReasonsOption = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Decode and transform the dead letters, and write nothing.")
    ] = False,
    as_json: JsonOption = False,
    choices: Choices,
) -> None:
    """Add the dead letters that are not yet replayed to the sink. Exits with 1 if any remain."""
    from faucet_tui.worker.dead_letters.listing import DeadLetterFilter
    from faucet_tui.worker.dead_letters.replay import Replayer

    rows = _rows(config, row, into, choices)
    replayer = Replayer(rows, DeadLetterFilter(ids or (), reasons or ()), dry_run=dry_run)
    _log_warnings()
    for number in (signal.SIGINT, signal.SIGTERM):
        # On a thread, since the signal may find this one in the middle of the engine's turn.
        signal.signal(number, lambda *_: threading.Thread(target=replayer.stop, daemon=True).start())
    outcome = replayer.run()
    rows_on_stdout = any(each.sample_pipeline().sink.describe() == "stdout" for each in rows)
    _print(outcome, _replay_lines(outcome), as_json, to_stderr=rows_on_stdout)
    raise typer.Exit(1 if outcome.remaining or outcome.error else 0)


def _rows(config: ConfigArgument, row: str | None, into: str | None, choices: Choices) -> "list[Config]":
    from faucet_tui.config.loader import require_config
    from faucet_tui.worker.dead_letters.listing import rows_with_dlq

    return rows_with_dlq(require_config(config, choices), row, into)


def _log_warnings() -> None:
    from faucet_tui.core.secrets import scrub

    class Warnings(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            print_message(scrub(record.getMessage()), "warning")

    logging.getLogger().addHandler(Warnings(logging.WARNING))
    # A dead letter that fails again is not written again, and the summary reports it.
    logging.getLogger("faucet_tui.engine.dead_letters").setLevel(logging.ERROR)


def _print(
    found: DeadLetterListing | ReplayResult, lines: Iterator[str], as_json: bool, *, to_stderr: bool = False
) -> None:
    for note in found.notes:
        print_message(note, "warning")
    if as_json:
        print(ENCODER.encode(found).decode())
    else:
        print(*map(printable, lines), sep="\n", file=sys.stderr if to_stderr else sys.stdout)


def _listing_lines(found: DeadLetterListing, *, several_rows: bool, filtered: bool) -> Iterator[str]:
    for dead_letter in found.letters:
        where = [dead_letter.row] * several_rows + [dead_letter.partition or ""]
        yield "  ".join(
            [dead_letter.id, _when(dead_letter), f"{dead_letter.state:8}", dead_letter.reason, *where]
        ).rstrip()
        yield f"  error    {dead_letter.error}"
        if dead_letter.replay_error:
            yield f"  replay   {dead_letter.replay_error}"
        yield f"  payload  {shorten(cell_text(dead_letter.payload), _PAYLOAD_WIDTH)}"
        yield ""
    if not found.total:
        yield (
            "no dead letter matches; drop --id and --reason to list them all"
            if filtered
            else "no dead letters"
        )
        return
    hidden = f"; these are the last {len(found.letters):,}, and --limit 0 shows all"
    yield (
        f"{counted(found.total, 'dead dead_letter')}: {found.replayed:,} replayed, "
        f"{found.total - found.replayed:,} to replay{hidden if len(found.letters) < found.total else ''}"
    )


def _when(dead_letter: DeadLetter) -> str:
    try:
        return f"{datetime.fromtimestamp(dead_letter.ts_ms // 1000, UTC):%Y-%m-%dT%H:%M:%SZ}"
    except (ValueError, OverflowError, OSError):
        return str(dead_letter.ts_ms)


def _replay_lines(outcome: ReplayResult) -> Iterator[str]:
    for failure in outcome.failures[:_MOST_FAILURES]:
        yield f"{failure.id}  {failure.error}"
    if len(outcome.failures) > _MOST_FAILURES:
        yield f"and {len(outcome.failures) - _MOST_FAILURES:,} more; --json lists them all"
    if outcome.error:
        yield f"the replay ended early: {outcome.error}"
    count = counted(outcome.replayed, "dead letter")
    sent = f"would send {count} to the sink" if outcome.dry_run else f"replayed {count}"
    earlier = f", {outcome.already_replayed:,} replayed earlier" if outcome.already_replayed else ""
    yield f"{sent}; {outcome.remaining:,} left{earlier}"
