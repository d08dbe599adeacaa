"""Made-up events, released on a schedule. A position is the number of a partition's events read."""

import time
from dataclasses import dataclass

from faucet_tui.connectors.datagen.config import DatagenSourceConfig
from faucet_tui.connectors.datagen.storefront import CYCLE_EVENTS, EVENT_BYTES, Storefront
from faucet_tui.core.errors import FaucetError
from faucet_tui.core.text import whole_number
from faucet_tui.data.batch import BATCH_BYTES
from faucet_tui.data.json_batch import JsonBatch
from faucet_tui.data.source import Feed, Lag, NoData, Poll, Position, Reader, Source


@dataclass(slots=True)
class _Partition:
    index: int
    size: int | None
    """How many events it has in all, if it ends."""
    began: tuple[float, int] | None = None
    """When, and from which position, this run first read it. Ticks count from there."""

    def released(self, config: DatagenSourceConfig) -> int | None:
        """How many of its events exist by now. None if there is no limit."""
        if not config.tick_interval or self.began is None:
            return self.size
        since, first = self.began
        ticks = int((time.monotonic() - since) / config.tick_interval)
        # A sink takes its columns from the first batch, so that one must show every field.
        due = first + max(CYCLE_EVENTS, config.events_per_tick) + ticks * config.events_per_tick
        return due if self.size is None else min(due, self.size)


class DatagenSource(Source):
    in_order = False
    rewind_hint = "an event's number, or start"

    def __init__(self, config: DatagenSourceConfig) -> None:
        self._config = config
        self._partitions = {
            f"{config.dataset}:{index}": _Partition(index, _share(config, index))
            for index in range(config.partitions)
        }

    def open(self, feed: Feed) -> None:
        feed.assign(list(self._partitions), last=True)

    def reader(self, partition: str, position: Position | None) -> Reader:
        chosen = self._partitions[partition]
        start = _start(chosen, position)
        # A later reader keeps the schedule, so that it catches up on what fell due meanwhile.
        chosen.began = chosen.began or (time.monotonic(), start)
        return _EventReader(self._config, chosen, start)

    def label(self, position: Position) -> str:
        return f"event {position:,}"

    def seek(self, partition: str, target: str, watermark: Position | None) -> Position:
        event = 0 if target == "start" else whole_number(target.removeprefix("event"))
        if event is None or event > (watermark or 0):
            raise FaucetError(
                f"cannot rewind to {target!r}; write start, or a number up to {watermark or 0:,}"
            )
        return event

    def lag(self, partition: str, position: Position | None) -> Lag:
        chosen = self._partitions[partition]
        end = chosen.size or chosen.released(self._config)
        return Lag() if end is None else Lag(records=max(0, end - _start(chosen, position)))


class _EventReader(Reader):
    def __init__(self, config: DatagenSourceConfig, partition: _Partition, position: int) -> None:
        self._config = config
        self._partition = partition
        self._position = position
        self._shop = Storefront(config.seed, config.partitions)

    def poll(self) -> Poll | NoData:
        start = self._position
        if start == self._partition.size:
            return NoData.END
        stop = start + (self._config.batch_size or BATCH_BYTES // EVENT_BYTES)
        if (released := self._partition.released(self._config)) is not None:
            stop = min(stop, released)
        if stop <= start:
            return NoData.IDLE
        batch, _ = JsonBatch.from_block(
            self._shop.events(self._partition.index, start, stop, self._placed_at)
        )
        self._position = stop
        return Poll(batch, stop)

    def _placed_at(self, number: int) -> int:
        return time.time_ns() // 1_000_000 if self._config.clock == "wall" else self._config.epoch_ms + number


def _share(config: DatagenSourceConfig, index: int) -> int | None:
    return None if config.count is None else len(range(index, config.count, config.partitions))


def _start(partition: _Partition, position: Position | None) -> int:
    holds = type(position) is int and position >= 0 and (partition.size is None or position <= partition.size)
    return position if holds and position else 0
