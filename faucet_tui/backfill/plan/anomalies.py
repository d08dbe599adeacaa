"""Windows that succeeded, but look wrong."""

import statistics
from collections.abc import Sequence

from faucet_tui.core.text import counted

NO_ROWS = "no rows"

_EACH_SIDE = 3
_FAR_FEWER = 0.2
_ENOUGH_TO_JUDGE = 20


def find_anomalies(rows: Sequence[int | None], seconds_long: Sequence[float]) -> dict[int, str]:
    """Why each odd unit is odd, by index. `rows` is None for a unit that is not done.

    Units are compared by rows per second of window, so a short window is not odd for being short.
    """
    odd = {at: NO_ROWS for at, count in enumerate(rows) if count == 0}
    filled = [(at, count) for at, count in enumerate(rows) if count and seconds_long[at]]
    rates = [count / seconds_long[at] for at, count in filled]
    for place, (at, count) in enumerate(filled):
        near = rates[max(0, place - _EACH_SIDE) : place] + rates[place + 1 : place + 1 + _EACH_SIDE]
        usual = statistics.median_low(near) * seconds_long[at] if len(near) > 1 else 0
        if usual >= _ENOUGH_TO_JUDGE and count < usual * _FAR_FEWER:
            odd[at] = f"{counted(count, 'row')}; its neighbours have about {float(f'{usual:.2g}'):,.0f}"
    return dict(sorted(odd.items()))
