"""Finds a part-read file again, even after it has been renamed, copied aside or deleted."""

import os
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from faucet_tui.connectors.files.matching import status_of
from faucet_tui.connectors.files.position import FilePosition

KEPT_OPEN = 64

# A folder's time is coarse: a listing this soon after a change may miss another with the same time.
_SETTLED_NS = 50_000_000


class Tracker:
    """Keeps the files that were read most lately open. Any other is looked for in its folder."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._kept: dict[str, int] = {}
        self._listings: dict[Path, tuple[int, dict[int, str]]] = {}

    def keep(self, partition: str, descriptor: int) -> None:
        self.release(partition)
        with self._lock:
            self._kept[partition] = os.dup(descriptor)
            if len(self._kept) > KEPT_OPEN:
                os.close(self._kept.pop(next(iter(self._kept))))

    def release(self, partition: str) -> None:
        with self._lock:
            if partition in self._kept:
                os.close(self._kept.pop(partition))

    def close(self) -> None:
        for partition in list(self._kept):
            self.release(partition)

    def find(self, partition: str, position: FilePosition) -> int | None:
        """A new descriptor of the file that `position` is in."""
        for descriptor in self._candidates(partition, position.inode):
            if descriptor is not None:
                if os.fstat(descriptor).st_ino == position.inode and position.holds_in(descriptor):
                    return descriptor
                os.close(descriptor)
        return None

    def find_copy(self, partition: str, position: FilePosition) -> int | None:
        """A descriptor of the copy that was put aside before the file was emptied."""
        clock_set_back = time.time_ns() < position.modified
        for path, status in self.rotations(partition):
            recent = clock_set_back or status.st_mtime_ns >= position.modified
            if recent and (descriptor := open_if_there(path)) is not None:
                if position.holds_in(descriptor):
                    return descriptor
                os.close(descriptor)
        return None

    def rotations(self, partition: str) -> list[tuple[str, os.stat_result]]:
        """The files named like `app.log.1` or `app.log-20260601` beside `app.log`, oldest first."""
        path = Path(partition)
        prefixes = tuple(path.name + joint for joint in ".-_")
        paths = [
            str(path.parent / name) for name in self._names(path.parent).values() if name.startswith(prefixes)
        ]
        found = [(path, status) for path in paths if (status := status_of(path))]
        return sorted(found, key=lambda each: each[1].st_mtime_ns)

    def _candidates(self, partition: str, inode: int) -> Iterator[int | None]:
        with self._lock:
            kept = os.dup(self._kept[partition]) if partition in self._kept else None
        yield kept
        yield open_if_there(partition)
        folder = Path(os.path.realpath(partition)).parent
        if name := self._names(folder).get(inode):
            yield open_if_there(str(folder / name))

    def _names(self, folder: Path) -> dict[int, str]:
        """The folder's files by inode. Remembered, so that renaming them all costs one listing."""
        try:
            changed = folder.stat().st_mtime_ns
            if folder in self._listings and self._listings[folder][0] == changed:
                return self._listings[folder][1]
            settled = time.time_ns() - changed > _SETTLED_NS
            with os.scandir(folder) as entries:
                names = {
                    entry.inode(): entry.name for entry in entries if entry.is_file(follow_symlinks=False)
                }
        except (FileNotFoundError, PermissionError):
            return {}
        if settled:
            self._listings[folder] = changed, names
        return names


def open_if_there(path: str) -> int | None:
    try:
        return os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    except FileNotFoundError:
        return None
