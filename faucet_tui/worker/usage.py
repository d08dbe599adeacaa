"""Measures the CPU and memory that a run uses."""

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_SHORTEST_INTERVAL = 0.5


class UsageMeter:
    """Measures this process and, on Linux, its descendants. Memory is known only there."""

    def __init__(self, *, children: bool) -> None:
        self._children = children
        self._at, self._cpu_seconds = time.monotonic(), self._read()[0]
        self.cpu: float | None = None
        """Cores used since the measurement before."""
        self.memory_bytes: int | None = None

    def measure(self) -> None:
        now, (cpu_seconds, self.memory_bytes) = time.monotonic(), self._read()
        if now - self._at >= _SHORTEST_INTERVAL or (self.cpu is None and now > self._at):
            self.cpu = round(max(0.0, cpu_seconds - self._cpu_seconds) / (now - self._at), 3)
            self._at, self._cpu_seconds = now, cpu_seconds

    def _read(self) -> tuple[float, int | None]:
        times = os.times()
        seconds, pages = time.process_time() + times.children_user + times.children_system, 0
        for pid in (os.getpid(), *(_descendants(os.getpid()) if self._children else ())):
            with suppress(OSError):
                fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
                pages += int(fields[21])
                if pid != os.getpid():
                    seconds += sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")
        return seconds, pages * os.sysconf("SC_PAGE_SIZE") or None


def _descendants(pid: int) -> Iterator[int]:
    with suppress(OSError):
        for listing in Path(f"/proc/{pid}/task").glob("*/children"):
            with suppress(OSError):
                for child in map(int, listing.read_bytes().split()):
                    yield child
                    yield from _descendants(child)
