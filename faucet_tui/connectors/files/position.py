"""A place in a file, with enough about the file to know it again under another name."""

import os
import zlib
from typing import NamedTuple

from faucet_tui.core.errors import FaucetError
from faucet_tui.data.source import Position

_VERSION = 1
_FIRST_BYTES = 1024
_LAST_BYTES = 256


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
        """Whether `status` is of this file, exactly as it was."""
        return self[:3] == self.start(status)[:3]

    def holds_in(self, descriptor: int) -> bool:
        """Whether the open file still has what was read, whatever has been added since."""
        return os.fstat(descriptor).st_size >= self.read and checksum(descriptor, self.read) == self.checksum


def checksum(descriptor: int, read: int) -> int:
    last = min(read, _LAST_BYTES)
    return zlib.crc32(
        os.pread(descriptor, min(read, _FIRST_BYTES), 0) + os.pread(descriptor, last, read - last)
    )
