"""The output of COPY, a batch at a time.

psycopg's own reader costs several times more for each row than libpq, and libpq twice what the socket does.
"""

import os
import selectors
import sys
import time
from abc import ABC, abstractmethod

from psycopg import capabilities, errors, pq

from faucet_tui.connectors.postgres.wire import Messages
from faucet_tui.data.batch import BATCH_BYTES
from faucet_tui.state.postgres_connection import Connection

_TEXT_BYTES = BATCH_BYTES // 2
"""The text of COPY names no fields, so it about doubles when it becomes JSON."""

_RECEIVE_BYTES = 256 * 1024
_GATHER_SECONDS = 0.002
_WAITING = 0
_DONE = (pq.ExecStatus.COPY_OUT, pq.ExecStatus.COMMAND_OK)


class CopyStream(ABC):
    """Afterwards the connection is good only for closing."""

    def __init__(self, connection: Connection, statement: str) -> None:
        self._line = connection.pgconn
        self._selector = selectors.PollSelector()
        self._selector.register(self._line.socket, selectors.EVENT_WRITE)
        self.ended = False
        self._line.send_query_params(statement.encode(), None)
        while self._line.flush():
            self._selector.select()
        self._selector.modify(self._line.socket, selectors.EVENT_READ)

    @abstractmethod
    def read(self) -> tuple[bytes, int]:
        """A batch of whole lines, and their count. It is short only at the end."""


def start_copy(connection: Connection, statement: str, most_rows: int | None) -> CopyStream:
    line = connection.pgconn
    may_be_encrypted = line.ssl_in_use or not capabilities.has_used_gssapi() or line.used_gssapi
    if most_rows or may_be_encrypted:
        return _LibpqStream(connection, statement, most_rows)
    return _SocketStream(connection, statement)


class _SocketStream(CopyStream):
    def __init__(self, connection: Connection, statement: str) -> None:
        super().__init__(connection, statement)
        self._messages = Messages()

    def read(self) -> tuple[bytes, int]:
        texts, rows, room = [], 0, _TEXT_BYTES
        while room > 0 and not self.ended:
            text, count = self._messages.feed(self._receive())
            texts.append(text)
            rows += count
            room -= len(text)
            self.ended = self._messages.ended
        return b"".join(texts), rows

    def _receive(self) -> bytes:
        while True:
            try:
                received = os.read(self._line.socket, _RECEIVE_BYTES)
            except BlockingIOError:
                # The server sends 8 KiB at a time. Waking for each would cost more than reading it.
                self._selector.select()
                time.sleep(_GATHER_SECONDS)
                continue
            except OSError as error:
                raise errors.OperationalError(f"the connection was lost: {error.strerror}") from error
            if not received:
                raise errors.OperationalError("the server closed the connection unexpectedly")
            return received


class _LibpqStream(CopyStream):
    def __init__(self, connection: Connection, statement: str, most_rows: int | None) -> None:
        super().__init__(connection, statement)
        self._most_rows = most_rows
        self._expect_success()

    def read(self) -> tuple[bytes, int]:
        take, most_rows = self._line.get_copy_data, self._most_rows
        text = bytearray()
        rows, room = 0, sys.maxsize if most_rows else _TEXT_BYTES
        while room > 0 and rows != most_rows:
            size, row = take(1)
            if size > 0:
                text += row
                room -= size
                rows += 1
            elif size == _WAITING:
                self._receive()
            else:
                self._expect_success()
                self.ended = True
                break
        return bytes(text), rows

    def _receive(self) -> None:
        self._selector.select()
        self._line.consume_input()

    def _expect_success(self) -> None:
        while self._line.is_busy():
            self._receive()
        result = self._line.get_result()
        if result is None:
            raise errors.OperationalError("the server ended the query without an answer")
        if result.status not in _DONE:
            if result.error_field(pq.DiagnosticField.SQLSTATE):
                raise errors.error_from_result(result)
            raise errors.OperationalError(result.error_message.decode(errors="replace"))
