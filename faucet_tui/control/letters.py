"""Dead letters as `dlq --json` gives them, asked of a child process so that the console loads no driver."""

import asyncio
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, TypeVar

import msgspec

from faucet_tui.config.choices import Choices
from faucet_tui.core.errors import FaucetError, explain

_Answer = TypeVar("_Answer")

DEFAULT_LIMIT = 50


class Letter(msgspec.Struct, frozen=True, kw_only=True):
    """Its text is the user's own: make it printable before showing it."""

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
    replay_ts_ms: int | None = None
    replay_error: str | None = None
    """Why its latest replay failed."""


class Listing(msgspec.Struct):
    total: int = 0
    replayed: int = 0
    letters: list[Letter] = []
    """The last ones written, oldest first."""
    notes: list[str] = []


class Failure(msgspec.Struct, frozen=True):
    id: str
    row: str
    error: str


class Replayed(msgspec.Struct):
    """Of the letters that were picked. In a dry run, `replayed` counts those that would be sent."""

    dry_run: bool = False
    replayed: int = 0
    already_replayed: int = 0
    remaining: int = 0
    """Those that failed or were not reached, and those that took the place of one replayed in part."""
    failures: list[Failure] = []
    error: str | None = None
    """What ended it early."""
    notes: list[str] = []


async def list_letters(
    config: Path, choices: Choices, row: str | None = None, *, limit: int = DEFAULT_LIMIT
) -> Listing:
    """Raises FaucetError."""
    return await _ask(Listing, ["list", f"--limit={limit}"], config, choices, row)


async def replay(
    config: Path, choices: Choices, row: str | None = None, *, ids: Sequence[str] = (), dry_run: bool = False
) -> Replayed:
    """Raises FaucetError if it is refused. Cancelling it drains the replay."""
    words = ["replay", *(f"--id={each}" for each in ids), *(["--dry-run"] if dry_run else [])]
    return await _ask(Replayed, words, config, choices, row)


async def _ask(
    answer: type[_Answer], words: list[str], config: Path, choices: Choices, row: str | None
) -> _Answer:
    flags = ["--json", *choices.flags(), *([f"--row={row}"] if row else [])]
    # -P: a file in the working directory must not stand in for one of our modules.
    command = [sys.executable, "-P", "-m", "faucet_tui", "dlq", *words, *flags, "--", str(config)]
    try:
        child = await asyncio.create_subprocess_exec(
            *command,
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
            env={**os.environ, **choices.environment()},
            start_new_session=True,
        )
    except (OSError, ValueError) as error:
        raise FaucetError(f"cannot start dlq {words[0]}: {explain(error)}") from error
    try:
        out, err = await child.communicate()
    finally:
        if child.returncode is None:
            with suppress(ProcessLookupError):
                child.terminate()
            await child.communicate()
    with suppress(msgspec.DecodeError):
        # The last line, since a stdout sink prints its rows first.
        return msgspec.json.decode(out.rstrip().rpartition(b"\n")[2], type=answer)
    said = err.decode(errors="replace").strip().removeprefix("error: ")
    raise FaucetError(said or f"dlq {words[0]} ended with status {child.returncode} and no answer")
