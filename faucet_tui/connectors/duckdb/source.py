from contextlib import closing

import pyarrow as pa

from faucet_tui.connectors.duckdb.config import DuckdbSourceConfig
from faucet_tui.connectors.duckdb.connection import Connection
from faucet_tui.connectors.duckdb.query import Query
from faucet_tui.connectors.sql.incremental import Cursor
from faucet_tui.connectors.sql.partitions import REWIND_HINT, earlier_position, label_of, partitions_of
from faucet_tui.data.batch import BATCH_BYTES
from faucet_tui.data.source import Feed, NoData, Poll, Position, Reader, Source
from faucet_tui.data.table_batch import TableBatch

_ROWS_A_FETCH = 2048


class DuckdbSource(Source):
    rewind_hint = REWIND_HINT

    def __init__(self, config: DuckdbSourceConfig) -> None:
        self._config = config
        self.resumable = config.continues
        self._partitions = partitions_of(config)
        self._readers: dict[str, _Reader] = {}

    def open(self, feed: Feed) -> None:
        # The file is let go until the first poll, so that a sink of this run can open it for writing.
        with closing(Connection.for_reading(self._config.path)) as connection, connection.working():
            Query(self._config, connection.sql)
        feed.assign(self._partitions, last=True)

    def reader(self, partition: str, position: Position | None) -> Reader:
        config = self._config
        cursor = Cursor(config.incremental, config.shard, position) if config.incremental else None
        if earlier := self._readers.get(partition):
            earlier.close()
        self._readers[partition] = _Reader(config, self._partitions.index(partition), cursor)
        return self._readers[partition]

    def label(self, position: Position) -> str:
        return label_of(position)

    def seek(self, partition: str, target: str, watermark: Position | None) -> Position | None:
        return earlier_position(target, watermark)

    def interrupt(self) -> None:
        for reader in list(self._readers.values()):
            reader.interrupt()

    def close(self) -> None:
        while self._readers:
            self._readers.popitem()[1].close()


class _Reader(Reader):
    """Streams one statement, which sees the database as it was at the first poll."""

    def __init__(self, config: DuckdbSourceConfig, shard: int, cursor: Cursor | None) -> None:
        self._config = config
        self._shard = shard
        self._cursor = cursor
        self._connection: Connection | None = None
        self._running: tuple[Query, pa.RecordBatchReader] | None = None
        self._ahead: pa.RecordBatch | None = None
        self._count = 0
        self._ended = False

    def poll(self) -> Poll | NoData:
        if self._ended:
            return NoData.END
        connection = self._connection = self._connection or Connection.for_reading(self._config.path)
        with connection.working():
            table = self._next(connection)
        if table is None:
            self.close()
            self._ended = True
            return NoData.END
        self._count += table.num_rows
        return Poll(TableBatch(table), self._cursor.position if self._cursor else {"rows": self._count})

    def interrupt(self) -> None:
        if connection := self._connection:
            connection.interrupt()

    def close(self) -> None:
        # A result that is still referred to keeps the file locked.
        self._running = self._ahead = None
        if connection := self._connection:
            connection.close()

    def _next(self, connection: Connection) -> pa.Table | None:
        if self._running is None:
            connection.sql.execute("BEGIN TRANSACTION READ ONLY")
            query = Query(self._config, connection.sql)
            size = self._config.batch_size or _ROWS_A_FETCH
            self._running = query, query.run(self._shard, self._cursor, size)
        query, stream = self._running
        if not (fetched := self._fetch(stream)):
            return None
        table = query.values(pa.Table.from_batches(fetched))
        if self._cursor:
            query.advance(self._cursor, table)
        return table

    def _fetch(self, stream: pa.RecordBatchReader) -> list[pa.RecordBatch]:
        """`batch_size` rows, or about BATCH_BYTES of them."""
        fetched: list[pa.RecordBatch] = []
        room = BATCH_BYTES
        while room > 0 and (rows := self._ahead or next(stream, None)) is not None:
            if self._config.batch_size:
                return [rows]
            fitting = 1 + room * rows.num_rows // max(1, rows.nbytes)
            fetched.append(rows.slice(0, fitting))
            self._ahead = rows.slice(fitting) if fitting < rows.num_rows else None
            room -= max(1, fetched[-1].nbytes, fetched[-1].num_rows)
        return fetched
