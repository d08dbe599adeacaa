"""The output of COPY, a batch at a time.

This drives libpq directly, as psycopg's own reader costs several times more for each row.
"""

import selectors
import sys

from psycopg import errors, pq

from faucet_tui.data.batch import BATCH_BYTES
from faucet_tui.state.postgres_link import Connection

_TEXT_BYTES = BATCH_BYTES // 2
"""The text of COPY names no fields, so it about doubles when it becomes JSON."""

_WAITING = 0
_DONE = (pq.ExecStatus.COPY_OUT, pq.ExecStatus.COMMAND_OK)


class CopyStream:
    def __init__(self, connection: Connection, statement: str) -> None:
        self._line = connection.pgconn
        self._selector = selectors.PollSelector()
        self._selector.register(self._line.socket, selectors.EVENT_READ | selectors.EVENT_WRITE)
        self.ended = False
        self._line.send_query_params(statement.encode(), None)
        while self._line.flush():
            self._receive()
        self._selector.modify(self._line.socket, selectors.EVENT_READ)
        self._expect_success()

    def read(self, most_rows: int | None) -> tuple[bytes, int]:
        """Whole lines and their count: `most_rows`, or about a batch. Fewer only at the end."""
        take = self._line.get_copy_data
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
