"""Explains SQLite's result codes: what happened, and what to do next."""

import sqlite3

_LOCKED = (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED, sqlite3.SQLITE_PROTOCOL)
_MESSAGES = {
    **dict.fromkeys(_LOCKED, "another connection has the database locked; end its transaction"),
    sqlite3.SQLITE_READONLY: "the database is read-only; check the permissions of the file and its folder",
    sqlite3.SQLITE_READONLY_DIRECTORY: (
        "its folder is read-only, and SQLite keeps a journal there, in WAL mode even to read; "
        "check the folder's permissions"
    ),
    sqlite3.SQLITE_FULL: "the disk is full; free some space",
    sqlite3.SQLITE_NOTADB: "the file is not a SQLite database, or is encrypted",
    sqlite3.SQLITE_CORRUPT: "the database is damaged; check it with PRAGMA integrity_check",
    sqlite3.SQLITE_CANTOPEN: "the database cannot be opened; check the path and its permissions",
    sqlite3.SQLITE_IOERR: "the disk reported an error; check that it has space and is healthy",
}


def code_of(error: sqlite3.Error) -> int:
    """Gives the primary result code, which is the low byte of the extended one."""
    return _extended_code(error) & 0xFF


def is_locked(error: sqlite3.Error) -> bool:
    return code_of(error) in _LOCKED


def message_of(error: sqlite3.Error) -> str:
    return _MESSAGES.get(_extended_code(error)) or _MESSAGES.get(code_of(error)) or str(error)


def _extended_code(error: sqlite3.Error) -> int:
    # Errors that Python's module raises itself have none.
    return getattr(error, "sqlite_errorcode", None) or 0
