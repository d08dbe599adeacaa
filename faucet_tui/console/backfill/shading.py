"""How many rows each window wrote, or how long it took, as the height of its cell."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from faucet_tui.core.durations import format_duration
from faucet_tui.core.text import compact

Measure = Literal["rows", "duration"]

HEIGHTS = "▁▂▄▆█"


@dataclass(frozen=True, slots=True)
class Shading:
    cells: str
    """One of HEIGHTS for each unit, or a space where there is no figure."""
    legend: str


def shade(measure: Measure, values: Sequence[float | None]) -> Shading:
    """In equal steps from zero, so that windows which are much alike look alike."""
    top = max((value for value in values if value is not None), default=None)
    if top is None:
        return Shading(" " * len(values), f"{measure}: none done yet")
    step = top / len(HEIGHTS) or 1
    heights = HEIGHTS[0] + HEIGHTS + HEIGHTS[-1]
    cells = "".join(" " if value is None else heights[math.ceil(value / step)] for value in values)
    most = compact(top) if measure == "rows" else format_duration(top)
    return Shading(cells, f"{measure} 0 {HEIGHTS} {most}")
