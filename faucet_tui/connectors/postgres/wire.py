"""The messages of a COPY, as they come over a connection that is not encrypted.

Each is a letter, a length of four bytes that counts itself, and a body. A row is one message.
"""

import re

from psycopg import errors

_HEADER = 5
_ROW, _ERROR, _COMPLETE = b"dEC"
_NEXT_ROW = re.compile(rb"\nd....", re.DOTALL)


class Messages:
    def __init__(self) -> None:
        self._held = bytearray()
        self._rows = 0
        self.ended = False

    def feed(self, received: bytes | memoryview) -> tuple[bytes, int]:
        """The lines that are now whole, and their count. Raises the server's error."""
        held = self._held
        held += received
        text, rows, at = self._leading_rows()
        self._rows += rows
        more = []
        while not self.ended and (end := self._end_of(at)):
            letter, body = held[at], held[at + _HEADER : end]
            if letter == _ROW:
                more.append(body)
                self._rows += 1
            elif letter == _ERROR:
                raise _error_of(bytes(body))
            elif letter == _COMPLETE:
                self._complete(body)
            at = end
        del held[:at]
        return b"".join([text, *more]), rows + len(more)

    def _end_of(self, at: int) -> int | None:
        """Of the message that starts there, if it is whole."""
        end = at + max(_HEADER, 1 + int.from_bytes(self._held[at + 1 : at + _HEADER]))
        return end if end <= len(self._held) else None

    def _leading_rows(self) -> tuple[bytes, int, int]:
        """All but the last at once, if there are only rows: their text, their count, and where they end.

        A row's only newline is its last byte, and it never holds NUL, which every other message does.
        """
        held = self._held
        if self._end_of(0) and held[0] == _ROW and (last := held.rfind(b"\nd\0", _HEADER)) > 0:
            with memoryview(held) as view:
                lines = _NEXT_ROW.split(view[_HEADER:last])
            # What looked like the last row's start may have been part of a length.
            if b"\n" not in lines[-1] and b"\0" not in (text := b"\n".join([*lines, b""])):
                return text, len(lines), last + 1
        return b"", 0, 0

    def _complete(self, tag: bytearray) -> None:
        if tag != b"COPY %d\0" % self._rows:
            said = tag.rstrip(b"\0").decode(errors="replace")
            raise errors.OperationalError(f"{self._rows} rows came, but the server ended with {said!r}")
        self.ended = True


def _error_of(body: bytes) -> errors.Error:
    fields: dict[int, bytes | None] = {field[0]: field[1:] for field in body.split(b"\0") if field}
    report = errors.Diagnostic(fields)
    try:
        kind = errors.lookup(report.sqlstate or "")
    except KeyError:
        kind = errors.DatabaseError
    return kind(report.message_primary or "", info=fields)
