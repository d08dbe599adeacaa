"""Tunes a process as it starts. Every process-wide setting is here."""

import ctypes
import gc
import os
import sys
import threading
import time
from contextlib import suppress

from faucet_tui.core.sizes import MIB

_TRIM_THRESHOLD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -3, -8
"""glibc's numbers for the settings of `mallopt`."""

_PERIOD, _LONGEST_PERIOD = 1.0, 10.0
_SHARE = 0.03
"""Of a core. A collection takes longer with thousands of partitions, and then comes less often."""


# Keeps numpy and pandas out of our own processes.
# Arrow imports both whenever they are installed. That costs every run half a second and about 60 MiB, and
# nothing of ours uses them.


class _AsIfAbsent:
    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name in ("numpy", "pandas"):
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)


_FINDER = _AsIfAbsent()


def configure_process() -> None:
    """Call first thing in a process."""
    # Arrow's own allocator keeps a third more memory, and is no faster on batches of this size.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    # Looking for them reads every installed package's metadata, and one would be shown the config's secrets.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
    sys.meta_path.insert(0, _FINDER)


def unblock_imports() -> None:
    """Call before loading code that is not ours, which may want them."""
    with suppress(ValueError):
        sys.meta_path.remove(_FINDER)


def freeze_imports() -> None:
    """Exempts all that exists now from garbage collection. The console calls it once, after its imports.

    Otherwise a key that arrives during a full collection waits while it walks every module.
    """
    gc.freeze()


def tune_for_throughput() -> None:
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
