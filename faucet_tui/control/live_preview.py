"""Talks to a child process that holds a sample of a source, and passes it through each edit of a config."""

import asyncio
import os
from contextlib import suppress
from pathlib import Path

import msgspec

from faucet_tui.config.resolve.choices import Choices
from faucet_tui.control.child import command_line
from faucet_tui.control.inspection import CONSOLE_FLAG, TIMEOUT, Preview
from faucet_tui.control.runs import MOST_REPLY_BYTES
from faucet_tui.core.durations import format_duration
from faucet_tui.core.errors import FaucetError, explain


class Edit(msgspec.Struct, frozen=True):
    text: str
    read: bool = False
    """Whether the user has asked. Nothing else reads the source, or connects to another database."""


class Stage(msgspec.Struct, frozen=True):
    name: str
    """The type of the source, or of the transform that the rows have just left."""
    rows: Preview
    count: int


class UnknownColumn(msgspec.Struct, frozen=True):
    """A name in the config that the sample lacks at that point."""

    keys: list[str | int]
    name: str
    meant: str | None


class LivePreview(msgspec.Struct, frozen=True):
    stages: list[Stage] = []
    """The source, then each transform up to the first that failed."""
    error: str | None = None
    stale: bool = False
    """Whether the source's keys have changed since it was sampled."""
    table: list[str] = []
    """What a run would do to the sink's table, in lines of words and SQL."""
    unknown: list[UnknownColumn] = []
    casts: dict[str, str] = {}
    """The type of each text column whose sampled values all have one."""


class PreviewProcess:
    """The sample is only ever in the child's memory. The child ends when its input does."""

    def __init__(self, config: Path, choices: Choices) -> None:
        self._command = command_line("preview", [CONSOLE_FLAG, "--live"], config, choices)
        self._environment = {**os.environ, **choices.environment()}
        self._child: asyncio.subprocess.Process | None = None

    async def ask(self, edit: Edit) -> LivePreview:
        """Gives the preview of one edit. Calls must not overlap. Raises FaucetError."""
        try:
            child = self._child = self._child or await self._start()
            assert child.stdin
            assert child.stdout
            async with asyncio.timeout(TIMEOUT):
                child.stdin.write(msgspec.json.encode(edit) + b"\n")
                return msgspec.json.decode(await child.stdout.readline(), type=LivePreview)
        except BaseException as error:
            await self.close()
            if isinstance(error, TimeoutError):
                raise FaucetError(f"the preview did not end within {format_duration(TIMEOUT)}") from None
            if isinstance(error, OSError | ValueError | msgspec.DecodeError):
                raise FaucetError(f"the preview's process ended unexpectedly: {explain(error)}") from None
            raise

    async def close(self) -> None:
        child, self._child = self._child, None
        if child:
            with suppress(ProcessLookupError):
                child.kill()
            await child.communicate()

    async def _start(self) -> asyncio.subprocess.Process:
        return await asyncio.create_subprocess_exec(
            *self._command,
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.DEVNULL,
            env=self._environment,
            start_new_session=True,
            limit=MOST_REPLY_BYTES,
        )
