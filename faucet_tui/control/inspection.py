"""Preview and doctor, asked of a child process so that no driver ever loads or hangs in the console."""

import asyncio
import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import Literal, TypeVar

import msgspec

from faucet_tui.config.choices import NO_CHOICES, Choices
from faucet_tui.core.durations import format_duration
from faucet_tui.core.errors import FaucetError, explain

Answer = TypeVar("Answer")

Part = Literal["source", "sink", "state"]

MISSING = "\0"
"""The cell of a field that its record lacks. No value equals it, as control characters are spelled out."""

CONSOLE_FLAG = "--for-console"
"""Makes a command take the config's text from standard input, and print one of the messages here."""

PATIENCE = 90.0
"""Seconds after which the child is killed. It has shorter time-outs of its own."""


class Column(msgspec.Struct, frozen=True):
    name: str
    type: str


class Preview(msgspec.Struct, frozen=True):
    """All of its text is scrubbed and printable."""

    columns: list[Column]
    rows: list[list[str | None]]
    """None is null. See also MISSING."""
    note: str
    warnings: list[str]


class Check(msgspec.Struct, frozen=True):
    part: Part
    title: str
    outcome: Literal["ok", "warning", "failed"]
    message: str
    keys: list[str | int]
    """From the top of the config to the key that it is about."""


async def preview(
    config: Path,
    text: str,
    choices: Choices = NO_CHOICES,
    *,
    limit: int = 20,
    window_start: str | None = None,
) -> Preview:
    """The first rows of `text`, which stands in for the file `config`. Raises FaucetError."""
    flags = [f"--limit={limit}", *([f"--from={window_start}"] if window_start else [])]
    return await _ask(Preview, "preview", flags, config, text, choices)


async def doctor(config: Path, text: str, choices: Choices = NO_CHOICES) -> list[Check]:
    """Raises FaucetError only if the checks could not be made."""
    return await _ask(list[Check], "doctor", [], config, text, choices)


async def _ask(
    answer: type[Answer], command: str, flags: list[str], config: Path, text: str, choices: Choices
) -> Answer:
    # -P: a file in the working directory must not stand in for one of our modules.
    arguments = ["-P", "-m", "faucet_tui", command, CONSOLE_FLAG, *choices.flags(), *flags, "--", str(config)]
    pipe = asyncio.subprocess.PIPE
    try:
        child = await asyncio.create_subprocess_exec(
            sys.executable,
            *arguments,
            stdin=pipe,
            stdout=pipe,
            stderr=pipe,
            env={**os.environ, **choices.environment()},
            start_new_session=True,
        )
    except (OSError, ValueError) as error:
        raise FaucetError(f"cannot start {command}: {explain(error)}") from error
    try:
        out, err = await asyncio.wait_for(child.communicate(text.encode(errors="replace")), PATIENCE)
    except TimeoutError:
        raise FaucetError(f"{command} did not end within {format_duration(PATIENCE)}") from None
    finally:
        if child.returncode is None:
            with suppress(ProcessLookupError):
                child.kill()
            await child.communicate()
    with suppress(msgspec.DecodeError):
        # The last line, in case a connector has printed something of its own.
        return msgspec.json.decode(out.rstrip().rpartition(b"\n")[2], type=answer)
    words = err.decode(errors="replace").strip().removeprefix("error: ")
    raise FaucetError(words or f"{command} ended with status {child.returncode} and no answer")
