"""The user's query, narrowed to one shard and to the rows past a cursor."""

import re
import sqlite3
import zlib
from collections.abc import Iterator
from datetime import date

from faucet_tui.connectors.sql.incremental import Cursor, Value
from faucet_tui.connectors.sql.ordering import instant, is_above
from faucet_tui.connectors.sql.text import bare_statement, column_at, quote
from faucet_tui.connectors.sqlite.config import SqliteSourceConfig
from faucet_tui.connectors.sqlite.connection import fold
from faucet_tui.core.errors import FaucetError
from faucet_tui.core.text import shorten


class Query:
    def __init__(self, config: SqliteSourceConfig, sql: sqlite3.Connection) -> None:
        """Checks the query against the database, reading no rows."""
        self._config = config
        self._text = bare_statement(config.query)
        self._from = f"FROM ({self._text}) AS q"
        self._names = self._describe(sql)
        self.cursor_at = (
            self._find(config.incremental.column, "incremental.column") if config.incremental else 0
        )
        self._key_at = self._find(config.shard.key, "shard.key") if config.shard else 0

    def run(self, sql: sqlite3.Connection, shard: int, cursor: Cursor | None) -> sqlite3.Cursor:
        conditions = [*self._in_shard(sql, shard), *self._within_bookmarks(sql)]
        if cursor is None and not conditions:
            return sql.execute(self._text)
        order = ""
        values: list[Value] = []
        if cursor:
            # Whatever the column's own collation, this is the order in which the cursor compares.
            column = f"{self._column(self.cursor_at)} COLLATE BINARY"
            order = f"ORDER BY {column}"
            if cursor.value is not None:
                self._check_behind(sql, column, cursor)
                condition, values = _past(sql, column, cursor, cursor.value)
                conditions.append(condition)
        return sql.execute(f"SELECT * {self._from} WHERE {' AND '.join(conditions) or 1} {order}", values)

    def _describe(self, sql: sqlite3.Connection) -> list[str]:
        try:
            names = names_of(sql.execute(f"SELECT * {self._from} LIMIT 0"))
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_ERROR:
                raise
            # By itself, the query fails in words that are about what the user wrote.
            sql.execute(f"EXPLAIN {self._text}")
            raise FaucetError("`query` must be a SELECT statement") from None
        # A subquery renames a second `id` to `id:1`. Only running the query itself tells them apart.
        if any(re.search(r":[0-9]+$", name) for name in names):
            seen = set()
            for name in names_of(sql.execute(self._text)):
                if fold(name) in seen:
                    raise FaucetError(f"the query gives two columns named {name!r}; rename one with AS")
                seen.add(fold(name))
        return names

    def _find(self, name: str, key: str) -> int:
        return column_at(self._names, name, key, fold)

    def _column(self, at: int) -> str:
        return f"q.{quote(self._names[at])}"

    def _in_shard(self, sql: sqlite3.Connection, shard: int) -> list[str]:
        count = self._config.shard.count if self._config.shard else 1
        if count == 1:
            return []
        sql.create_function("faucet_hash", 1, _hash, deterministic=True)
        key = self._column(self._key_at)
        number = f"CASE typeof({key}) WHEN 'integer' THEN {key} ELSE faucet_hash({key}) END"
        return [f"({number} % {count} + {count}) % {count} = {shard}"]

    def _within_bookmarks(self, sql: sqlite3.Connection) -> Iterator[str]:
        if (bookmarks := self._config.bookmarks) is None:
            return
        # A NULL is let through, for the cursor to refuse.
        yield f"{self._above(sql, 'faucet_after', self.cursor_at, bookmarks.after)} IS NOT 0"
        if bookmarks.through is not None:
            at = self._find(bookmarks.field, "--bookmark-field")
            yield f"{self._above(sql, 'faucet_through', at, bookmarks.through)} IS NOT 1"

    def _above(self, sql: sqlite3.Connection, name: str, at: int, bound: Value) -> str:
        """SQLite itself would put all text above all numbers, and order times by their spelling."""
        sql.create_function(name, 1, lambda value: is_above(value, bound), deterministic=True)
        column = self._column(at)
        unlike = f"SELECT {column} {self._from} WHERE {column} NOT NULL AND {name}({column}) IS NULL LIMIT 1"
        if found := sql.execute(unlike).fetchall():
            raise FaucetError(
                f"the column {self._names[at]!r} holds {shorten(repr(found[0][0]), 60)}, which cannot be "
                f"compared with the bookmark {bound!r}; give a bookmark of the same kind"
            )
        return f"{name}({column})"

    def _check_behind(self, sql: sqlite3.Connection, column: str, cursor: Cursor) -> None:
        """Refuse new rows that sort before the saved value only because of their type."""
        for (least,) in sql.execute(f"SELECT {column} {self._from} ORDER BY 1 LIMIT 1").fetchall():
            cursor.check(least)
        if isinstance(cursor.value, str) and cursor.value.isdecimal():
            other_width = f"length({column}) != ? AND {column} NOT GLOB '*[^0-9]*'"
            if sql.execute(
                f"SELECT 1 {self._from} WHERE {other_width} LIMIT 1", [len(cursor.value)]
            ).fetchall():
                raise cursor.numbers_as_text()


def names_of(rows: sqlite3.Cursor) -> list[str]:
    return [column[0] for column in rows.description]


def _past(sql: sqlite3.Connection, column: str, cursor: Cursor, saved: Value) -> tuple[str, list[Value]]:
    if not isinstance(saved, str):
        return f"{column} >= ?", [cursor.start_number(saved)]
    time = instant(saved)
    if time is None:
        return f"{column} >= ?", [saved]
    # Times that differ in spelling or offset do not sort by the clock. So the text narrows the rows to
    # the last days, which an index can do, and those before the saved text are compared as times.
    start = cursor.start_time(time)
    sql.create_function("faucet_recent", 1, lambda text: (instant(text) or start) >= start)
    day = date.fromordinal(max(1, start.toordinal() - 2)).isoformat()
    return f"{column} >= ? AND ({column} >= ? OR faucet_recent({column}))", [day, saved]


def _hash(key: float | str | bytes | None) -> int:
    """Saved positions are per shard, so this must never change."""
    if key is None:
        return 0
    if isinstance(key, float) and key.is_integer() and abs(key) < 2**63:
        return int(key)
    return zlib.crc32(key if isinstance(key, bytes) else str(key).encode())
