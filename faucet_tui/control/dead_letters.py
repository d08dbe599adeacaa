"""Lists and replays dead letters through a child process, so that the console loads no driver."""

import signal
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, TypeVar

import msgspec

from faucet_tui.config.resolve.choices import Choices
from faucet_tui.control.child import ask

_Answer = TypeVar("_Answer")

DEFAULT_LIMIT = 50


class DeadLetter(msgspec.Struct, frozen=True, kw_only=True):
    """Describes one dead letter. Its text is the user's own: make it printable before showing it."""

    id: str
    state: Literal["waiting", "failed", "replayed"] = "waiting"
    row: str
    reason: str
    error: str
    ts_ms: int
    partition: str | None = None
    position: Any = None
    payload_form: str
    payload: Any
    payload_types: dict[str, str] | None = None
    payload_schema: dict[str, Any] | None = None
    replay_ts_ms: int | None = None
    replay_error: str | None = None
    """Why its latest replay failed."""


class DeadLetterListing(msgspec.Struct):
    total: int = 0
    replayed: int = 0
    letters: list[DeadLetter] = []
    """The latest ones, oldest first."""
    notes: list[str] = []


class ReplayFailure(msgspec.Struct, frozen=True):
    id: str
    row: str
    error: str


class ReplayResult(msgspec.Struct):
    """Counts the selected dead letters by outcome. In a dry run, `replayed` is those that would be sent."""

    dry_run: bool = False
    replayed: int = 0
    already_replayed: int = 0
    remaining: int = 0
    """Those that failed or were not reached, and the new ones left by one that was replayed in part."""
    failures: list[ReplayFailure] = []
    error: str | None = None
    """What ended it early."""
    notes: list[str] = []


async def list_dead_letters(
    config: Path, choices: Choices, row: str | None = None, *, limit: int = DEFAULT_LIMIT
) -> DeadLetterListing:
    """Lists the latest dead letters. Raises FaucetError if they cannot be read."""
    return await _ask(DeadLetterListing, "dlq list", [f"--limit={limit}"], config, choices, row)


async def replay(
    config: Path, choices: Choices, row: str | None = None, *, ids: Sequence[str] = (), dry_run: bool = False
) -> ReplayResult:
    """Replays dead letters, or raises FaucetError if that is refused. Cancelling it drains the replay."""
    flags = [*(f"--id={each}" for each in ids), *(["--dry-run"] if dry_run else [])]
    return await _ask(ReplayResult, "dlq replay", flags, config, choices, row)


async def _ask(
    answer: type[_Answer], command: str, flags: list[str], config: Path, choices: Choices, row: str | None
) -> _Answer:
    flags = [*flags, "--json", *([f"--row={row}"] if row else [])]
    return await ask(answer, command, flags, config, choices, ended_by=signal.SIGTERM)
