"""Reads a file once, to its end."""

import logging
import os
from collections.abc import Callable

from faucet_tui.connectors.files.cursor import Cursor
from faucet_tui.connectors.files.matching import require_file
from faucet_tui.connectors.files.position import FilePosition
from faucet_tui.connectors.files.tracker import Tracker
from faucet_tui.core.errors import FaucetError
from faucet_tui.data.source import NoData, Poll, Reader

log = logging.getLogger(__name__)

CursorAt = Callable[[str, FilePosition], Cursor]


class FileReader(Reader):
    def __init__(self, path: str, saved: FilePosition | None, cursor_at: CursorAt, tracker: Tracker) -> None:
        self._path = path
        self._tracker = tracker
        status = require_file(path)
        if saved is not None and not saved.untouched(status):
            log.warning("%s has changed since it was read to %s; starting it over", path, saved.label())
            saved = None
        self._cursor: Cursor | None = cursor_at(path, saved or FilePosition.start(status))

    def poll(self) -> Poll | NoData:
        if self._cursor is None:
            return NoData.END
        position = self._cursor.position
        descriptor = self._tracker.find(self._path, position)
        if descriptor is None:
            raise self._spoilt(position)
        try:
            self._tracker.keep(self._path, descriptor)
            poll = self._cursor.advance(descriptor, growing=False)
            # Cut short ahead of the cursor, it would seem to end there, perhaps inside a record.
            if os.fstat(descriptor).st_size < position.size or not position.holds_in(descriptor):
                raise self._spoilt(position)
        finally:
            os.close(descriptor)
        if poll is None or self._cursor.at_end:
            self.close()
        return poll or NoData.END

    def close(self) -> None:
        self._cursor = None
        self._tracker.release(self._path)

    def _spoilt(self, position: FilePosition) -> FaucetError:
        return FaucetError(
            f"{self._path} was truncated, rewritten or removed while it was being read, "
            f"after {position.label()}; run again once it is complete"
        )
