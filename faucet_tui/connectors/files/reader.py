"""Reads one file to its end, a batch of whole records at a time."""

import logging
import os
from collections.abc import Callable
from functools import partial
from typing import TypeVar

from faucet_tui.connectors.files.content import Content, Window
from faucet_tui.connectors.files.decoder import RECORD_LIMIT, Decoder, Piece
from faucet_tui.connectors.files.globs import require_file
from faucet_tui.connectors.files.tracking import FilePosition, Tracker, checksum
from faucet_tui.core.errors import FaucetError
from faucet_tui.core.sizes import KIB, format_size
from faucet_tui.data.batch import BATCH_BYTES
from faucet_tui.data.lines import count_lines
from faucet_tui.data.schema import Schema
from faucet_tui.data.source import NoData, Poll, Reader

log = logging.getLogger(__name__)


_SMALLEST_WINDOW = 64 * KIB

T = TypeVar("T")


class Windows:
    """Offers a decoder more and more text, until it has enough or there is no more.

    `read` gives up to so many bytes, always from the same place.
    """

    def __init__(self, decoder: Decoder, limit: int, advice: str) -> None:
        """Takes the `advice` to give for a record that is longer than `limit`."""
        self._decoder = decoder
        self._limit = limit
        self._advice = advice
        self._size = BATCH_BYTES

    def begin(self, read: Callable[[int], Window], *, growing: bool) -> tuple[Window, int | None]:
        return self._widen(read, _SMALLEST_WINDOW, 1, growing, self._decoder.begin)

    def cut(self, read: Callable[[int], Window], line: int, *, growing: bool) -> tuple[Window, Piece | None]:
        window, piece = self._widen(read, self._size, line, growing, partial(self._decoder.cut, line=line))
        if piece is not None:
            # A small `batch_size` would otherwise read the same megabytes again for every batch.
            self._size = min(BATCH_BYTES, max(_SMALLEST_WINDOW, 2 * piece.size))
        return window, piece

    def _widen(
        self,
        read: Callable[[int], Window],
        size: int,
        line: int,
        growing: bool,
        decode: Callable[..., T | None],
    ) -> tuple[Window, T | None]:
        while True:
            window = read(size)
            found = decode(window.text, final=window.at_end and not growing) if window.text else None
            if found is not None or window.at_end:
                return window, found
            if size >= self._limit:
                raise FaucetError(
                    f"{self._decoder.place(line)}: this record is longer than "
                    f"{format_size(self._limit)}, the limit; {self._advice}"
                )
            size = min(self._limit, 4 * size)


class Cursor:
    def __init__(self, content: Content, decoder: Decoder, position: FilePosition) -> None:
        self.position = position
        self.unfinished_lines = 0
        """How many whole lines the last call left, as they do not yet make a record."""
        self.at_end = False
        """Whether the last call left nothing."""
        self._content = content
        self._decoder = decoder
        self._windows = Windows(
            decoder, RECORD_LIMIT, "look for a quote that is never closed, or for missing line breaks"
        )
        self._first_record: int | None = None

    def read_schema(self, descriptor: int) -> Schema:
        """Reads the header of a complete file, and gives the columns that it names."""
        self._windows.begin(partial(self._content.window, descriptor, 0, growing=False), growing=False)
        return self._decoder.schema

    def advance(self, descriptor: int, *, growing: bool) -> Poll | None:
        """Reads the next records, or gives None if no whole one is left."""
        status = os.fstat(descriptor)
        before = self.position
        piece = self._next_piece(descriptor, growing)
        if self.position.offset == before.offset:
            return None
        read = self._content.bytes_read(self.position.offset)
        self.position = self.position._replace(
            size=status.st_size, modified=status.st_mtime_ns, read=read, checksum=checksum(descriptor, read)
        )
        if piece is None:
            return Poll(None, self.position.stored())
        return Poll(
            piece.batch if piece.batch and piece.batch.rows else None, self.position.stored(), piece.bad
        )

    def _next_piece(self, descriptor: int, growing: bool) -> Piece | None:
        read = partial(self._content.window, descriptor, growing=growing)
        if self._first_record is None:
            (text, _), self._first_record = self._windows.begin(partial(read, 0), growing=growing)
            if self._first_record is None:
                return None
            if self.position.offset == 0 and self._first_record:
                self._pass(text, self._first_record)
        (text, at_end), piece = self._windows.cut(
            partial(read, self.position.offset), self.position.line + 1, growing=growing
        )
        self.unfinished_lines = 0 if piece else count_lines(text, len(text) - text.endswith(b"\r"))
        self.at_end = at_end and len(text) == (piece.size if piece else 0)
        if piece is not None:
            self._pass(text, piece.size)
        return piece

    def _pass(self, text: bytes, size: int) -> None:
        self.position = self.position._replace(
            offset=self.position.offset + size,
            line=self.position.line + count_lines(text, size),
            mid_line=text[size - 1] not in b"\r\n",
        )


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
            raise self._changed_error(position)
        try:
            self._tracker.keep(self._path, descriptor)
            poll = self._cursor.advance(descriptor, growing=False)
            # Cut short ahead of the cursor, it would seem to end there, perhaps inside a record.
            if os.fstat(descriptor).st_size < position.size or not position.holds_in(descriptor):
                raise self._changed_error(position)
        finally:
            os.close(descriptor)
        if poll is None or self._cursor.at_end:
            self.close()
        return poll or NoData.END

    def close(self) -> None:
        self._cursor = None
        self._tracker.release(self._path)

    def _changed_error(self, position: FilePosition) -> FaucetError:
        return FaucetError(
            f"{self._path} was truncated, rewritten or removed while it was being read, "
            f"after {position.label()}; run again once it is complete"
        )
