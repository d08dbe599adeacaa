"""When and how the work that follows typing is done, so that it is never in the typist's way."""

import asyncio
import gc
import sys
import threading
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import TypeVar

_T = TypeVar("_T")

_LONG_TEXT = 10_000
_KEY_S = 0.04
_SWITCH_S = 0.0002


@cache
def set_startup_aside() -> None:
    """Once: a full garbage collection would otherwise stop the screen to walk every imported module."""
    gc.freeze()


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


class Background:
    """Runs work on a thread. Threads take turns in one interpreter, so long work stands still for a key."""

    def __init__(self) -> None:
        self._resume_at = 0.0
        self._lock = threading.Lock()
        self._running = 0
        self._usual_switch = sys.getswitchinterval()

    def give_way(self) -> None:
        self._resume_at = time.monotonic() + _KEY_S

    async def run(self, work: Callable[[], _T], text: str) -> _T:
        """`work` takes time in proportion to `text`."""
        return await asyncio.to_thread(work if len(text) < _LONG_TEXT else lambda: self._politely(work))

    def _politely(self, work: Callable[[], _T]) -> _T:
        # A trace function is the one way to pause code that has no checkpoints. A debugger's comes first.
        tracer = sys.gettrace()
        with self._without_long_turns():
            sys.settrace(tracer or self._wait_for_key)
            try:
                return work()
            finally:
                sys.settrace(tracer)

    def _wait_for_key(self, _frame: object, _event: str, _argument: object) -> None:
        # For a time rather than on an event: the work may hold a lock that the key needs.
        if self._resume_at:
            left = self._resume_at - time.monotonic()
            if left > 0:
                time.sleep(left)
            else:
                self._resume_at = 0.0

    @contextmanager
    def _without_long_turns(self) -> Iterator[None]:
        """A key would wait out a 5 ms turn at each system call, and the whole of a garbage collection."""
        with self._lock:
            self._running += 1
            sys.setswitchinterval(_SWITCH_S)
            gc.disable()
        try:
            yield
        finally:
            with self._lock:
                self._running -= 1
                if not self._running:
                    sys.setswitchinterval(self._usual_switch)
                    gc.enable()
