"""A connection that waits for locks, can be interrupted, and fails in plain words."""

import sqlite3
import string
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from faucet_tui.core.errors import FaucetError, TransientError
from faucet_tui.core.sqlite_errors import code_of, is_locked, message_of

T = TypeVar("T")

LOCK_PATIENCE = 3.0
"""Seconds to wait for a lock before the engine is told, and shows that it is retrying."""

_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)


def fold(name: str) -> str:
    """SQLite ignores the case of ASCII letters in a name, and of no others."""
    return name.lower() if name.isascii() else name.translate(_LOWER)


class Connection:
    def __init__(self, path: Path, doing: str, *, create: bool = False) -> None:
        """`doing` completes "cannot ...", such as `read app.db`."""
        self._doing = doing
        self._reading = False
        self._interrupted = False
        # A run that has timed out closes while a call is still blocked, which the driver does not survive.
        self._in_use = threading.Lock()
        self._closing = threading.Lock()
        uri = f"{path.absolute().as_uri()}?mode={'rwc' if create else 'rw'}"
        # SQLite's own wait for a lock cannot be interrupted, so it is kept short and repeated.
        self.sql = self.attempt(
            lambda: sqlite3.connect(
                uri, uri=True, timeout=0.05, isolation_level=None, check_same_thread=False
            )
        )

    @classmethod
    def for_reading(cls, path: Path) -> "Connection":
        if not path.exists():
            raise FaucetError(f"cannot read {path}: there is no such database; check `database_url`")
        connection = cls(path, f"read {path}")
        # Rather than mode=ro, which leaves -wal and -shm files behind. A read-only file still opens.
        connection.sql.execute("PRAGMA query_only = ON")
        connection._reading = True
        return connection

    def attempt(self, work: Callable[[], T], *, repeat: bool = True) -> T:
        """Do `work`, again while the database is locked. It must leave nothing behind when it fails."""
        self._interrupted = False
        deadline = time.monotonic() + (LOCK_PATIENCE if repeat else 0)
        while True:
            try:
                with self._in_use:
                    return work()
            except sqlite3.Error as error:
                if not is_locked(error) or self._interrupted or time.monotonic() >= deadline:
                    raise self._failure(error) from error
            time.sleep(0.002)

    def transact(self, work: Callable[[], None]) -> None:
        def whole() -> None:
            self.sql.execute("BEGIN IMMEDIATE")
            with self.sql:
                work()
                # SQLite forgets an interrupt that comes between two statements, or two rows of a write.
                if self._interrupted:
                    raise TransientError(f"cannot {self._doing}: interrupted")

        self.attempt(whole)

    def _failure(self, error: sqlite3.Error) -> FaucetError:
        words = message_of(error)
        if code_of(error) == sqlite3.SQLITE_FULL and self._reading:
            words = "the disk for temporary files is full; free some space, or set SQLITE_TMPDIR"
        passing = is_locked(error) or code_of(error) == sqlite3.SQLITE_INTERRUPT
        return (TransientError if passing else FaucetError)(f"cannot {self._doing}: {words}")

    def interrupt(self) -> None:
        self._interrupted = True
        with self._closing, suppress(sqlite3.ProgrammingError):  # closed meanwhile
            self.sql.interrupt()

    def close(self) -> None:
        while not self._in_use.acquire(timeout=0.01):
            self.interrupt()
        with self._closing:
            self.sql.close()
        self._in_use.release()
