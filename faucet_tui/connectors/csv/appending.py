"""What must be known of a CSV file to add to it: its first row, and where its last whole row ends."""

import csv
import io
import re
from codecs import BOM_UTF8
from collections import Counter
from typing import BinaryIO, NamedTuple

from faucet_tui.connectors.files.appending import LONGEST_TORN_RECORD, Unchecked
from faucet_tui.connectors.files.members import DamagedError, unpacked
from faucet_tui.core.sizes import MIB, format_size


class FirstRow(NamedTuple):
    text: bytes
    newline: str
    """Empty if the file ends first."""


class RowFinder:
    """Rows as CSV readers see them: a quote opens a quoted cell only at the start of a cell."""

    def __init__(self, delimiter: str, *, has_header: bool) -> None:
        self._has_header = has_header
        self._delimiter = delimiter
        mark = re.escape(delimiter).encode()
        # Atomic groups, since possessive repeats of a group match wrongly before Python 3.11.5.
        cell = rb'(?:"(?>(?:[^"]++|"")*)"|(?!"))[^%b\n]*+' % mark
        cells = rb"(?>(?:%b%b)*)%b" % (cell, mark, cell)
        self._cell = re.compile(cell + mark)
        self._unended_row = re.compile(cells)
        self._first_row = re.compile(rb"[\r\n]*+(%b)(\n?)" % cells)
        self._rows = re.compile(rb"(?:(?>%b)\n)*" % cells)

    def first_row(self, content: BinaryIO) -> FirstRow | None:
        """None if there is no row, or its quote is still open."""
        head = b""
        while block := content.read(max(io.DEFAULT_BUFFER_SIZE, len(head))):
            head += block
            found = self._first_row.match(head.removeprefix(BOM_UTF8))
            if found and found[2]:
                return FirstRow(found[1].removesuffix(b"\r"), "\r\n" if found[1].endswith(b"\r") else "\n")
            if len(head) > LONGEST_TORN_RECORD:
                raise DamagedError(f"its first row is longer than {format_size(LONGEST_TORN_RECORD)}")
        found = self._first_row.fullmatch(head.removeprefix(BOM_UTF8))
        return FirstRow(found[1].removesuffix(b"\r"), "") if found and found[1] else None

    def names(self, header: FirstRow) -> tuple[str, ...]:
        try:
            names = tuple(next(csv.reader([header.text.decode()], delimiter=self._delimiter)))
        except UnicodeDecodeError:
            raise DamagedError("its header is not UTF-8 text") from None
        except csv.Error:
            raise DamagedError("its first line is not a CSV header ended by LF or CRLF") from None
        if repeated := [name for name, count in Counter(names).items() if count > 1]:
            raise DamagedError(f"its header has {repeated[0]!r} twice")
        return names

    def whole_length(self, end: Unchecked) -> int:
        with unpacked(end.file, 0, None) as content:
            first = self.first_row(content)
        if first and b"\0" in first.text.rstrip(b"\0"):
            raise DamagedError("it is not UTF-8 text")
        if first and first.newline and self._has_header:
            self.names(first)  # Nothing is cut from a file that will be refused.
        rest = self._after_last_row(end)
        width = self._width(first.text) if first else 1
        if self._unended_row.fullmatch(rest):
            torn = end.interrupted or self._width(rest) < width or rest.endswith(b"\0")
            return end.size - len(rest) if torn else end.size
        # Whole rows after an open quote are more likely someone's data than one cell's text.
        lines = rest.split(b"\n")[1:-1]
        if not end.interrupted and any(first is None or self._width(line) == width for line in lines):
            raise DamagedError(f"a quote in the row at byte {end.size - len(rest):,} is never closed")
        return end.size - len(rest)

    def _after_last_row(self, end: Unchecked) -> bytes:
        """Only reading from the start tells a row's end from a line break inside quotes."""
        end.file.seek(end.start)
        rest = end.file.read(len(BOM_UTF8)).removeprefix(b"" if end.start else BOM_UTF8)
        while True:
            block = end.file.read(max(MIB, len(rest)))
            rest += block
            rows = self._rows.match(rest) if b'"' in rest else None
            rest = rest[rows.end() if rows else rest.rfind(b"\n") + 1 :]
            if not block:
                return rest
            if len(rest) > LONGEST_TORN_RECORD:
                raise DamagedError(f"the row at byte {end.file.tell() - len(rest):,} never ends")

    def _width(self, row: bytes) -> int:
        width, at = 1, 0
        while found := self._cell.match(row, at):
            width, at = width + 1, found.end()
        return width
