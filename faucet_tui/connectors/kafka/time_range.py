"""The offsets between `start_time` and `end_time`.

Both are turned into offsets by one rule, so adjacent ranges share no message and leave none out, even where
timestamps are out of order.
"""

import logging
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from faucet_tui.connectors.kafka.cluster import Cluster, Place
from faucet_tui.connectors.kafka.config import KafkaSourceConfig

log = logging.getLogger(__name__)


class Span(NamedTuple):
    start: int
    stop: int
    clipped: bool
    """It starts at the earliest message that is left, and earlier ones were deleted."""

    def resume_at(self, position: int | None) -> int:
        """A position outside the span was saved for other times, unless deletion has moved the start."""
        if position is None or position > self.stop or (position < self.start and not self.clipped):
            return self.start
        return position


def spans(config: KafkaSourceConfig, cluster: Cluster, places: list[Place]) -> dict[Place, Span]:
    earliest, ends = cluster.earliest(places), cluster.ends(places)

    def first_at(moment: datetime) -> dict[Place, int]:
        rounded_up = -((datetime.fromtimestamp(0, UTC) - moment) // timedelta(milliseconds=1))
        return ends | cluster.first_at(places, rounded_up)

    starts = first_at(config.start_time) if config.start_time else earliest
    stops = first_at(config.end_time) if config.end_time else ends
    found = {
        place: Span(starts[place], stops[place], 0 < earliest[place] == starts[place]) for place in places
    }
    if config.start_time and (clipped := [str(place) for place, span in found.items() if span.clipped]):
        log.warning(
            "%s: nothing older than start_time is left, so part of the range may have been deleted",
            ", ".join(clipped),
        )
    return found
