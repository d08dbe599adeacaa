"""How a process that moves rows treats its memory."""

import ctypes
import gc
import sys
import threading
import time

from faucet_tui.core.sizes import MIB

_TRIM_THRESHOLD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -3, -8
"""glibc's numbers for the settings of `mallopt`."""

_PERIOD, _LONGEST_PERIOD = 1.0, 10.0
_SHARE = 0.03
"""Of a core. A collection takes longer with thousands of partitions, and then comes less often."""


def tune_for_moving_rows() -> None:
    """Call once, before the heavy imports."""
    _reuse_freed_memory()
    gc.disable()
    threading.Thread(target=_collect_by_the_clock, name="garbage", daemon=True).start()


def _reuse_freed_memory() -> None:
    """Otherwise each thread keeps a heap of its own, and each batch gets fresh pages from the system."""
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(_ARENA_MAX, 2)
        mallopt(_MMAP_THRESHOLD, 8 * MIB)
        mallopt(_TRIM_THRESHOLD, 32 * MIB)


def _collect_by_the_clock() -> None:
    """Python would collect after every few hundred new objects.

    A batch of records is thousands of them, with no cycle among them, so that would take a third of a JSON
    pipeline's time and a tenth of start-up.
    """
    time.sleep(_PERIOD)
    gc.freeze()  # What starting up made is there to stay, and need not be walked each time.
    cost = 0.0
    while True:
        time.sleep(min(_LONGEST_PERIOD, max(_PERIOD, cost / _SHARE)))
        began = time.thread_time()
        gc.collect()
        cost = time.thread_time() - began
