"""Follows a file's name through appends, rotations and truncations."""

import logging
import os
from collections.abc import Callable

from faucet_tui.connectors.files.globs import status_of
from faucet_tui.connectors.files.reader import Cursor, CursorAt
from faucet_tui.connectors.files.tracking import Claims, FilePosition, Tracker, open_if_there
from faucet_tui.data.source import NoData, Poll, Reader

log = logging.getLogger(__name__)


class Follower(Reader):
    def __init__(
        self,
        path: str,
        saved: FilePosition | None,
        cursor_at: CursorAt,
        tracker: Tracker,
        claims: Claims,
        matches: Callable[[str], bool],
    ) -> None:
        self._path = path
        self._cursor_at = cursor_at
        self._tracker = tracker
        self._claims = claims
        self._matches = matches
        self._cursor = None if saved is None else cursor_at(path, saved)
        self._exhausted: FilePosition | None = None  # The file as it was when it last had nothing more.
        self._warned_line: int | None = None
        tracker.release(path)
        claims.hear(path, saved)

    def poll(self) -> Poll | NoData:
        named = status_of(self._path)
        if named and self._exhausted and self._exhausted.untouched(named):
            return NoData.IDLE
        self._exhausted = None
        poll = self._resume(self._cursor, named) if self._cursor else None
        if poll is None and self._cursor is None:
            poll = self._open_current()
        return poll or NoData.IDLE

    def close(self) -> None:
        self._tracker.release(self._path)

    def _open_current(self) -> Poll | None:
        """Starts on the file that has the name now, unless another partition is still reading it."""
        if not self._claims.complete or (descriptor := open_if_there(self._path)) is None:
            return None
        try:
            status = os.fstat(descriptor)
            claim = self._claims.on(status.st_ino)
            if claim is not None and not claim.position.holds_in(descriptor):
                claim = None
            if not status.st_size or (
                claim and claim.partition != self._path and not self._claims.is_settled(claim)
            ):
                return None
            self._tracker.keep(self._path, descriptor)
        finally:
            os.close(descriptor)
        position = claim.position if claim else FilePosition.start(status)
        self._cursor = self._cursor_at(self._path, position)
        self._claims.record(position, self._path)
        # Saved ahead of any row, so that a restart knows the file even if its first batch never lands.
        return Poll(None, position.stored())

    def _resume(self, cursor: Cursor, named: os.stat_result | None) -> Poll | None:
        descriptor = self._tracker.find(self._path, cursor.position)
        copied = descriptor is None
        if descriptor is None and named is not None:
            descriptor = self._tracker.find_copy(self._path, cursor.position)
        if descriptor is None:
            self._report_gap(cursor.position, named)
            self._claims.drop(cursor.position.inode, self._path)
            self._leave()
            return None
        try:
            if copied:
                self._claims.drop(cursor.position.inode, self._path)
                cursor.position = cursor.position._replace(inode=os.fstat(descriptor).st_ino)
            return self._read(cursor, descriptor, named)
        finally:
            os.close(descriptor)

    def _read(self, cursor: Cursor, descriptor: int, named: os.stat_result | None) -> Poll | None:
        status = os.fstat(descriptor)
        # A writer keeps using a renamed file until it reopens the name, which the first byte there shows.
        succeeded = named is not None and named.st_ino != status.st_ino and named.st_size > 0
        finished = succeeded or status.st_nlink == 0
        before = cursor.position
        poll = cursor.advance(descriptor, growing=not finished)
        if poll is not None and not before.holds_in(descriptor):
            # It was emptied during this very read, which may have come from the middle of its new content.
            self._cursor = self._cursor_at(self._path, before)
            return None
        if poll is not None:
            self._tracker.keep(self._path, descriptor)
            self._claims.record(cursor.position, self._path)
        elif finished:
            if status.st_nlink:
                self._claims.record(cursor.position, self._path, finished=True)
            else:
                self._claims.drop(status.st_ino, self._path)
            if succeeded:
                log.info("%s was rotated or replaced after %s; going on", self._path, cursor.position.label())
                self._report_skipped(status)
            self._leave()
        else:
            if named is not None and named.st_ino == status.st_ino:
                self._exhausted = FilePosition.start(status)
            self._report_wait(cursor)
        return poll

    def _leave(self) -> None:
        self._cursor = self._warned_line = None
        self._tracker.release(self._path)

    def _report_gap(self, position: FilePosition, named: os.stat_result | None) -> None:
        if named is None:
            what = "was removed"
        else:
            what = "was truncated or rewritten" if named.st_ino == position.inode else "was replaced"
        unread = position.size - position.read
        lost = f"at least {unread:,} bytes after that were" if unread > 0 else "anything added after that was"
        log.warning(
            "%s %s, and its old content is nowhere in its folder. It had been read to %s; %s not read",
            *(self._path, what, position.label(), lost),
        )

    def _report_skipped(self, finished: os.stat_result) -> None:
        """Warns of a rotated file that was never read.

        Two rotations between polls leave a file that never had the name while it was looked at.
        """
        for path, status in self._tracker.rotations(self._path):
            unseen = self._claims.on(status.st_ino) is None and not self._matches(path)
            if unseen and status.st_size and status.st_mtime_ns >= finished.st_mtime_ns:
                log.warning("%s may have been rotated more than once: %s was not read", self._path, path)

    def _report_wait(self, cursor: Cursor) -> None:
        line = cursor.position.line + 1
        if cursor.unfinished_lines and line != self._warned_line:
            self._warned_line = line
            log.warning("%s, line %s: waiting for a quote to be closed", self._path, f"{line:,}")
