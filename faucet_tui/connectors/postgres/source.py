import threading

from psycopg.errors import ReadOnlySqlTransaction

from faucet_tui.connectors.postgres.batch import CopyBatch
from faucet_tui.connectors.postgres.config import PostgresSourceConfig
from faucet_tui.connectors.postgres.query import Query
from faucet_tui.connectors.postgres.session import Session
from faucet_tui.connectors.postgres.stream import CopyStream, start_copy
from faucet_tui.connectors.sql.partitions import REWIND_HINT, earlier_position, label_of, partitions_of
from faucet_tui.core.errors import FaucetError, TransientError
from faucet_tui.data.source import Feed, NoData, Poll, Position, Reader, Source


class PostgresSource(Source):
    rewind_hint = REWIND_HINT

    def __init__(self, config: PostgresSourceConfig) -> None:
        self._config = config
        self._partitions = partitions_of(config)
        self._sessions = _Sessions(config)
        self.resumable = config.continues
        self.readers = min(len(self._partitions), config.max_connections)

    def open(self, feed: Feed) -> None:
        with self._sessions.first.using() as connection:
            Query(self._config, connection).cursor(None)
            connection.execute("ROLLBACK")
        feed.assign(self._partitions, last=True)

    def reader(self, partition: str, position: Position | None) -> Reader:
        return _Reader(self._config, self._sessions, self._partitions.index(partition), position)

    def label(self, position: Position) -> str:
        return label_of(position)

    def seek(self, partition: str, target: str, watermark: Position | None) -> Position | None:
        return earlier_position(target, watermark)

    def interrupt(self) -> None:
        for session in self._sessions.opened():
            session.interrupt()

    def close(self) -> None:
        for session in self._sessions.opened():
            self._sessions.release(session)


class _Sessions:
    """At most `max_connections` at a time."""

    def __init__(self, config: PostgresSourceConfig) -> None:
        self._config = config
        self._lock = threading.Lock()
        self._taken: set[Session] = set()
        self.first = self._new()
        """The query is checked on this one, and its first reader is spared a login."""

    def take(self) -> Session | None:
        with self._lock:
            if len(self._taken) >= self._config.max_connections:
                return None
            session = self._new() if self.first in self._taken else self.first
            self._taken.add(session)
            return session

    def opened(self) -> set[Session]:
        with self._lock:
            return {self.first, *self._taken}

    def release(self, session: Session) -> None:
        session.close()
        with self._lock:
            self._taken.discard(session)

    def _new(self) -> Session:
        return Session(self._config.connection_url, f"reading {self._config.describe()}")


class _Reader(Reader):
    """Streams one statement, which sees the database as it was at the first poll."""

    def __init__(
        self, config: PostgresSourceConfig, sessions: _Sessions, shard: int, position: Position | None
    ) -> None:
        self._config = config
        self._sessions = sessions
        self._shard = shard
        self._position = position
        self._session: Session | None = None
        self._stream: CopyStream | None = None
        self._count = 0

    def poll(self) -> Poll | NoData:
        if self._stream and self._stream.ended:
            return NoData.END
        self._session = self._session or self._sessions.take()
        if self._session is None:
            return NoData.IDLE
        try:
            return self._read(self._session)
        except BaseException as error:
            self.close()
            if isinstance(error.__cause__, ReadOnlySqlTransaction):
                # For a sink this may be a failover, which passes. Here it is the query's own doing.
                raise FaucetError(f"{error}; a source's query may only read") from error
            if isinstance(error, TransientError) and self._count and not self._config.continues:
                raise TransientError(
                    f"{error}; without `incremental` a read cannot go on from the middle, "
                    "so the next run starts over"
                ) from error
            raise

    def close(self) -> None:
        if self._session:
            self._sessions.release(self._session)
        self._session = None

    def _read(self, session: Session) -> Poll | NoData:
        with session.using() as connection:
            if self._stream is None:
                self._query = Query(self._config, connection)
                self._cursor = self._query.cursor(self._position)
                statement = self._query.copy_statement(self._shard, self._cursor)
                self._stream = start_copy(connection, statement, self._config.batch_size or None)
            text, rows = self._stream.read()
        if self._stream.ended:
            self.close()
        if not rows:
            return NoData.END
        return Poll(CopyBatch(self._query.kinds, text, rows), self._advance(text, rows))

    def _advance(self, text: bytes, rows: int) -> Position:
        self._count += rows
        if self._cursor is None:
            return {"rows": self._count}
        last = CopyBatch(self._query.kinds, text[text.rfind(b"\n", 0, -1) + 1 :], 1)
        self._cursor.advance(last.native().values[0][self._query.cursor_at])
        return self._cursor.position
