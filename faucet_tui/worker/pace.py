"""Keeps reporting on a run from crowding out the run: a snapshot's cost grows with its partitions."""

import time
from collections.abc import Iterator
from contextlib import contextmanager


class Pace:
    """For a chore that is done `every` so many seconds, or less often so as to use only `share` of a core."""

    def __init__(self, every: float, share: float) -> None:
        self._every = every
        self._share = share
        self._due_at = time.monotonic() + every

    @property
    def due(self) -> bool:
        return time.monotonic() >= self._due_at

    @contextmanager
    def doing(self) -> Iterator[None]:
        began = time.thread_time()
        yield
        self._due_at = time.monotonic() + max(self._every, (time.thread_time() - began) / self._share)
