import marshal
import sqlite3
from collections.abc import Callable
from typing import Any

from faucet_tui.connectors.sql.incremental import Cursor
from faucet_tui.connectors.sql.partitions import REWIND_HINT, earlier_position, label_of, partitions_of
from faucet_tui.connectors.sqlite.config import SqliteSourceConfig
from faucet_tui.connectors.sqlite.connection import Connection
from faucet_tui.connectors.sqlite.query import Query, names_of
from faucet_tui.data.batch import BATCH_BYTES
from faucet_tui.data.row_batch import RowBatch
from faucet_tui.data.source import Feed, NoData, Poll, Position, Reader, Source

_MOST_PER_FETCH = 256


class SqliteSource(Source):
    rewind_hint = REWIND_HINT

    def __init__(self, config: SqliteSourceConfig) -> None:
        self._config = config
        self.resumable = config.continues
        self._partitions = partitions_of(config)
        self._connections: dict[str, Connection] = {}

    def open(self, feed: Feed) -> None:
        # No lock is held from here to the first poll, so a sink on this file can still switch it to WAL.
        connection = self._connect(self._partitions[0])
        self._query = connection.attempt(lambda: Query(self._config, connection.sql))
        feed.assign(self._partitions, last=True)

    def reader(self, partition: str, position: Position | None) -> Reader:
        config = self._config
        return _Reader(
            self._query,
            self._partitions.index(partition),
            Cursor(config.incremental, config.shard, position) if config.incremental else None,
            config.batch_size,
            lambda: self._connect(partition),
        )

    def label(self, position: Position) -> str:
        return label_of(position)

    def seek(self, partition: str, target: str, watermark: Position | None) -> Position | None:
        return earlier_position(target, watermark)

    def interrupt(self) -> None:
        for connection in list(self._connections.values()):
            connection.interrupt()

    def close(self) -> None:
        while self._connections:
            self._connections.popitem()[1].close()

    def _connect(self, partition: str) -> Connection:
        if partition not in self._connections:
            self._connections[partition] = Connection.for_reading(self._config.path)
        return self._connections[partition]


class _Reader(Reader):
    """Steps through one statement, which sees the database as it was at the first poll."""

    def __init__(
        self,
        query: Query,
        shard: int,
        cursor: Cursor | None,
        batch_size: int | None,
        connect: Callable[[], Connection],
    ) -> None:
        self._query = query
        self._shard = shard
        self._cursor = cursor
        self._batch_size = batch_size
        self._connect = connect
        self._rows: sqlite3.Cursor | None = None
        self._count = 0

    def poll(self) -> Poll | NoData:
        connection = self._connect()
        if self._rows is None:
            self._rows = connection.attempt(
                lambda: self._query.run(connection.sql, self._shard, self._cursor)
            )
        rows, size = self._rows, self._batch_size
        values = connection.attempt(lambda: rows.fetchmany(size) if size else _fill(rows), repeat=False)
        if not values:
            return NoData.END
        return Poll(RowBatch(names_of(rows), values), self._advance(values))

    def close(self) -> None:
        # Dropping the statement frees its lock, and unlike closing it works after the source has closed.
        self._rows = None

    def _advance(self, values: list[tuple[Any, ...]]) -> Position:
        if self._cursor is None:
            self._count += len(values)
            return {"rows": self._count}
        # NULLs sort first, then numbers, text and blobs: a batch's two ends show every kind that is amiss.
        for row in (values[0], values[-1]):
            self._cursor.advance(row[self._query.cursor_at])
        return self._cursor.position


def _fill(rows: sqlite3.Cursor) -> list[tuple[Any, ...]]:
    """About BATCH_BYTES of rows, in fetches that are small where rows are large."""
    values: list[tuple[Any, ...]] = []
    size, count = 0, 1
    while size < BATCH_BYTES and (fetched := rows.fetchmany(count)):
        values += fetched
        # marshal is the quickest measure of every cell. Version 2 does not look for repeated objects.
        added = len(marshal.dumps(fetched, 2))
        size += added
        count = max(1, min(4 * count, _MOST_PER_FETCH, count * BATCH_BYTES // (4 * added)))
    return values
