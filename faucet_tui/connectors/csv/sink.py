"""Writes delimited text. The columns are the file's own, or else the fields of the first batch."""

import logging
from collections.abc import Sequence
from typing import BinaryIO, NamedTuple

from faucet_tui.connectors.csv.appending import RowFinder
from faucet_tui.connectors.csv.config import CsvSinkConfig
from faucet_tui.connectors.csv.encoding import Cells, Dialect, cells_of
from faucet_tui.connectors.files.appending import Unchecked
from faucet_tui.connectors.files.members import Bytes, pack
from faucet_tui.connectors.files.sink import FileSink
from faucet_tui.core.errors import RecordError
from faucet_tui.core.text import shorten
from faucet_tui.data.batch import Batch

log = logging.getLogger(__name__)

_MOST_WARNINGS = 100


class Layout(NamedTuple):
    columns: tuple[str, ...]
    dialect: Dialect


class Encoded(NamedTuple):
    """Batches are prepared before the file's layout is certain, so the cells are kept in case it differs."""

    cells: Cells
    rows: int
    layout: Layout
    content: Bytes


class CsvSink(FileSink[Encoded]):
    def __init__(self, config: CsvSinkConfig) -> None:
        super().__init__(config)
        self._config = config
        self._finder = RowFinder(config.delimiter, has_header=config.write_headers)
        self._dialect = Dialect(config.delimiter, config.spreadsheet_safe)
        self._layout: Layout | None = None
        """None while the file has no columns."""
        self._attempted: Layout | None = None
        self._warned_of: set[str] = set()

    def prepare(self, batch: Batch) -> Encoded:
        cells = cells_of(batch)
        return self._encode(cells, batch.rows, self._layout or Layout(tuple(cells), self._dialect))

    def chunks(self, parcels: Sequence[Encoded]) -> Sequence[Bytes]:
        fields = dict.fromkeys(name for parcel in parcels for name in parcel.cells)
        layout = self._attempted = self._layout or Layout(tuple(fields), self._dialect)
        if not layout.columns:
            raise RecordError(f"the first records for {self._path} have no fields to make its columns of")
        chunks = []
        if self._layout is None and self._config.write_headers:
            chunks.append(pack(layout.dialect.header(layout.columns), self._codec))
        for parcel in parcels:
            self._check_fields(parcel.cells, layout.columns)
            fitting = parcel if parcel.layout == layout else self._encode(parcel.cells, parcel.rows, layout)
            chunks.append(fitting.content)
        return chunks

    def written(self) -> None:
        self._layout = self._attempted

    def whole_length(self, end: Unchecked) -> int:
        return self._finder.whole_length(end)

    def adopt(self, content: BinaryIO) -> None:
        if not self._config.write_headers:
            return
        header = self._finder.first_row(content)
        if header is None:
            self._layout = None
            return
        names = self._finder.names(header)
        if self._dialect.spreadsheet_safe:
            names = tuple(map(self._dialect.unguarded, names))
        self._layout = Layout(names, self._dialect._replace(newline=header.newline or "\n"))

    def _encode(self, cells: Cells, rows: int, layout: Layout) -> Encoded:
        return Encoded(
            cells, rows, layout, pack(layout.dialect.rows(cells, layout.columns, rows), self._codec)
        )

    def _check_fields(self, cells: Cells, columns: tuple[str, ...]) -> None:
        known = set(columns)
        unknown = [name for name in cells if name not in known]
        if not unknown:
            return
        listed = shorten(", ".join(map(repr, columns)), 200)
        if len(unknown) == len(cells):
            raise RecordError(
                f"field {unknown[0]!r} has no column in {self._path}, nor has any other of the record's; "
                f"the columns are {listed}. Check `path` and `delimiter`"
            )
        if self._config.on_unknown_field == "error":
            raise RecordError(
                f"field {unknown[0]!r} has no column in {self._path}, whose columns are {listed}; "
                "set `on_unknown_field: warn` to leave it out, or append to a file whose header has it"
            )
        for name in unknown:
            if name not in self._warned_of and len(self._warned_of) < _MOST_WARNINGS:
                self._warned_of.add(name)
                log.warning("field %r has no column in %s, and is left out", name, self._path)
