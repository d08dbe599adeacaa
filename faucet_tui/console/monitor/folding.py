"""Which of the Monitor's panes there is room for."""

from typing import Literal, NamedTuple

Zoom = Literal["detail", "log"]

ROOMY_HEIGHT = 30
_LEAST_PANE = 4


class Shares(NamedTuple):
    """The most rows that each pane may take, frame included. One with none is folded away."""

    summary: int
    trouble: int
    table: int
    detail: int
    log: int


def share_out(
    height: int,
    *,
    partitions: int,
    trouble_height: int,
    detail: Literal["error", "figures"] | None,
    zoom: Zoom | None,
    summary_height: int,
    detail_height: int,
) -> Shares:
    """The run's error comes first, then the table, then the selected partition, and the log last."""
    summary = 0 if zoom and height < 16 else summary_height + 2 * (height >= ROOMY_HEIGHT)
    if height < 12:
        summary = min(summary, 3)
    room = max(1, height - summary)
    if zoom == "log":
        return Shares(summary, 0, 0, 0, room)
    if zoom == "detail":
        first = min(room // 2 if detail else room, trouble_height)
        return Shares(summary, first, 0, room - first if detail else 0, 0)
    error = min(12, height * 2 // 5)
    first = min(error, trouble_height)
    if trouble_height and room - first < _LEAST_PANE + 1:
        return Shares(summary, room, 0, 0, 0)
    room -= first
    wanted = max(1, partitions) + 3
    last = {"error": min(detail_height, max(error, room - 6), 16), "figures": min(detail_height, 8), None: 0}[
        detail
    ]
    if last > room - min(wanted, 6):
        last = 0
    room -= last
    if room - wanted == _LEAST_PANE - 1:
        return Shares(summary, first, wanted, last, room - wanted)
    if room - min(wanted, 8) < _LEAST_PANE:
        return Shares(summary, first, wanted, last, 0)
    table = min(wanted, room - max(_LEAST_PANE, room // 4))
    return Shares(summary, first, table, last, room - table)
