"""When the work that follows typing is done, so that it is not in the typist's way."""

import asyncio
import gc
import sys
import time
from collections.abc import Awaitable, Callable

_LONG_TEXT = 10_000
_PAUSE_S = 0.06
_LONG_PAUSE_S = 0.5


def share_the_interpreter() -> None:
    """Once, as the console starts, so that a thread that validates does not hold up a key."""
    sys.setswitchinterval(0.0002)  # Or the key waits out a 5 ms turn at each system call.
    gc.freeze()  # Or it waits for a full collection to walk every imported module.


class Pause:
    """A quiet spell after the last key. A long text takes longer to work on, so it waits for a real break."""

    def __init__(self) -> None:
        self._over_at = 0.0
        self._due = asyncio.Event()

    def restart(self, text: str) -> None:
        self._over_at = time.monotonic() + (_PAUSE_S if len(text) < _LONG_TEXT else _LONG_PAUSE_S)
        self._due.set()

    async def each_time(self, work: Callable[[], Awaitable[object]]) -> None:
        while True:
            await self._due.wait()
            while (left := self._over_at - time.monotonic()) > 0:
                await asyncio.sleep(left)
            self._due.clear()
            await work()
