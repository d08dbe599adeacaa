"""Ends the wait for a Postgres that has stopped answering.

Keepalives cannot tell, since a frozen server's machine still answers them. Nor can a deadline, since a query
may rightly take hours. But a server that is only busy still lets a new connection in.
"""

import os
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import psycopg

QUIET = 20.0
"""Seconds of waiting, after which the server is probed."""

PROBES = 2
"""How many new connections in a row must time out."""


@contextmanager
def watched(connection: psycopg.Connection[Any], *, deadline: float | None = None) -> Iterator[None]:
    """Raises OperationalError from a call that waits in vain. With a `deadline`, nothing is probed."""
    done, given_up = threading.Event(), threading.Event()

    def watch() -> None:
        while not done.wait(deadline or QUIET):
            if deadline or all(_times_out(connection) and not done.is_set() for _ in range(PROBES)):
                given_up.set()
                cut(line)
                return

    with line_of(connection) as line:
        threading.Thread(target=watch, name="postgres-watch", daemon=True).start()
        try:
            yield
        except psycopg.Error as error:
            if given_up.is_set():
                raise psycopg.OperationalError("the server has stopped answering") from error
            raise
        finally:
            done.set()


def line_of(connection: psycopg.Connection[Any]) -> socket.socket:
    """The connection's socket under a descriptor of its own, which the driver cannot close or reuse."""
    return socket.socket(fileno=os.dup(connection.fileno()))


def cut(line: socket.socket) -> None:
    """Whoever waits on it gets an error."""
    with suppress(OSError):
        line.shutdown(socket.SHUT_RDWR)


def _times_out(connection: psycopg.Connection[Any]) -> bool:
    try:
        psycopg.connect(connection.info.dsn, password=connection.info.password).close()
    except psycopg.Error as error:
        return isinstance(error, psycopg.errors.ConnectionTimeout)
    return False
