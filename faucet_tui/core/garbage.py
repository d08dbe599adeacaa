"""Garbage collection by the clock, for the processes that move rows.

Python collects after every few hundred new objects. A batch of records is thousands of them, with no cycle
among them, so that took a third of a JSON pipeline's time and a tenth of start-up.
"""

import gc
import threading
import time

_PERIOD, _LONGEST_PERIOD = 1.0, 10.0
_SHARE = 0.03
"""Of a core. A collection takes longer with thousands of partitions, and then comes less often."""


def collect_by_the_clock() -> None:
    """Call once, before the heavy imports."""
    gc.disable()
    threading.Thread(target=_collect, name="garbage", daemon=True).start()


def _collect() -> None:
    time.sleep(_PERIOD)
    gc.freeze()  # What starting up made is there to stay, and need not be walked each time.
    cost = 0.0
    while True:
        time.sleep(min(_LONGEST_PERIOD, max(_PERIOD, cost / _SHARE)))
        began = time.thread_time()
        gc.collect()
        cost = time.thread_time() - began
