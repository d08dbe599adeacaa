"""Delays the work that follows an edit until typing pauses."""

import asyncio
import time
from collections.abc import Awaitable, Callable

_LONG_TEXT = 10_000
_DELAY_S = 0.04
_LONG_DELAY_S = 0.5


class Debouncer:
    """Runs a job once after each burst of keys. A long text takes longer to process, so it waits longer."""

    def __init__(self) -> None:
        self._deadline = 0.0
        self._due = asyncio.Event()

    def restart(self, text: str) -> None:
        self._deadline = time.monotonic() + (_DELAY_S if len(text) < _LONG_TEXT else _LONG_DELAY_S)
        self._due.set()

    async def run(self, job: Callable[[], Awaitable[object]]) -> None:
        """Calls `job` each time the delay expires, until cancelled."""
        while True:
            await self._due.wait()
            while (left := self._deadline - time.monotonic()) > 0:
                await asyncio.sleep(left)
            self._due.clear()
            await job()
