"""Keeps numpy and pandas out of our own processes.

Arrow imports both whenever they are installed. That costs every run half a second and about 60 MiB, and
nothing of ours uses them.
"""

import os
import sys

_UNUSED = ("numpy", "pandas")


def stay_lean() -> None:
    """Call first thing in a process."""
    # Arrow's own allocator keeps a third more memory, and is no faster on batches of this size.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    for name in _UNUSED:
        sys.modules.setdefault(name, None)  # type: ignore[arg-type]


def allow_everything() -> None:
    """Call before loading code that is not ours, which may want them."""
    for name in _UNUSED:
        if name in sys.modules and sys.modules[name] is None:
            del sys.modules[name]
