"""The shop's events. Each follows from the seed, its partition and its number there, and nothing else."""

from collections.abc import Callable
from functools import lru_cache
from hashlib import blake2b
from typing import NamedTuple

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

EVENT_BYTES = 140
"""About the average length of an event."""


class _Basket(NamedTuple):
    lines: bytes
    cents: int


class Storefront:
    def __init__(self, seed: int, partitions: int) -> None:
        self._salt = int.from_bytes(blake2b(b"%d" % seed, digest_size=8).digest())
        self._partitions = partitions

    def events(self, partition: int, start: int, stop: int, placed_at: Callable[[int], int]) -> bytes:
        """The partition's events numbered `start` up to `stop`, as JSON lines."""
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
