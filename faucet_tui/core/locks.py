"""Locks files. The kernel releases a lock when its process dies, so none is ever stale."""

import fcntl
import os
import time
from pathlib import Path
from typing import Self


class FileLock:
    def __init__(self, path: Path) -> None:
        self._descriptor = os.open(path, os.O_RDONLY | os.O_CREAT, 0o666)

    @classmethod
    def take(cls, path: Path) -> Self | None:
        """Takes the lock, or gives None if it is held."""
        lock = cls(path)
        # `is_held` takes the lock for an instant, which must not look like a holder.
        for _ in range(10):
            if _try(lock._descriptor, fcntl.LOCK_EX):
                return lock
            time.sleep(0.01)
        lock.release()
        return None

    @classmethod
    def wait_for(cls, path: Path) -> Self:
        lock = cls(path)
        fcntl.flock(lock._descriptor, fcntl.LOCK_EX)
        return lock

    def release(self) -> None:
        os.close(self._descriptor)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.release()


def is_held(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return not _try(file.fileno(), fcntl.LOCK_SH)
    except FileNotFoundError:
        return False


def _try(descriptor: int, kind: int) -> bool:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
