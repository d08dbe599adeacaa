"""Keeps numpy and pandas out of our own processes.

Arrow imports both whenever they are installed. That costs every run half a second and about 60 MiB, and
nothing of ours uses them.
"""

import os
import sys
from contextlib import suppress


class _AsIfAbsent:
    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name in ("numpy", "pandas"):
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)


_FINDER = _AsIfAbsent()


def stay_lean() -> None:
    """Call first thing in a process."""
    # Arrow's own allocator keeps a third more memory, and is no faster on batches of this size.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    # Looking for them reads every installed package's metadata, and one would be shown the config's secrets.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
    sys.meta_path.insert(0, _FINDER)


def allow_everything() -> None:
    """Call before loading code that is not ours, which may want them."""
    with suppress(ValueError):
        sys.meta_path.remove(_FINDER)
