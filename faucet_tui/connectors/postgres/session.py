"""One connection, made again after any trouble."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psycopg

from faucet_tui.core.errors import RecordError
from faucet_tui.state.postgres_connection import (
    Connection,
    begin,
    connect,
    duplicate_socket,
    shut_down,
    translate,
    watchdog,
)

_CANCEL_SECONDS = 2


class Session:
    def __init__(self, url: str, doing: str) -> None:
        self._url = url
        self._doing = doing
        self._lock = threading.Lock()
        self._connection: Connection | None = None

    @contextmanager
    def using(self) -> Iterator[Connection]:
        """Any error closes the connection, which rolls its transaction back."""
        connection = self._connection
        if connection is None:
            connection = self._connection = connect(self._url)
        try:
            with watchdog(connection):
                yield connection
        except BaseException as error:
            self.close()
            if isinstance(error, psycopg.Error):
                raise translate(error, self._doing) from error
            raise

    @contextmanager
    def transaction(self) -> Iterator[Connection]:
        """A rejected record keeps the connection, as bisecting a batch meets many of them."""
        with self.using() as connection:
            # At a stricter level, what another run committed while we waited for a lock would stay unseen.
            begin(connection, "ISOLATION LEVEL READ COMMITTED")
            try:
                yield connection
            except RecordError as error:
                connection.execute("ROLLBACK")
                rejection = error
            else:
                connection.execute("COMMIT")
                return
        raise rejection

    def interrupt(self) -> None:
        """Asks the server to stop, then cuts the line in case it does not answer."""
        with self._lock:
            if connection := self._connection:
                with suppress(psycopg.Error):
                    connection.cancel_safe(timeout=_CANCEL_SECONDS)
                with suppress(psycopg.Error, OSError), duplicate_socket(connection) as line:
                    shut_down(line)

    def close(self) -> None:
        with self._lock:
            if self._connection:
                self._connection.close()
            self._connection = None
