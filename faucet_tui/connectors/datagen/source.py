"""Generates events on a schedule. A position is the number of a partition's events read."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from hashlib import blake2b
from typing import NamedTuple

from faucet_tui.connectors.datagen.config import DatagenSourceConfig
from faucet_tui.core.errors import FaucetError
from faucet_tui.core.text import whole_number
from faucet_tui.data.batch import BATCH_BYTES
from faucet_tui.data.json_batch import JsonBatch
from faucet_tui.data.schema import Integer, List, Schema, String, Struct
from faucet_tui.data.source import Feed, Lag, NoData, Poll, Position, Reader, Source

_ORDER, _PAYMENT = "o", "p"
# What a partition repeats: ten orders, nine of them paid and one then refunded.
_CYCLE_TEXT = "o0 o1 p0 o2 p1 o3 p2 o4 p3 o5 o6 p5 o7 p6 r2 o8 p7 o9 p8 p9"
_CYCLE = tuple((step[0], int(step[1])) for step in _CYCLE_TEXT.split())
_ORDERS_PER_CYCLE = sum(kind == _ORDER for kind, _ in _CYCLE)

_REGIONS = (b"eu-west", b"eu-north", b"us-east", b"us-west", b"ap-south", b"sa-east")
_REASONS = (b"damaged", b"late", b"wrong_item", b"changed_mind")
_GOODS = (
    (b"MUG-01", 1250),
    (b"TEA-12", 640),
    (b"KETTLE-03", 4900),
    (b"FILTER-40", 395),
    (b"BEANS-1KG", 2380),
    (b"GRINDER-07", 8950),
    (b"SCALE-02", 3100),
    (b"FLASK-05", 2775),
)
_CUSTOMERS = 50_000
_BASKETS = 1021

CYCLE_EVENTS = len(_CYCLE)
"""Any so many events in a row of a partition show every field."""

_SCHEMA = replace(
    Schema.of(
        type=String(),
        order_id=Integer(),
        customer_id=Integer(),
        region=String(),
        placed_at=Integer(),
        lines=List(Struct((("sku", String()), ("qty", Integer()), ("unit_cents", Integer())))),
        amount_cents=Integer(),
        reason=String(),
    ),
    open=True,  # Each kind of event has only some of the fields.
)

EVENT_BYTES = 140
"""About the average length of an event."""


# The shop's events. Each follows from the seed, its partition and its number there, and nothing else.


class _Basket(NamedTuple):
    lines: bytes
    cents: int


class Storefront:
    def __init__(self, seed: int, partitions: int) -> None:
        self._salt = int.from_bytes(blake2b(b"%d" % seed, digest_size=8).digest())
        self._partitions = partitions

    def events(self, partition: int, start: int, stop: int, placed_at: Callable[[int], int]) -> bytes:
        """Gives the partition's events numbered `start` up to `stop`, as JSON lines."""
        lines = []
        for number in range(start, stop):
            cycle, step = divmod(number, len(_CYCLE))
            kind, order = _CYCLE[step]
            order_id = (cycle * _ORDERS_PER_CYCLE + order) * self._partitions + partition
            # Multiplying, folding and multiplying again scatters neighbouring ids.
            luck = (order_id + self._salt) * 0x9E3779B97F4A7C15 & 0xFFFFFFFFFFFFFFFF
            luck = (luck ^ luck >> 32) * 0xD6E8FEB86659FD93 >> 40 & 0x3FFFFFFF
            basket = _basket(luck % _BASKETS)
            if kind == _ORDER:
                customer = luck % _CUSTOMERS + 1
                lines.append(
                    b'{"type":"order_placed","order_id":%d,"customer_id":%d,"region":"%b",'
                    b'"placed_at":%d,"lines":[%b]}\n'
                    % (
                        order_id,
                        customer,
                        _REGIONS[customer % len(_REGIONS)],
                        placed_at(number),
                        basket.lines,
                    )
                )
            elif kind == _PAYMENT:
                lines.append(
                    b'{"type":"payment_captured","order_id":%d,"amount_cents":%d}\n'
                    % (order_id, basket.cents)
                )
            else:
                lines.append(
                    b'{"type":"refund_issued","order_id":%d,"amount_cents":%d,"reason":"%b"}\n'
                    % (order_id, basket.cents, _REASONS[luck % len(_REASONS)])
                )
        return b"".join(lines)


@lru_cache(maxsize=_BASKETS)
def _basket(number: int) -> _Basket:
    size, first, *quantities = blake2b(b"%d" % number, digest_size=5).digest()
    items = [
        (*_GOODS[(first + 3 * index) % len(_GOODS)], 1 + quantities[index] % 4)
        for index in range(1 + size % 3)
    ]
    lines = (b'{"sku":"%b","qty":%d,"unit_cents":%d}' % (sku, qty, cents) for sku, cents, qty in items)
    return _Basket(b",".join(lines), sum(cents * qty for _, cents, qty in items))


@dataclass(slots=True)
class _Partition:
    index: int
    size: int | None
    """How many events it has in all, if it ends."""
    began: tuple[float, int] | None = None
    """When, and from which position, this run first read it. Ticks count from there."""

    def released(self, config: DatagenSourceConfig) -> int | None:
        """Counts the events that exist by now. None if there is no limit."""
        if not config.tick_interval or self.began is None:
            return self.size
        since, first = self.began
        ticks = int((time.monotonic() - since) / config.tick_interval)
        # A sink takes its columns from the first batch, so that one must show every field.
        due = first + max(CYCLE_EVENTS, config.events_per_tick) + ticks * config.events_per_tick
        due += int(self._extra_ticks(config, ticks) * config.events_per_tick)
        return due if self.size is None else min(due, self.size)

    def _extra_ticks(self, config: DatagenSourceConfig, ticks: int) -> float:
        """Sums how far the rate has swung from its mean: by a slow wave, and the partition's ripple."""
        period = config.variation_period / config.tick_interval
        waves = ((0.75, period, 0), (0.25, period / 4.3, self.index / 2))
        return config.variation * sum(
            share * length / math.tau * (math.cos(phase) - math.cos(phase + math.tau * ticks / length))
            for share, length, phase in waves
        )


class DatagenSource(Source):
    in_order = False
    rewind_hint = "an event's number, or start"

    def __init__(self, config: DatagenSourceConfig) -> None:
        self._config = config
        self._partitions = {
            f"{config.dataset}:{index}": _Partition(index, _share(config, index))
            for index in range(config.partitions)
        }

    @property
    def schema(self) -> Schema:
        return _SCHEMA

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
        return Poll(batch.with_schema(_SCHEMA), stop)

    def _placed_at(self, number: int) -> int:
        return time.time_ns() // 1_000_000 if self._config.clock == "wall" else self._config.epoch_ms + number


def _share(config: DatagenSourceConfig, index: int) -> int | None:
    return None if config.count is None else len(range(index, config.count, config.partitions))


def _start(partition: _Partition, position: Position | None) -> int:
    holds = type(position) is int and position >= 0 and (partition.size is None or position <= partition.size)
    return position if holds and position else 0
