"""Turns CSV text into batches: by Arrow where much is well, and otherwise record by record."""

from codecs import BOM_UTF8
from itertools import chain, count
from typing import Any

import pyarrow as pa
import pyarrow.compute

from faucet_tui.connectors.csv.config import CsvSourceConfig
from faucet_tui.connectors.csv.grammar import COLUMN_LIMIT, line_end
from faucet_tui.connectors.csv.header import STRAY, TOO_WIDE, UNCLOSED, Header, HeaderReader, unnamed
from faucet_tui.connectors.csv.parsing import RegularBatch, parse
from faucet_tui.connectors.files.decoder import (
    MOST_SIFTED,
    Decoder,
    Piece,
    whole_lines,
    wrong_encoding,
)
from faucet_tui.core.sizes import KIB, MIB
from faucet_tui.core.text import counted
from faucet_tui.data.batch import Batch
from faucet_tui.data.escaping import escaped
from faucet_tui.data.json_batch import JsonBatch
from faucet_tui.data.lines import count_lines
from faucet_tui.data.row_batch import RowBatch
from faucet_tui.data.source import BadRecord
from faucet_tui.data.table_batch import TableBatch

pc: Any = pyarrow.compute

# Below this, setting Arrow up costs more than it saves: that tells on many small files, and in following.
_WORTH_ARROW = 4 * KIB
# Arrow reserves address space of the whole block's size for each column.
_WIDEST_FOR_ARROW = 2000
# As records, the rows of a batch each repeat the columns' names.
_NAMES_IN_A_BATCH = 32 * MIB


class CsvDecoder(Decoder):
    _header: Header

    def __init__(self, path: str, config: CsvSourceConfig) -> None:
        super().__init__(path, config.batch_size or None)
        self._config = config
        # Text that was converted from another encoding already has surrogates for the bytes that it lacks.
        self._stray_bytes = "surrogateescape" if config.encoding.startswith("utf-8") else "surrogatepass"

    def begin(self, text: bytes, *, final: bool) -> int | None:
        start = super().begin(text, final=final)
        header = (
            None if start is None else HeaderReader(self._config, self.place, text, final=final).read(start)
        )
        if header is None:
            return None
        self._header = header
        return header.size

    def cut(self, text: bytes, line: int, *, final: bool) -> Piece | None:
        _, _, grammar, names, spare = self._header
        end = whole_lines(text, final=final)
        most = self._most_rows(text, end)
        # Arrow would drop a BOM that starts a cell at the front of its input.
        for_arrow = end >= _WORTH_ARROW and len(names) <= _WIDEST_FOR_ARROW and not text.startswith(BOM_UTF8)
        if for_arrow and not (most or spare) and grammar.is_regular(text, end, len(names)):
            rows = count_lines(text, end)
            return Piece(end, RegularBatch(pa.py_buffer(text).slice(0, end), rows, grammar, names))
        size = grammar.sound_length(text, end, most) if for_arrow else 0
        if size >= _WORTH_ARROW and (table := self._parse(text, size)) is not None:
            return Piece(size, TableBatch(table))
        return self._sift(text, end, line, final, min(most or MOST_SIFTED, MOST_SIFTED))

    def _most_rows(self, text: bytes, end: int) -> int | None:
        names = self._header.names
        fitting = max(1, _NAMES_IN_A_BATCH // sum(map(len, names)))
        # A row takes a byte for each column at least, which usually saves counting.
        if end <= fitting * len(names) or count_lines(text, end) <= fitting:
            return self._batch_size
        return min(fitting, self._batch_size or fitting)

    def _parse(self, text: bytes, size: int) -> pa.Table | None:
        """None if any record is at fault, or needs a closer look."""
        _, _, grammar, names, spare = self._header
        try:
            table = parse(pa.py_buffer(text).slice(0, size), grammar, names)
        except pa.ArrowInvalid:
            return None
        named = len(names) - spare
        if any(pc.max(pc.binary_length(column)).as_py() for column in table.columns[named:]):
            return None
        if not self._config.keep_empty_rows and len(names) > 1 and _has_empty_row(table):
            return None
        return table.select(range(named))

    def _sift(self, text: bytes, end: int, line: int, final: bool, most: int) -> Piece | None:
        """Sort the good records from the bad. A bad quote costs only the line that its record starts on."""
        grammar = self._header.grammar
        rows: list[list[str]] = []
        bad: list[BadRecord] = []
        start = 0
        while start < end and len(rows) + len(bad) < most:
            outcome: list[str] | str | None = None
            if text[start] in b"\r\n":
                stop = line_end(text, start, end)
            elif (sound := grammar.record_end(text, start, end)) is not None:
                stop, outcome = sound, self._row(text[start:sound].rstrip(b"\r\n"))
            else:
                unclosed = grammar.is_unclosed(text, start, end)
                if unclosed and not final:
                    break
                stop, outcome = line_end(text, start, end), UNCLOSED if unclosed else STRAY
            record = text[start:stop]
            if isinstance(outcome, str):
                raw = escaped(record.rstrip(b"\r\n"), self._stray_bytes)
                bad.append(BadRecord(self.place(line), outcome, raw))
            elif outcome is not None:
                rows.append(outcome)
            line += count_lines(record, len(record))
            start = stop
        return Piece(start, self._batch(rows) if rows else None, bad) if start else None

    def _row(self, record: bytes) -> list[str] | str | None:
        """The cells, or what is wrong with them, or None for a line of blanks."""
        try:
            cells = self._header.grammar.cells(record.decode())
        except UnicodeDecodeError:
            return wrong_encoding(self._config.encoding)
        _, _, grammar, names, spare = self._header
        if not self._config.keep_empty_rows and not record.strip(grammar.delimiter.encode()):
            return None
        if len(cells) > COLUMN_LIMIT:
            return TOO_WIDE
        if len(names) - spare <= len(cells) <= len(names):
            while len(cells) > len(names) - spare and not cells[-1]:
                cells.pop()
            return cells
        if record.isspace():
            return None
        if not self._config.flexible:
            return (
                f"{counted(len(cells), 'cell')}, but line {self._header.line:,} has {len(names):,}; "
                "mend the row, or set `flexible: true` (or `skip_rows`, if that line is a title)"
            )
        taken = {unnamed(index) for index in range(len(names), len(cells))}.intersection(names)
        return (
            f"an extra cell would be named {min(taken)}, as a column is; rename that column"
            if taken
            else cells
        )

    def _batch(self, rows: list[list[str]]) -> Batch:
        names = self._header.names
        named = len(names) - self._header.spare
        if all(len(row) == named for row in rows):
            return RowBatch(names[:named], [tuple(row) for row in rows])
        # A table cannot tell a cell that is missing from one that is null.
        return JsonBatch.from_records(
            [dict(zip(chain(names, map(unnamed, count(len(names)))), row, strict=False)) for row in rows]
        )


def _has_empty_row(table: pa.Table) -> bool:
    """The first column usually settles it."""
    empty = True
    for column in table.columns:
        empty = pc.and_(empty, pc.equal(pc.binary_length(column), 0))
        if not pc.any(empty).as_py():
            return False
    return True
