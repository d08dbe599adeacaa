"""Ends the wait for a Postgres that has stopped answering.

Keepalives cannot tell, since a frozen server's machine still answers them. Nor can a deadline, since a query
may rightly take hours. But a server that is only busy still lets a new connection in.
"""

import os
import re
import socket
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict

from faucet_tui.core.errors import FaucetError, TransientError
from faucet_tui.core.secrets import scrub
from faucet_tui.state.postgres_url import describe, escaped

Connection = psycopg.Connection[tuple[Any, ...]]

# The URL's own parameters win over these. A peer that has vanished is noticed in about half a minute.
_DEFAULTS = {
    "connect_timeout": 10,
    "application_name": "faucet-tui",
    "keepalives_idle": 15,
    "keepalives_interval": 5,
    "keepalives_count": 3,
}

_SETTINGS = {
    # Values travel as text, so their spelling must not depend on how a server or a role is set up.
    "TimeZone": "UTC",
    "DateStyle": "ISO",
    "IntervalStyle": "postgres",
    "extra_float_digits": "3",
    "bytea_output": "hex",
    "array_nulls": "on",
    "xmloption": "content",
    "standard_conforming_strings": "on",
    # The server must notice a machine that has vanished, or its locks would last for hours.
    "tcp_keepalives_idle": "10",
    "tcp_keepalives_interval": "5",
    "tcp_keepalives_count": "3",
}

# With it off, a crash takes back commits that a watermark has already passed (rule 1).
_COMMIT_DURABLY = """SELECT set_config('synchronous_commit', 'local', {})
    WHERE current_setting('synchronous_commit') = 'off'"""

# SQLSTATEs, or their classes, that may pass.
_PASSING = (
    "08",  # connection lost
    "25006",  # read-only, as a demoted primary is during a failover
    "25P03",  # idle in a transaction for too long
    "40",  # deadlock, serialization
    *("53000", "53100", "53200", "53300"),  # out of disk, memory or connections
    "55006",  # object in use
    "55P03",  # lock not available
    "57014",  # cancelled
    *("57P01", "57P02", "57P03", "57P05"),  # shutting down, crashed, starting up, idle for too long
    "58030",  # I/O error
)

# libpq gives no SQLSTATE for a failure to connect, only words.
_REFUSAL = re.compile(
    r"authentication failed|no password supplied|does not exist|pg_hba\.conf|permission denied for"
    r"|not permitted to log in|certificate verify failed|does not match host name|does not support SSL"
    r"|invalid \S+ value|invalid port number|invalid value for parameter|unrecognized configuration parameter"
    r"|no such database|no such user|unsupported startup parameter"  # PgBouncer's
)

QUIET = 20.0
"""Seconds of waiting, after which the server is probed."""

PROBES = 2
"""How many new connections in a row must time out."""


def connect(url: str) -> Connection:
    """In autocommit, and still with the server's own settings. Raises FaucetError."""
    with translating(f"connecting to postgres {describe(url)}"):
        options: dict[str, Any] = {**_DEFAULTS, **conninfo_to_dict(escaped(url)), "client_encoding": "UTF8"}
        # A prepared statement fails once its table's columns change, or a pooler hands out another session.
        return psycopg.connect(autocommit=True, prepare_threshold=None, **options)


def begin(connection: Connection, mode: str) -> None:
    """Our settings last only for the transaction, so a pooler may hand the session on after it."""
    connection.execute(f"BEGIN {mode}; {_setting(_SETTINGS, local=True)}")


def set_up_session(connection: Connection, settings: Mapping[str, str]) -> None:
    """Our settings, and these, for as long as the connection lasts."""
    connection.execute(_setting({**_SETTINGS, **settings}, local=False))


def _setting(settings: Mapping[str, str], *, local: bool) -> str:
    calls = ", ".join(f"set_config('{name}', '{value}', {local})" for name, value in settings.items())
    return f"SELECT {calls}; {_COMMIT_DURABLY.format(local)}"


def translate(error: psycopg.Error, doing: str) -> FaucetError:
    """`doing` starts the message, as in `writing table orders`. What may pass is a TransientError."""
    report = error.diag
    if error.sqlstate:
        passing = error.sqlstate.startswith(_PASSING)
        parts = (report.message_primary or str(error), report.message_detail, report.message_hint)
        words = f"{'; '.join(filter(None, parts))} (SQLSTATE {error.sqlstate})"
    else:
        # libpq follows a cause with an indented question, which our own advice stands in for.
        words = re.sub(r"\n\tIs the server running.*", "", str(error))
        passing = isinstance(error, psycopg.OperationalError) and not _REFUSAL.search(words)
    return (TransientError if passing else FaucetError)(scrub(f"{doing}: {' '.join(words.split())}"))


@contextmanager
def translating(doing: str) -> Iterator[None]:
    """Raises the driver's errors as `translate` gives them."""
    try:
        yield
    except psycopg.Error as error:
        raise translate(error, doing) from error


@contextmanager
def watchdog(connection: psycopg.Connection[Any], *, deadline: float | None = None) -> Iterator[None]:
    """Raises OperationalError from a call that waits in vain. With a `deadline`, nothing is probed."""
    done, given_up = threading.Event(), threading.Event()

    def watch() -> None:
        while not done.wait(deadline or QUIET):
            if deadline or all(_times_out(connection) and not done.is_set() for _ in range(PROBES)):
                given_up.set()
                shut_down(line)
                return

    with duplicate_socket(connection) as line:
        threading.Thread(target=watch, name="postgres-watch", daemon=True).start()
        try:
            yield
        except psycopg.Error as error:
            if given_up.is_set():
                raise psycopg.OperationalError("the server has stopped answering") from error
            raise
        finally:
            done.set()


def duplicate_socket(connection: psycopg.Connection[Any]) -> socket.socket:
    """The connection's socket under a descriptor of its own, which the driver cannot close or reuse."""
    return socket.socket(fileno=os.dup(connection.fileno()))


def shut_down(line: socket.socket) -> None:
    """Whoever waits on it gets an error."""
    with suppress(OSError):
        line.shutdown(socket.SHUT_RDWR)


def _times_out(connection: psycopg.Connection[Any]) -> bool:
    try:
        psycopg.connect(connection.info.dsn, password=connection.info.password).close()
    except psycopg.Error as error:
        return isinstance(error, psycopg.errors.ConnectionTimeout)
    return False
