"""Threads that a hung call cannot turn into a process that will not end, as the standard pool's can."""

import threading
from collections.abc import Callable
from queue import SimpleQueue


class Crew:
    """Starts threads as tasks need them, up to `most`."""

    def __init__(self, name: str, most: int) -> None:
        self._name = name
        self._most = most
        self._tasks: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._idle = threading.Semaphore(0)
        self._threads = 0

    def submit(self, task: Callable[[], None]) -> None:
        self._tasks.put(task)
        if not self._idle.acquire(blocking=False) and self._threads < self._most:
            self._threads += 1
            threading.Thread(target=self._work, name=f"{self._name}-{self._threads}", daemon=True).start()

    def dismiss(self) -> None:
        for _ in range(self._threads):
            self._tasks.put(None)

    def _work(self) -> None:
        while task := self._tasks.get():
            task()
            # An idle thread must not keep its last batch alive.
            del task
            self._idle.release()
