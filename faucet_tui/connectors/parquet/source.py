"""Reads Parquet files, each as one partition."""

import logging
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace

import pyarrow as pa

from faucet_tui.connectors.parquet.columns import common_column, stored_column
from faucet_tui.connectors.parquet.config import ParquetSourceConfig
from faucet_tui.connectors.parquet.reader import LARGEST_ROW, ParquetRows
from faucet_tui.connectors.parquet.storage import Storage, storage_for
from faucet_tui.core.errors import FaucetError, RecordError
from faucet_tui.core.sizes import format_size
from faucet_tui.core.text import nearest
from faucet_tui.data.schema import UNKNOWN, Schema
from faucet_tui.data.source import Feed, Lag, NoData, Poll, Position, Reader, Source
from faucet_tui.data.table_batch import TableBatch
from faucet_tui.data.values import require_distinct

log = logging.getLogger(__name__)

_POSITION_VERSION = 1
_ODD_RATIO = 100


class StorageSource(Source):
    sequential = True

    def __init__(
        self, storage: Storage, columns: list[str] | None, readers: int, batch_size: int | None
    ) -> None:
        self.readers = readers
        self._storage = storage
        self._columns = columns
        self._batch_size = batch_size
        self._ends: dict[str, Position] = {}
        self._ends_at_open: dict[str, Position] = {}
        self._schema = UNKNOWN

    @property
    def schema(self) -> Schema:
        return self._schema

    def open(self, feed: Feed) -> None:
        names = self._storage.names()
        pool = ThreadPoolExecutor(self.readers)
        try:
            schema = UNKNOWN
            for name, own in zip(names, pool.map(self._read_footer, names), strict=True):
                schema = own if schema is UNKNOWN else self._agreed(schema, own, names[0], name)
        finally:
            pool.shutdown(cancel_futures=True)
        self._schema, self._ends_at_open = schema, dict(self._ends)
        feed.assign(names, last=True)

    def reader(self, partition: str, position: Position | None) -> Reader:
        reader = _FileReader(self._storage, partition, position, self._columns, self._batch_size)
        self._ends[partition] = reader.end
        if reader.end == self._ends_at_open.get(partition):
            reader.shared = self._schema
        return reader

    def label(self, position: Position) -> str:
        return f"row {position['row']:,}"

    def lag(self, partition: str, position: Position | None) -> Lag:
        end = self._ends.get(partition)
        return Lag(records=end["row"] - _rows_done(position, end)) if end else Lag()

    def _read_footer(self, name: str) -> Schema:
        with _reading(self._storage.shown(name)):
            file, tag = self._storage.open(name)
            with file:
                parquet = ParquetRows(file)
                self._ends[name] = _position(tag, parquet.rows)
                _warn_if_inflated(self._storage.shown(name), *parquet.most_inflated(self._columns))
                schema, guessed = (
                    self._chosen(self._storage.shown(name), parquet.schema),
                    parquet.int96_columns(),
                )
                return schema.with_columns(replace(one, inferred=one.name in guessed) for one in schema)

    def _chosen(self, path: str, schema: pa.Schema) -> Schema:
        names = self._columns or schema.names
        require_distinct(names)
        for name in names:
            if name not in schema.names:
                near = nearest(name, schema.names)
                hint = f"did you mean {near!r}?" if near else f"it has {', '.join(schema.names)}"
                raise FaucetError(f"{path} has no column {name!r}; {hint}")
        require_distinct([name for name in schema.names if name in names])
        return Schema(tuple(stored_column(schema.field(name)) for name in names))

    def _agreed(self, known: Schema, own: Schema, *files: str) -> Schema:
        if known == own:
            return known
        first, path = map(self._storage.shown, files)
        advice = self._storage.mismatch_advice
        if odd := sorted(set(known.names) ^ set(own.names)):
            raise FaucetError(f"column {odd[0]!r} is in only one of {first} and {path}; {advice}")
        columns = []
        for column in known:
            if (common := common_column(column, own[column.name])) is None:
                raise FaucetError(
                    f"{path} does not agree with the files before it: column {column.name!r} was "
                    f"{column.type} and is now {own[column.name].type}; {advice}"
                )
            columns.append(common)
        return known.with_columns(columns)


class ParquetSource(StorageSource):
    def __init__(self, config: ParquetSourceConfig) -> None:
        storage = storage_for(config.source, may_be_absent=config.may_be_absent)
        super().__init__(storage, config.columns, config.concurrency, config.batch_size)


class _FileReader(Reader):
    def __init__(
        self,
        storage: Storage,
        name: str,
        position: Position | None,
        columns: list[str] | None,
        most: int | None,
    ) -> None:
        self._storage = storage
        self._name = name
        with _reading(storage.shown(name)):
            self._file, self._tag = storage.open(name)
            parquet = ParquetRows(self._file, storage.buffer_size)
        self.end = _position(self._tag, parquet.rows)
        self.shared = UNKNOWN
        """The columns on which all the source's files agree, unless this one has been replaced since."""
        self._row = _rows_done(position, self.end)
        self._batches = parquet.batches(columns, skip=self._row, most_rows=most)

    def poll(self) -> Poll | NoData:
        if self._row == self.end["row"]:
            return NoData.END
        with _reading(self._storage.shown(self._name)):
            try:
                batch = next(self._batches, None)
            finally:
                self._storage.require_unchanged(self._name, self._file, self._tag)
            if batch is None:
                raise pa.ArrowInvalid(f"it ends at row {self._row:,} of {self.end['row']:,}")
            self._row += batch.num_rows
            columns = (self.shared.get(field.name) or stored_column(field) for field in batch.schema)
            return Poll(TableBatch(batch).with_schema(Schema(tuple(columns))), self.end | {"row": self._row})

    def close(self) -> None:
        self._file.close()


def _warn_if_inflated(path: str, stored: int, inflated: int) -> None:
    """Warns of a column that grows hugely when it is decompressed.

    Arrow decompresses a page whole, and the footer does not say how large the pages are.
    """
    if inflated > max(LARGEST_ROW, stored * _ODD_RATIO):
        message = "%s has a column that grows from %s to %s; if that is one page, it needs as much memory"
        log.warning(message, path, format_size(stored), format_size(inflated))


def _position(tag: str, row: int) -> Position:
    return {"version": _POSITION_VERSION, "file": tag, "row": row}


def _rows_done(position: Position | None, end: Position) -> int:
    """Counts the rows before a position, or 0 if the file has changed since."""
    return int(position["row"]) if position and position["file"] == end["file"] else 0


@contextmanager
def _reading(path: str) -> Iterator[None]:
    try:
        yield
    except RecordError as error:
        raise FaucetError(f"{path}: {error}") from None
    except MemoryError:
        raise FaucetError(f"{path} has a page or a row that does not fit in memory") from None
    except (OSError, UnicodeError, pa.ArrowException) as error:
        if number := getattr(error, "errno", None):
            raise FaucetError(f"cannot read {path}: {os.strerror(number)}") from None
        cause = " ".join(str(error).split())
        raise FaucetError(f"{path} is not a whole Parquet file, or is damaged: {cause}") from None
