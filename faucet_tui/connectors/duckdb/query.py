"""The user's query, narrowed to one shard and to the rows past a cursor."""

import math
import re
from collections.abc import Iterator
from datetime import UTC, date, datetime
from decimal import Decimal

import duckdb
import pyarrow as pa

from faucet_tui.connectors.duckdb.config import DuckdbSourceConfig
from faucet_tui.connectors.duckdb.connection import fold, literal
from faucet_tui.connectors.duckdb.kinds import MOMENTS, NUMBERS, received, selected
from faucet_tui.connectors.sql.exactness import finite_number
from faucet_tui.connectors.sql.incremental import Cursor, Value
from faucet_tui.connectors.sql.ordering import instant
from faucet_tui.connectors.sql.text import bare_statement, column_at, quote
from faucet_tui.core.errors import FaucetError
from faucet_tui.data.arrow_types import Array
from faucet_tui.data.from_arrow import converting, values_of

_TOKEN = re.compile(
    r"""(?P<blank>\s+|--[^\n]*|/\*.*?\*/)|(?P<tag>\$\w*\$).*?(?P=tag)"""
    r"""|[eE]'(?:\\.|''|[^'\\])*'|'[^']*'|"[^"]*"|\w+|.""",
    re.DOTALL,
)


class Query:
    def __init__(self, config: DuckdbSourceConfig, sql: duckdb.DuckDBPyConnection) -> None:
        """Checks the query against the database, reading no rows."""
        self._config = config
        if [each.type for each in sql.extract_statements(config.query)] != [duckdb.StatementType.SELECT]:
            raise FaucetError("`query` must be exactly one SELECT statement")
        self._rows = sql.sql(bare_statement(config.query, _TOKEN.finditer))
        self._names, self._kinds = self._rows.columns, self._rows.types
        for at, name in enumerate(self._names):
            if self._find(name, "query") != at:
                raise FaucetError(f"the query gives two columns named {name!r}; rename one with AS")
        self._key_at = self._find(config.shard.key, "shard.key") if config.shard else 0
        self._cursor_at = 0
        if config.incremental:
            self._cursor_at = self._find(config.incremental.column, "incremental.column")
            if (kind := self._kinds[self._cursor_at]).id not in {*NUMBERS, *MOMENTS, "varchar"}:
                raise FaucetError(f"incremental.column: it is {kind}; it must hold numbers, times or text")

    def run(self, shard: int, cursor: Cursor | None, rows_at_once: int) -> pa.RecordBatchReader:
        rows = self._rows
        for condition in (*self._in_shard(shard), *self._within_bookmarks()):
            rows = rows.filter(condition)
        if cursor:
            column = self._column(self._cursor_at)
            if cursor.value is not None:
                # A NULL is let through, for the cursor to refuse.
                rows = rows.filter(f"{column} IS NULL OR {self._past(cursor, cursor.value)}")
            # Whatever a text column's collation, the cursor compares its bytes.
            is_text = self._kinds[self._cursor_at].id == "varchar"
            rows = rows.order(f"{f'encode({column})' if is_text else column} ASC NULLS FIRST")
        columns = [f"{selected(self._column(at), kind)} AS c{at}" for at, kind in enumerate(self._kinds)]
        rows = rows.project(", ".join(columns))
        reader: pa.RecordBatchReader = rows.to_arrow_reader(rows_at_once)
        return reader

    def values(self, fetched: pa.Table) -> pa.Table:
        for name, column in zip(self._names, fetched.columns, strict=True):
            _require_times_of_day(name, column)
        return pa.table(list(map(received, fetched.columns, self._kinds)), names=self._names)

    def advance(self, cursor: Cursor, table: pa.Table) -> None:
        """NULLs sort first and NaN last, so a batch's two ends show all that is amiss."""
        column = table.column(self._cursor_at)
        for at in (0, len(column) - 1):
            with converting(self._names[self._cursor_at]):
                (value,) = values_of(column.slice(at, 1))
            if isinstance(value, float) and math.isnan(value):
                raise cursor.refusal("holds NaN; it must hold numbers, times or text")
            cursor.advance(_storable(value))

    def _find(self, name: str, key: str) -> int:
        return column_at(self._names, name, key, fold)

    def _column(self, at: int) -> str:
        return quote(self._names[at])

    def _in_shard(self, shard: int) -> Iterator[str]:
        if self._config.shard and (count := self._config.shard.count) > 1:
            # Saved positions are per shard, and DuckDB's own hash() may change between releases.
            digest = f"md5(CAST({self._column(self._key_at)} AS VARCHAR))"
            yield f"coalesce(CAST('0x' || left({digest}, 8) AS BIGINT), 0) % {count} = {shard}"

    def _past(self, cursor: Cursor, saved: Value) -> str:
        column, kind = self._column(self._cursor_at), self._kinds[self._cursor_at]
        time = instant(saved)
        if isinstance(saved, str) == (kind.id in NUMBERS) or (kind.id in MOMENTS and not time):
            raise cursor.refusal(f"is now {kind}, and the saved value is {saved!r}; run with --restart")
        if not isinstance(saved, str):
            start = cursor.start_number(saved)
            return f"{column} >= {_number(start, kind.id)}" if math.isfinite(start) else "true"
        if time and kind.id in MOMENTS:
            return f"{column} >= {_moment(cursor.start_time(time))}"
        if saved.isdecimal():
            other_width = f"regexp_full_match({column}, '[0-9]+') AND length({column}) != {len(saved)}"
            if self._rows.filter(other_width).project("1").limit(1).fetchall():
                raise cursor.numbers_as_text()
        later = f"encode({column}) >= encode({literal(saved)})"
        if time:  # Times that differ in spelling or offset do not sort by the clock.
            return f"{later} OR TRY_CAST({column} AS TIMESTAMPTZ) >= {_moment(cursor.start_time(time))}"
        return later

    def _within_bookmarks(self) -> Iterator[str]:
        if (bookmarks := self._config.bookmarks) is None:
            return
        yield f"({self._above(self._cursor_at, bookmarks.after)}) IS NOT FALSE"
        if bookmarks.through is not None:
            at = self._find(bookmarks.field, "--bookmark-field")
            yield f"({self._above(at, bookmarks.through)}) IS NOT TRUE"

    def _above(self, at: int, bound: Value) -> str:
        column, kind = self._column(at), self._kinds[at]
        time, number = instant(bound), finite_number(str(bound))
        if time and kind.id in MOMENTS:
            return f"{column} > {_moment(time)}"
        if number is not None and kind.id in NUMBERS:
            return f"{column} > {_number(number, kind.id)}"
        if kind.id != "varchar":
            raise FaucetError(
                f"the column {self._names[at]!r} is {kind}, which cannot be compared with the bookmark "
                f"{bound!r}; give a bookmark of the same kind"
            )
        if time:
            return f"CAST({column} AS TIMESTAMPTZ) > {_moment(time)}"
        if number is not None:
            return f"CAST({column} AS DECIMAL(38, 12)) > {number:f}"
        return f"encode({column}) > encode({literal(str(bound))})"


def _require_times_of_day(name: str, column: Array) -> None:
    """Arrow has no 24:00:00, and would turn it into 00:00:00."""
    try:
        if "time64[" in str(column.type):
            column.validate(full=True)
    except pa.ArrowInvalid:
        raise FaucetError(f"the column {name!r} holds the time 24:00:00; CAST it AS VARCHAR") from None


def _number(number: float | Decimal, kind: str) -> str:
    digits = f"{Decimal(str(number)):f}"
    return f"CAST('{digits}' AS {kind})" if kind in ("float", "double") else digits


def _moment(time: datetime) -> str:
    """The connection's zone is UTC."""
    return f"TIMESTAMP '{time.astimezone(UTC).replace(tzinfo=None)}'"


def _storable(value: object) -> object:
    """As JSON that sorts as the value does, and is never above it."""
    if isinstance(value, datetime):
        return value.isoformat(timespec="microseconds")
    if isinstance(value, date):
        return value.isoformat()
    if not isinstance(value, Decimal):
        return value
    if value == value.to_integral_value():
        return int(value)
    near = float(value)
    return near if Decimal(repr(near)) <= value else math.nextafter(near, -math.inf)
