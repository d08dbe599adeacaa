"""How much work each stage does, and how busy it has been lately."""

import math
from bisect import bisect_left

from msgspec.structs import replace

from faucet_tui.control.messages import DURATION_BOUNDS, StageEffort
from faucet_tui.core.errors import TransientError
from faucet_tui.data.source import NoData
from faucet_tui.engine.jobs import Result

_MEMORY = 3.0
"""Seconds over which a stage's past fades from how busy it is."""


class Effort:
    def __init__(self, workers: int, now: float) -> None:
        self._workers = workers
        self._counted = StageEffort(durations=[0] * (len(DURATION_BOUNDS) + 1))
        self._began = self._weighed_at = now

    def start(self, now: float) -> None:
        self._weigh(now)
        self._counted.in_flight += 1

    def end(self, result: Result, seconds: float, now: float) -> None:
        self._weigh(now)
        counted = self._counted
        counted.in_flight -= 1
        if isinstance(result.error, TransientError):
            counted.passing_errors += 1
        elif result.error is not None:
            counted.permanent_errors += 1
        elif not isinstance(result.value, NoData):
            counted.seconds += seconds
            counted.durations[bisect_left(DURATION_BOUNDS, seconds)] += 1

    def report(self, now: float) -> StageEffort:
        self._weigh(now)
        # Early in a run the average has had little time to rise from nothing.
        risen = -math.expm1((self._began - now) / _MEMORY)
        busy = min(1.0, self._counted.busy / risen) if risen else 0.0
        return replace(self._counted, busy=busy, durations=list(self._counted.durations))

    def _weigh(self, now: float) -> None:
        kept = math.exp((self._weighed_at - now) / _MEMORY)
        share = min(1.0, self._counted.in_flight / self._workers)
        self._counted.busy = self._counted.busy * kept + share * (1 - kept)
        self._weighed_at = now
