"""When a run began, by the wall clock as it is set now: its duration holds when that clock jumps."""

import time

# One that goes on while the machine sleeps. On macOS, CLOCK_MONOTONIC does.
_STEADY = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)
_JUMP = 1.0


class Stopwatch:
    def __init__(self) -> None:
        self._began = time.clock_gettime(_STEADY)
        self._started_at = time.time()

    def read(self) -> tuple[float, float]:
        """The start and the present, in Unix time."""
        before, now, after = time.clock_gettime(_STEADY), time.time(), time.clock_gettime(_STEADY)
        # The thread may have waited between the readings, which is no jump.
        if not before - _JUMP <= self._began + now - self._started_at <= after + _JUMP:
            self._started_at = now - (after - self._began)
        return min(self._started_at, now), now
