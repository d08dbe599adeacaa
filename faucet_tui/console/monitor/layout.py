"""Divides the Monitor's space among its panes, by priority. Nothing here draws."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from textual.geometry import Region, Size

Zoom = Literal["detail", "log", "charts"]
Regions = dict[str, Region]

_TOTALS_WIDTH = 58
_MIN_SIDE_WIDTH = 62
_MIN_CHARTS = 7
_TWO_CHART_ROWS = 17
_MIN_LOG = 3
_MIN_TABLE = 4
_MIN_TAIL = 5
_MIN_PARTITION_CHART = 6
_ALL = 10_000


@dataclass(frozen=True, slots=True)
class Needs:
    """Holds the lines that each pane would fill, frame included. A pane with 0 has nothing to show."""

    headline: int = 1
    stages: int = 0
    totals: int = 0
    problem: int = 0
    filter: int = 0
    table: int = _MIN_TABLE
    detail: int = 0
    log: int = 0
    charts: bool = False
    tail: bool = False
    partition_chart: bool = False
    failing: bool = False
    """Whether the detail is of an error, which outranks the charts and the tail."""
    zoom: Zoom | None = None


def is_wide(size: Size) -> bool:
    """Tells whether there is room for panes side by side."""
    return size.width >= 130 and size.height >= 28


def arrange_panes(size: Size, needs: Needs) -> Regions:
    """Places the panes that fit, by name. The run's error comes first, then the partitions."""
    area = _Area(size.region)
    area.stack(headline=min(needs.headline, 2))
    if needs.zoom in ("log", "charts"):
        area.stack(**{needs.zoom: area.room})
        return area.regions
    if needs.zoom == "detail":
        area.stack(problem=min(area.room // 2, needs.problem) if needs.detail else area.room)
        area.stack(detail=area.room)
        return area.regions
    if is_wide(size) and needs.stages:
        band = area.take(min(max(needs.stages, needs.totals), size.height // 4))
        area.regions["stages"], area.regions["totals"] = band.split_vertical(-_TOTALS_WIDTH)
    else:
        stages = min(needs.stages, size.height // 5) if size.height >= 16 else 0
        area.stack(stages=stages, totals=min(needs.totals, max(1, size.height // 4)))
    problem = min(needs.problem, 12, size.height * 2 // 5)
    area.stack(problem=area.room if problem and area.room - problem <= _MIN_TABLE else problem)
    (_side_by_side if is_wide(size) else _stacked)(area, needs)
    return area.regions


class _Area:
    """Hands out the bands of a region, from the top."""

    def __init__(self, region: Region) -> None:
        self._left = region
        self.regions: Regions = {}

    @property
    def room(self) -> int:
        return self._left.height

    def take(self, height: int) -> Region:
        band, self._left = self._left.split_horizontal(max(0, min(height, self.room)))
        return band

    def stack(self, **heights: int) -> None:
        for name, height in heights.items():
            if band := self.take(height):
                self.regions[name] = band


def _share(room: int, least: dict[str, int], growth: Sequence[tuple[str, int]]) -> dict[str, int]:
    """Gives each pane in turn its least height, if that fits. Then those shown grow, in turn, to a limit."""
    heights = {}
    for name, height in least.items():
        heights[name] = height if height <= room else 0
        room -= heights[name]
    for name, limit in growth:
        if heights[name]:
            more = max(0, min(room, limit - heights[name]))
            heights[name] += more
            room -= more
    return heights


def _stacked(area: _Area, needs: Needs) -> None:
    room = area.room - needs.filter
    error = min(needs.detail, max(room * 2 // 5, room - 6), 16) if needs.failing else 0
    table = min(room, needs.table, 6 if needs.failing or needs.tail else max(8, room * 5 // 9))
    least = {"table": table, "error": error, "tail": _MIN_TAIL * needs.tail}
    least["charts"] = _MIN_CHARTS * (needs.charts and not needs.tail)
    least["figures"] = 0 if needs.failing or needs.tail else min(needs.detail, 8)
    least["log"] = 0 if needs.tail else min(needs.log, _MIN_LOG)
    growth = [("tail", room // 2), ("log", min(needs.log, room // 4)), ("table", needs.table)]
    heights = _share(room, least, [*growth, *((name, _ALL) for name in ("tail", "charts", "log", "table"))])
    area.stack(charts=heights["charts"], filter=needs.filter, table=heights["table"])
    area.stack(detail=heights["error"] or heights["figures"], tail=heights["tail"], log=heights["log"])


def _side_by_side(area: _Area, needs: Needs) -> None:
    room = area.room - needs.filter
    # At least 8, so that the charts hold still while the detail's figures wrap and unwrap.
    side = max(8, needs.detail) if not needs.tail else needs.detail * needs.failing + room // 3
    least = {
        "middle": min(room, max(min(side, room * 2 // 3), min(needs.table, room * 2 // 5))),
        "charts": _MIN_CHARTS * needs.charts,
        "log": min(needs.log, _MIN_LOG),
    }
    growth = [("charts", min(13, room // 3)), ("log", min(needs.log, room // 6)), ("middle", needs.table)]
    growth += [("log", min(needs.log, room // 4)), ("charts", _ALL), ("log", _ALL), ("middle", _ALL)]
    heights = _share(room, least, growth)
    below = (heights["charts"] - 1) // 2 if heights["charts"] >= _TWO_CHART_ROWS else 0
    area.stack(charts=heights["charts"] - below, filter=needs.filter)
    if middle := area.take(heights["middle"]):
        area.regions["table"] = middle
        if needs.detail or needs.tail:
            width = max(
                _MIN_SIDE_WIDTH, middle.width * (9 if needs.tail else 8 if needs.failing else 7) // 20
            )
            area.regions["table"], beside = middle.split_vertical(-width)
            area.regions |= _beside_table(beside, needs)
        spare = middle.height - needs.table
        if needs.partition_chart and "partition_chart" not in area.regions and spare >= _MIN_PARTITION_CHART:
            halves = area.regions["table"].split_horizontal(needs.table)
            area.regions["table"], area.regions["partition_chart"] = halves
    area.stack(more_charts=below, log=heights["log"])


def _beside_table(region: Region, needs: Needs) -> Regions:
    area, spare = _Area(region), region.height - needs.detail
    if needs.tail:
        area.stack(detail=min(needs.detail * needs.failing, region.height - _MIN_TAIL))
        area.stack(tail=area.room)
    elif needs.partition_chart and spare >= _MIN_PARTITION_CHART:
        area.stack(detail=needs.detail, partition_chart=spare)
    else:
        area.stack(detail=area.room)
    return area.regions
