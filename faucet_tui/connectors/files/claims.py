"""Which partition has read which file, so that a file renamed within a glob is read once."""

import time
from collections.abc import Iterable
from typing import NamedTuple

from faucet_tui.connectors.files.position import FilePosition

# A partition that is never opened, such as a paused one, must not hold up the others for good.
_PATIENCE = 2.0


class Claim(NamedTuple):
    position: FilePosition
    partition: str
    finished: bool
    """Whether that partition has gone on to the next file of its name."""


class Claims:
    """Changed by one poll at a time. `on` and `commit` may come from other threads."""

    def __init__(self) -> None:
        self._by_inode: dict[int, Claim] = {}
        self._trails: dict[str, list[int]] = {}  # The inodes that each partition has been through, in order.
        self._committed: dict[str, FilePosition] = {}
        self._unheard: set[str] = set()
        self._last_heard = 0.0

    def expect(self, partitions: Iterable[str]) -> None:
        """Any of these may turn out to have a saved position in the file that another now names."""
        self._unheard.update(partitions)

    @property
    def complete(self) -> bool:
        return not self._unheard or time.monotonic() - self._last_heard > _PATIENCE

    def hear(self, partition: str, saved: FilePosition | None) -> None:
        """A partition is opened at `saved`. What it had read that is not yet safe will be read again."""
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
        """Whether another partition may count the claim as read. Sooner, a restart could lose its rows."""
        committed = self._committed.get(claim.partition)
        if not claim.finished or committed is None:
            return False
        if committed.inode == claim.position.inode:
            return committed.offset >= claim.position.offset
        trail = self._trails[claim.partition]
        return committed.inode in trail[trail.index(claim.position.inode) :]
