"""Moves through one file, a batch of whole records at a time."""

import os
from collections.abc import Callable
from typing import TypeVar

from faucet_tui.connectors.files.content import Content, Window
from faucet_tui.connectors.files.decoder import RECORD_LIMIT, Decoder, Piece, count_lines
from faucet_tui.connectors.files.position import FilePosition, checksum
from faucet_tui.core.errors import FaucetError
from faucet_tui.core.sizes import KIB, format_size
from faucet_tui.data.batch import BATCH_BYTES
from faucet_tui.data.source import Poll

_SMALLEST_WINDOW = 64 * KIB

T = TypeVar("T")


class Cursor:
    def __init__(self, content: Content, decoder: Decoder, position: FilePosition) -> None:
        self.position = position
        self.unfinished_lines = 0
        """How many whole lines the last call left, as they do not yet make a record."""
        self.at_end = False
        """Whether the last call left nothing."""
        self._content = content
        self._decoder = decoder
        self._first_record: int | None = None
        self._window = BATCH_BYTES

    def advance(self, descriptor: int, *, growing: bool) -> Poll | None:
        """The next records, or None if no whole one is left."""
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
        if self._first_record is None:
            (text, _), self._first_record = self._widen(descriptor, 0, _SMALLEST_WINDOW, growing, self._begin)
            if self._first_record is None:
                return None
            if self.position.offset == 0 and self._first_record:
                self._pass(text, self._first_record)
        (text, at_end), piece = self._widen(
            descriptor, self.position.offset, self._window, growing, self._cut
        )
        self.unfinished_lines = 0 if piece else count_lines(text, len(text) - text.endswith(b"\r"))
        self.at_end = at_end and len(text) == (piece.size if piece else 0)
        if piece is not None:
            self._pass(text, piece.size)
            # A small `batch_size` would otherwise read the same megabytes again for every batch.
            self._window = min(BATCH_BYTES, max(_SMALLEST_WINDOW, 2 * piece.size))
        return piece

    def _begin(self, text: bytes, final: bool) -> int | None:
        return self._decoder.begin(text, final=final)

    def _cut(self, text: bytes, final: bool) -> Piece | None:
        return self._decoder.cut(text, self.position.line + 1, final=final)

    def _widen(
        self,
        descriptor: int,
        offset: int,
        size: int,
        growing: bool,
        decode: Callable[[bytes, bool], T | None],
    ) -> tuple[Window, T | None]:
        """Offer `decode` more and more text, until it has enough or there is no more."""
        while True:
            text, at_end = self._content.window(descriptor, offset, size, growing=growing)
            found = decode(text, at_end and not growing) if text else None
            if found is not None or at_end:
                return Window(text, at_end), found
            if size >= RECORD_LIMIT:
                line = self.position.line + 1 if offset else 1
                raise FaucetError(
                    f"{self._decoder.place(line)}: this record is longer than "
                    f"{format_size(RECORD_LIMIT)}, the limit; look for a quote that is never closed, "
                    "or for missing line breaks"
                )
            size = min(RECORD_LIMIT, 4 * size)

    def _pass(self, text: bytes, size: int) -> None:
        self.position = self.position._replace(
            offset=self.position.offset + size,
            line=self.position.line + count_lines(text, size),
            mid_line=text[size - 1] not in b"\r\n",
        )
