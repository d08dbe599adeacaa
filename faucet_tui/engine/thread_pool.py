"""Provides the process's worker threads. Unlike in the standard pool, a hung one cannot block the exit.

Every run in the process shares them, so a backfill's next window starts none.
"""

import os
import sys
import threading
from collections.abc import Callable
from queue import SimpleQueue

ENCODERS = min(4, os.cpu_count() or 1)


class ThreadPool:
    """Starts daemon threads as tasks need them, up to `limit`."""

    def __init__(self, name: str, limit: int) -> None:
        self._name = name
        self._max_threads = limit
        self._tasks: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self._change = threading.Condition()
        self._threads = 0
        self._unfinished = 0

    def submit(self, task: Callable[[], None]) -> None:
        with self._change:
            self._unfinished += 1
            if self._threads < min(self._unfinished, self._max_threads):
                self._threads += 1
                threading.Thread(target=self._work, name=f"{self._name}-{self._threads}", daemon=True).start()
        self._tasks.put(task)

    def wait_until_idle(self, seconds: float) -> bool:
        """Waits for every task to end. Returns False if one still runs after `seconds`."""
        with self._change:
            return self._change.wait_for(lambda: not self._unfinished, seconds)

    def _work(self) -> None:
        while True:
            self._tasks.get()()
            with self._change:
                self._unfinished -= 1
                self._change.notify_all()


ENCODE_POOL = ThreadPool("encode", ENCODERS)
"""For CPU-bound work."""

IO_POOL = ThreadPool("call", sys.maxsize)
"""For calls that may block. The flow limits how many there are."""
