"""Connections to Postgres, and what its errors mean, for the state store, the source and the sink."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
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

# Values travel as text, so their spelling must not depend on how a server or a role is set up.
_SETTINGS = {
    "DateStyle": "ISO, YMD",
    "IntervalStyle": "postgres",
    "extra_float_digits": "3",
    "bytea_output": "hex",
    "standard_conforming_strings": "on",
}

# With it off, a crash takes back commits that a watermark has already passed (rule 1).
_COMMIT_DURABLY = """SELECT set_config('synchronous_commit', 'local', false)
    WHERE current_setting('synchronous_commit') = 'off'"""

# SQLSTATEs, or their classes, that may pass.
_PASSING = (
    "08",  # connection lost
    "25006",  # read-only, as a demoted primary is during a failover
    "25P03",  # idle in a transaction for too long
    "40",  # deadlock, serialization
    "53",  # too many connections, out of memory or disk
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
    r"|invalid \S+ value|invalid port number"
)


def connect(url: str, *, autocommit: bool = True, settings: Mapping[str, str] | None = None) -> Connection:
    """Raises FaucetError. `settings` are more server settings for the session, such as `TimeZone`."""
    session = {**_SETTINGS, **(settings or {})}
    with translating(f"connecting to postgres {describe(url)}"):
        options: dict[str, Any] = {**_DEFAULTS, **conninfo_to_dict(escaped(url)), "client_encoding": "UTF8"}
        connection = psycopg.connect(autocommit=True, **options)
        try:
            connection.execute(
                "SELECT set_config(k, v, false) FROM unnest(%s::text[], %s::text[]) AS setting (k, v)",
                (list(session), list(session.values())),
            )
            connection.execute(_COMMIT_DURABLY)
            connection.autocommit = autocommit
        except BaseException:
            connection.close()
            raise
    return connection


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
