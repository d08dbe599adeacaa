"""A connection that shares its file within the process, can be interrupted, and fails in plain words."""

import re
import string
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa

from faucet_tui.core.duckdb_errors import message_of
from faucet_tui.core.errors import FaucetError, TransientError

_SETTINGS: dict[str, Any] = {"autoinstall_known_extensions": False, "python_enable_replacements": False}
# DuckDB keeps every page that it has read, up to this limit, and spills a larger sort or join to disk.
_READING_MEMORY = "1GiB"
_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)


@dataclass
class _Database:
    root: duckdb.DuckDBPyConnection
    writable: bool
    users: int = 0


# DuckDB lets a process open a file in only one way at a time.
_open: dict[Path, _Database] = {}
_turn = threading.Lock()


def fold(name: str) -> str:
    """DuckDB ignores the case of ASCII letters in a name, and of no others."""
    return name.translate(_LOWER)


def literal(text: str) -> str:
    """For a streamed query: one with bound values is run to its end before it gives a row."""
    return "'" + text.replace("'", "''").replace("\0", "' || chr(0) || '") + "'"


class Connection:
    def __init__(self, path: Path | None, doing: str, *, writable: bool = False) -> None:
        """`doing` completes "cannot ...", such as `read shop.duckdb`. With no path, it is in memory."""
        self._doing = doing
        self._path = path.resolve() if path else None
        self._interrupted = False
        self._closed = False
        self._in_use = threading.Lock()
        self._closing = threading.Lock()
        with self.working(), _turn:
            self._database = self._join(writable)
            self.sql = self._database.root.cursor()
            self._database.users += 1

    @classmethod
    def for_reading(cls, path: Path | None) -> "Connection":
        if path and not path.exists():
            raise FaucetError(f"cannot read {path}: there is no such database; check `database`")
        return cls(path, f"read {path or 'the query'}")

    @contextmanager
    def working(self) -> Iterator[None]:
        self._interrupted = False
        try:
            with self._in_use:
                yield
        except (duckdb.Error, pa.ArrowException, OSError) as error:
            raise self._failure(error) from error

    def attempt(self, work: Callable[[], None]) -> None:
        with self.working():
            work()

    def transact(self, work: Callable[[], None]) -> None:
        with self.working():
            try:
                self.sql.begin()
                work()
                # DuckDB forgets an interrupt that comes between two statements.
                if self._interrupted:
                    raise duckdb.InterruptException
                self.sql.commit()
            except BaseException:
                # No interrupt may reach the rollback. A failed commit has rolled back already.
                with self._closing, suppress(duckdb.Error):
                    self.sql.rollback()
                raise

    def interrupt(self) -> None:
        self._interrupted = True
        with self._closing:
            if not self._closed:
                self.sql.interrupt()

    def close(self) -> None:
        while not self._in_use.acquire(timeout=0.01):
            self.interrupt()
        try:
            with self._closing:
                if not self._closed:
                    self._closed = True
                    self._leave()
        finally:
            self._in_use.release()

    def _join(self, writable: bool) -> _Database:
        if self._path is None:
            return _Database(_connect(None, writable=False), writable=False)
        if self._path not in _open:
            _open[self._path] = _Database(_connect(self._path, writable=writable), writable)
        if writable and not _open[self._path].writable:
            raise TransientError(f"cannot {self._doing}: another part of this run is reading the database")
        return _open[self._path]

    def _leave(self) -> None:
        with _turn:
            self.sql.close()
            self._database.users -= 1
            if not self._database.users:
                if self._path:
                    del _open[self._path]
                self._database.root.close()

    def _failure(self, error: Exception) -> FaucetError:
        words, cannot = message_of(error), f"cannot {self._doing}"
        if self._interrupted:
            return TransientError(f"{cannot}: interrupted")
        if "Could not set lock" in words and "Conflicting lock" in words:
            holder = re.search(r" \(PID \d+\)", words)
            return TransientError(f"{cannot}: another process{holder[0] if holder else ''} has it locked")
        if "Could not set lock" in words and "temporarily unavailable" in words:
            return TransientError(f"{cannot}: another process has it locked")
        if isinstance(error, duckdb.TransactionException) and "conflict" in words.lower():
            return TransientError(f"{cannot}: another part of this run is changing the same rows")
        return FaucetError(f"{cannot}: {words}")


def _connect(path: Path | None, *, writable: bool) -> duckdb.DuckDBPyConnection:
    settings = _SETTINGS if writable else {**_SETTINGS, "memory_limit": _READING_MEMORY}
    root = duckdb.connect(path or ":memory:", read_only=bool(path) and not writable, config=settings)
    root.execute("SET GLOBAL TimeZone = 'UTC'")
    # DuckDB opens a CSV or Parquet file as a view in memory, where written rows would vanish.
    in_memory = "FROM duckdb_databases() WHERE database_name = current_database() AND path IS NULL"
    if writable and root.execute(in_memory).fetchall():
        root.close()
        raise FaucetError(f"{path} is not a DuckDB database; check `database`")
    return root
