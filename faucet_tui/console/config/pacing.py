"""When to do the work that follows typing, so that it is never in the typist's way."""

import asyncio
import time
from collections.abc import Awaitable, Callable


class Pause:
    """A quiet spell after the last key."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._last = 0.0
        self._due = asyncio.Event()

    def restart(self) -> None:
        self._last = time.monotonic()
        self._due.set()

    async def each_time(self, work: Callable[[], Awaitable[object]]) -> None:
        while True:
            await self._due.wait()
            while (left := self._last + self._seconds - time.monotonic()) > 0:
                await asyncio.sleep(left)
            self._due.clear()
            await work()
