"""Records positions in files, and recognises a file again after it is renamed, copied or deleted."""

import os
import threading
import time
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from faucet_tui.connectors.files.globs import status_of
from faucet_tui.core.errors import FaucetError
from faucet_tui.data.source import Position

_VERSION = 1
_FIRST_BYTES = 1024
_LAST_BYTES = 256

KEPT_OPEN = 64

# A folder's time is coarse: a listing this soon after a change may miss another with the same time.
_SETTLED_NS = 50_000_000


# A partition that is never opened, such as a paused one, must not hold up the others for ever.
_LONGEST_WAIT = 2.0


class FilePosition(NamedTuple):
    inode: int
    size: int
    """Of the file when it was read."""
    modified: int
    """In nanoseconds."""
    read: int = 0
    """Bytes of the file itself that lie behind. An estimate if it is compressed or not UTF-8."""
    checksum: int = 0
    """Of the first and the last of those bytes."""
    offset: int = 0
    """Bytes of UTF-8 text that lie behind."""
    line: int = 0
    """Line ends that lie behind."""
    mid_line: bool = False
    """Whether a last line with no line end lies behind as well."""

    @classmethod
    def start(cls, status: os.stat_result) -> "FilePosition":
        return cls(status.st_ino, status.st_size, status.st_mtime_ns)

    @classmethod
    def load(cls, stored: Position) -> "FilePosition":
        if stored.get("version") != _VERSION:
            raise FaucetError("the saved position is from a newer release; upgrade, or run with --restart")
        return cls(*(stored[name] for name in cls._fields))

    def stored(self) -> Position:
        return {"version": _VERSION, **self._asdict()}

    def label(self) -> str:
        return f"line {self.line + self.mid_line:,}"

    def untouched(self, status: os.stat_result) -> bool:
        """Says whether `status` is of this file, exactly as it was."""
        return self[:3] == self.start(status)[:3]

    def holds_in(self, descriptor: int) -> bool:
        """Says whether the open file still has what was read, whatever has been added since."""
        return os.fstat(descriptor).st_size >= self.read and checksum(descriptor, self.read) == self.checksum


def checksum(descriptor: int, read: int) -> int:
    last = min(read, _LAST_BYTES)
    return zlib.crc32(
        os.pread(descriptor, min(read, _FIRST_BYTES), 0) + os.pread(descriptor, last, read - last)
    )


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
        """Opens a new descriptor of the file that `position` is in."""
        for descriptor in self._candidates(partition, position.inode):
            if descriptor is not None:
                if os.fstat(descriptor).st_ino == position.inode and position.holds_in(descriptor):
                    return descriptor
                os.close(descriptor)
        return None

    def find_copy(self, partition: str, position: FilePosition) -> int | None:
        """Opens the copy that was made before the file was emptied."""
        clock_set_back = time.time_ns() < position.modified
        for path, status in self.rotations(partition):
            recent = clock_set_back or status.st_mtime_ns >= position.modified
            if recent and (descriptor := open_if_there(path)) is not None:
                if position.holds_in(descriptor):
                    return descriptor
                os.close(descriptor)
        return None

    def rotations(self, partition: str) -> list[tuple[str, os.stat_result]]:
        """Lists the files named like `app.log.1` or `app.log-20260601` beside `app.log`, oldest first."""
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
        """Lists the folder's files by inode. It is cached, so that renaming them all costs one listing."""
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


# Which partition has read which file, so that a file renamed within a glob is read once.


class Claim(NamedTuple):
    position: FilePosition
    partition: str
    finished: bool
    """Whether that partition has gone on to the next file of its name."""


class Claims:
    """Tracks which partition reads which file.

    One poll at a time changes it; any thread may `on` or `commit`.
    """

    def __init__(self) -> None:
        self._by_inode: dict[int, Claim] = {}
        self._trails: dict[str, list[int]] = {}  # The inodes that each partition has been through, in order.
        self._committed: dict[str, FilePosition] = {}
        self._unheard: set[str] = set()
        self._last_heard = 0.0

    def expect(self, partitions: Iterable[str]) -> None:
        """Notes partitions that may turn out to have a saved position in the file that another now names."""
        self._unheard.update(partitions)

    @property
    def complete(self) -> bool:
        return not self._unheard or time.monotonic() - self._last_heard > _LONGEST_WAIT

    def hear(self, partition: str, saved: FilePosition | None) -> None:
        """Notes that a partition is opened at `saved`.

        What it read that is not yet safe will be read again.
        """
        if partition in self._unheard:
            self._unheard.remove(partition)
            self._last_heard = time.monotonic()
            if saved is not None:
                self.commit(partition, saved)
        for inode in self._trails.get(partition, ()):
            if (claim := self.on(inode)) and not self.is_settled(claim):
                self.drop(inode, partition)
        if saved is not None:
            self.record(saved, partition)

    def record(self, position: FilePosition, partition: str, *, finished: bool = False) -> None:
        trail = self._trails.setdefault(partition, [])
        if trail[-1:] != [position.inode]:
            trail[:] = [*(inode for inode in trail if inode != position.inode), position.inode]
        self._by_inode[position.inode] = Claim(position, partition, finished)

    def drop(self, inode: int, partition: str) -> None:
        if (claim := self.on(inode)) and claim.partition == partition:
            del self._by_inode[inode]

    def commit(self, partition: str, position: FilePosition) -> None:
        self._committed[partition] = position

    def on(self, inode: int) -> Claim | None:
        return self._by_inode.get(inode)

    def is_settled(self, claim: Claim) -> bool:
        """Says whether another partition may count the claim as read.

        Any sooner, a restart could lose its rows.
        """
        committed = self._committed.get(claim.partition)
        if not claim.finished or committed is None:
            return False
        if committed.inode == claim.position.inode:
            return committed.offset >= claim.position.offset
        trail = self._trails[claim.partition]
        return committed.inode in trail[trail.index(claim.position.inode) :]
