"""The offset that an operator names for a rewind."""

import time
from datetime import datetime

from faucet_tui.connectors.kafka.cluster import Cluster, Place
from faucet_tui.core.durations import parse_duration
from faucet_tui.core.errors import FaucetError
from faucet_tui.core.text import whole_number

HINT = "an offset, a time such as -15m or 2026-06-01T12:00Z, or start"


def earlier_offset(cluster: Cluster, place: Place, target: str, watermark: int) -> int:
    earliest = cluster.earliest([place])[place]
    offset = earliest if target == "start" else whole_number(target.removeprefix("offset"))
    if offset is None:
        offset = cluster.first_at([place], _epoch_ms(target)).get(place)
    if offset is None or offset > watermark:
        raise FaucetError(
            f"{target} lies past the watermark, offset {watermark:,}; a rewind cannot skip messages"
        )
    if offset < earliest:
        raise FaucetError(f"offset {offset:,} has been deleted; the earliest that is left is {earliest:,}")
    return offset


def _epoch_ms(target: str) -> int:
    try:
        if target.startswith("-"):
            return max(0, round((time.time() - parse_duration(target[1:])) * 1000))
        moment = datetime.fromisoformat(target)
    except ValueError:
        raise FaucetError(f"{target!r} is no place to rewind to; write {HINT}") from None
    if moment.tzinfo is None:
        raise FaucetError(f"{target} needs a zone, such as Z or +02:00")
    return max(0, round(moment.timestamp() * 1000))
