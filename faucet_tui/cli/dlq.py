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
    str | None, typer.Option(metavar="SINK", help="The letters of backfills into this sink.")
]
RowOption = Annotated[str | None, typer.Option(metavar="ID", help="Only this matrix row's letters.")]
IdsOption = Annotated[
    list[str] | None, typer.Option("--id", metavar="ID", help="Only this letter. Repeatable.")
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
def list_letters(
    config: ConfigArgument = None,
    *,
    row: RowOption = None,
    into: IntoOption = None,
    ids: IdsOption = None,
    reasons: ReasonsOption = None,
    limit: Annotated[
        int, typer.Option(metavar="N", min=0, help="Show the last N letters; 0 shows all.")
    ] = DEFAULT_LIMIT,
    as_json: JsonOption = False,
    choices: Choices,
) -> None:
    """Show the dead letters, and which of them are replayed."""
    from faucet_tui.worker.dead_letters.listing import DeadLetterFilter, listing

    rows = _rows(config, row, into, choices)
    found = listing(rows, DeadLetterFilter(ids or (), reasons or ()), min(limit, sys.maxsize))
    _print(found, _listed(found, several_rows=len(rows) > 1, picked=bool(ids or reasons)), as_json)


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
        bool, typer.Option("--dry-run", help="Decode and transform the letters, and write nothing.")
    ] = False,
    as_json: JsonOption = False,
    choices: Choices,
) -> None:
    """Add the letters that are not yet replayed to the sink. Exits with 1 if any remain."""
    from faucet_tui.worker.dead_letters.listing import DeadLetterFilter
    from faucet_tui.worker.dead_letters.replay import Replayer

    rows = _rows(config, row, into, choices)
    replaying = Replayer(rows, DeadLetterFilter(ids or (), reasons or ()), dry_run=dry_run)
    _log_warnings()
    for number in (signal.SIGINT, signal.SIGTERM):
        # On a thread, since the signal may find this one in the middle of the engine's turn.
        signal.signal(number, lambda *_: threading.Thread(target=replaying.stop, daemon=True).start())
    outcome = replaying.run()
    rows_on_stdout = any(each.sample_pipeline().sink.describe() == "stdout" for each in rows)
    _print(outcome, _told(outcome), as_json, aside=rows_on_stdout)
    raise typer.Exit(1 if outcome.remaining or outcome.error else 0)


def _rows(config: ConfigArgument, row: str | None, into: str | None, choices: Choices) -> "list[Config]":
    from faucet_tui.config.loader import require_config
    from faucet_tui.worker.dead_letters.listing import rows_with_letters

    return rows_with_letters(require_config(config, choices), row, into)


def _log_warnings() -> None:
    from faucet_tui.core.secrets import scrub

    class Warnings(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            print_message(scrub(record.getMessage()), "warning")

    logging.getLogger().addHandler(Warnings(logging.WARNING))
    # A letter that fails again is not dead-lettered anew, and the summary tells of it.
    logging.getLogger("faucet_tui.engine.dead_letters").setLevel(logging.ERROR)


def _print(
    found: DeadLetterListing | ReplayResult, lines: Iterator[str], as_json: bool, *, aside: bool = False
) -> None:
    for note in found.notes:
        print_message(note, "warning")
    if as_json:
        print(ENCODER.encode(found).decode())
    else:
        print(*map(printable, lines), sep="\n", file=sys.stderr if aside else sys.stdout)


def _listed(found: DeadLetterListing, *, several_rows: bool, picked: bool) -> Iterator[str]:
    for letter in found.letters:
        where = [letter.row] * several_rows + [letter.partition or ""]
        yield "  ".join([letter.id, _when(letter), f"{letter.state:8}", letter.reason, *where]).rstrip()
        yield f"  error    {letter.error}"
        if letter.replay_error:
            yield f"  replay   {letter.replay_error}"
        yield f"  payload  {shorten(cell_text(letter.payload), _PAYLOAD_WIDTH)}"
        yield ""
    if not found.total:
        yield (
            "no dead letter matches; drop --id and --reason to list them all" if picked else "no dead letters"
        )
        return
    hidden = f"; these are the last {len(found.letters):,}, and --limit 0 shows all"
    yield (
        f"{counted(found.total, 'dead letter')}: {found.replayed:,} replayed, "
        f"{found.total - found.replayed:,} to replay{hidden if len(found.letters) < found.total else ''}"
    )


def _when(letter: DeadLetter) -> str:
    try:
        return f"{datetime.fromtimestamp(letter.ts_ms // 1000, UTC):%Y-%m-%dT%H:%M:%SZ}"
    except (ValueError, OverflowError, OSError):
        return str(letter.ts_ms)


def _told(outcome: ReplayResult) -> Iterator[str]:
    for failure in outcome.failures[:_MOST_FAILURES]:
        yield f"{failure.id}  {failure.error}"
    if len(outcome.failures) > _MOST_FAILURES:
        yield f"and {len(outcome.failures) - _MOST_FAILURES:,} more; --json lists them all"
    if outcome.error:
        yield f"the replay ended early: {outcome.error}"
    letters = counted(outcome.replayed, "letter")
    sent = f"would send {letters} to the sink" if outcome.dry_run else f"replayed {letters}"
    earlier = f", {outcome.already_replayed:,} replayed earlier" if outcome.already_replayed else ""
    yield f"{sent}; {outcome.remaining:,} left{earlier}"
