"""Finds windows that succeeded, but have suspiciously few rows."""

import statistics
from collections.abc import Sequence

from faucet_tui.core.text import counted

NO_ROWS = "no rows"

_NEIGHBOURS_EACH_SIDE = 3
_MIN_RATIO = 0.2
_MIN_USUAL_ROWS = 20


def find_anomalies(rows: Sequence[int | None], seconds_long: Sequence[float]) -> dict[int, str]:
    """Explains each anomalous window, by index. `rows` is None for a window that is not done.

    Windows are compared by rows per second of their length, so a short one is not flagged for being short.
    """
    anomalies = {at: NO_ROWS for at, count in enumerate(rows) if count == 0}
    filled = [(at, count) for at, count in enumerate(rows) if count and seconds_long[at]]
    rates = [count / seconds_long[at] for at, count in filled]
    for place, (at, count) in enumerate(filled):
        near = (
            rates[max(0, place - _NEIGHBOURS_EACH_SIDE) : place]
            + rates[place + 1 : place + 1 + _NEIGHBOURS_EACH_SIDE]
        )
        usual = statistics.median_low(near) * seconds_long[at] if len(near) > 1 else 0
        if usual >= _MIN_USUAL_ROWS and count < usual * _MIN_RATIO:
            anomalies[at] = f"{counted(count, 'row')}; its neighbours have about {float(f'{usual:.2g}'):,.0f}"
    return dict(sorted(anomalies.items()))
