"""When the work that follows typing is done, so that it is not in the typist's way."""

import asyncio
import gc
import sys
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager

from faucet_tui.console.collection import collection_postponed

_LONG_TEXT = 10_000
_PAUSE_S = 0.04
_LONG_PAUSE_S = 0.5
_KEY_S = 0.1
"""Enough to handle a key and draw it."""


def share_the_interpreter() -> None:
    """Once, as the console starts, so that a thread that validates does not hold up a key."""
    sys.setswitchinterval(0.0002)  # Or the key waits out a 5 ms turn at each system call.
    gc.freeze()  # Or it waits for a full collection to walk every imported module.


class RightOfWay:
    """Holds a thread still while a key is handled, which takes twice as long on a shared interpreter."""

    def __init__(self) -> None:
        self._until = 0.0

    def claim(self) -> None:
        """A key has come."""
        self._until = time.monotonic() + _KEY_S

    @contextmanager
    def given(self, text: str) -> Iterator[None]:
        """Around a thread's work on `text`. Being traced halves its speed, so a short text is just done."""
        if len(text) < _LONG_TEXT:
            yield
            return
        before = sys.gettrace()
        sys.settrace(self._stand_by)
        try:
            with collection_postponed():
                yield
        finally:
            sys.settrace(before)

    def _stand_by(self, _frame: object, _event: str, _argument: object) -> None:
        """Python calls this as that thread enters any function."""
        while (left := self._until - time.monotonic()) > 0:
            time.sleep(left)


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
