"""Whether there is room to read another batch (rule 3)."""

from faucet_tui.core.sizes import MIB
from faucet_tui.engine.partition import Load, Partition

_BLOCKED_SHARE = 8 * MIB
"""Reading ahead of a blocked write gains little, so it gets little."""

_MANY_BLOCKED = 64
"""With this many partitions in trouble the fault is not theirs, and reading more would not help."""


class Budget:
    def __init__(self, max_bytes: int, writers: int) -> None:
        self._max_bytes = max_bytes
        self._read_ahead = 3 + 2 * writers
        self._flowing = 0
        self._flowing_bytes = 0
        self._blocked = 0
        self._blocked_bytes = 0
        self._retrying = 0
        self.sink_bytes = 0
        """What the sink holds until its next flush."""

    @property
    def held_up_by_sink(self) -> bool:
        return self.sink_bytes > 0 and self._charged >= self._max_bytes

    def recount(self, partition: Partition) -> None:
        self._add(partition.counted, -1)
        partition.counted = partition.load
        self._add(partition.counted, 1)

    def admits_flowing(self, polls: int) -> bool:
        """Whether a partition that is not blocked may be polled, beside the `polls` under way."""
        if self._retrying >= _MANY_BLOCKED:
            return False
        if self._blocked >= _MANY_BLOCKED and self._blocked_bytes >= self._max_bytes:
            return False
        if not self._flowing and not polls and not self.sink_bytes:
            return True
        return self._flowing + polls < self._read_ahead and self._charged < self._max_bytes

    def admits_blocked(self, partition: Partition, partitions: int) -> bool:
        share = min(self._max_bytes / partitions, _BLOCKED_SHARE)
        return partition.unwritten_bytes < share and self._blocked_bytes < self._max_bytes / 2

    @property
    def _charged(self) -> float:
        # However much the blocked partitions hold, half of the budget stays with the others.
        return self._flowing_bytes + self.sink_bytes + min(self._blocked_bytes, self._max_bytes / 2)

    def _add(self, load: Load, sign: int) -> None:
        self._retrying += sign * load.retrying
        if load.blocked:
            self._blocked += sign
            self._blocked_bytes += sign * load.nbytes
        else:
            self._flowing += sign * load.batches
            self._flowing_bytes += sign * load.nbytes
