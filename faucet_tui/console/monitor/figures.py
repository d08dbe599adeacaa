"""What the Monitor works out from snapshots. Nothing here draws."""

import re
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from faucet_tui.control.messages import PartitionSnapshot, RowProgress, RunSnapshot

SLOW_SECONDS = 10
"""A batch that has been pending for this long is worth a look, even though nothing has failed."""

_TREND_SECONDS = 5
_URGENCY = {"stalled": 0, "retrying": 1, "at_limit": 3, "paused": 4, "running": 5, "idle": 5, "done": 6}


@dataclass(frozen=True, slots=True)
class Lag:
    """A total. Records and bytes are added apart, since a source knows one or the other."""

    records: int | None
    size: int | None
    at_least: bool
    """Some partition's lag is unknown."""


def total_lag(partitions: Sequence[PartitionSnapshot]) -> Lag:
    records = [each.lag for each in partitions if each.lag is not None]
    sizes = [each.lag_bytes for each in partitions if each.lag is None and each.lag_bytes is not None]
    return Lag(
        sum(records) if records else None,
        sum(sizes) if sizes else None,
        len(records) + len(sizes) < len(partitions),
    )


class History:
    """One run's rates and lag, sampled once a second."""

    def __init__(self) -> None:
        self.read: deque[float] = deque(maxlen=60)
        self.written: deque[float] = deque(maxlen=60)
        self.lag = Lag(None, None, at_least=False)
        self._lags: deque[int] = deque(maxlen=_TREND_SECONDS)
        self._sampled_at = 0.0

    def add(self, snapshot: RunSnapshot) -> None:
        progress = snapshot.progress
        self.lag = total_lag(progress.partitions)
        if not progress.live or snapshot.taken_at - self._sampled_at < 1:
            return
        self._sampled_at = snapshot.taken_at
        for samples, rate in ((self.read, progress.read_rate), (self.written, progress.write_rate)):
            if rate is not None:
                samples.append(rate)
        if (lag := self.lag.size if self.lag.records is None else self.lag.records) is not None:
            self._lags.append(lag)

    @property
    def lag_trend(self) -> int:
        """1 or -1 while lag keeps moving one way; 0 while it only wobbles."""
        lags = list(self._lags)
        if len(lags) < _TREND_SECONDS or lags[0] == lags[-1]:
            return 0
        return 1 if lags == sorted(lags) else -1 if lags == sorted(lags, reverse=True) else 0


def is_slow(partition: PartitionSnapshot) -> bool:
    return (partition.oldest_pending_s or 0) >= SLOW_SECONDS


def _worst(partition: PartitionSnapshot) -> tuple[int, float]:
    # Running and idle rank alike, or a healthy table would never stop shuffling.
    urgency = _URGENCY[partition.state]
    return min(urgency, 2) if is_slow(partition) else urgency, -(partition.stalled_s or 0)


ORDERS: dict[str, Callable[[PartitionSnapshot], Any]] = {
    "worst first": _worst,
    "by name": lambda partition: 0,
    "by lag": lambda partition: (-(partition.lag or 0), -(partition.lag_bytes or 0)),
    "by pending": lambda partition: -partition.pending,
    "by rate": lambda partition: -(partition.rate or 0),
}


@lru_cache(maxsize=1 << 16)
def natural(name: str) -> str:
    """Sorts `p2` before `p10`."""
    return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(20), name)


def matches(entry: PartitionSnapshot | RowProgress, wanted: str) -> bool:
    wanted = wanted.strip().casefold()
    return wanted in entry.id.casefold() or entry.state.replace("_", " ").startswith(wanted)


def arrange(partitions: Sequence[PartitionSnapshot], order: str, wanted: str) -> list[PartitionSnapshot]:
    """Those whose name or state holds `wanted`, in one of ORDERS, and by name where they tie."""
    if wanted:
        partitions = [each for each in partitions if matches(each, wanted)]
    return sorted(sorted(partitions, key=lambda each: natural(each.id)), key=ORDERS[order])
