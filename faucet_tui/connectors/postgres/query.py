"""The user's query, narrowed to one shard and to the rows past a cursor."""

from collections.abc import Iterator

from psycopg import errors

from faucet_tui.connectors.postgres.config import PostgresSourceConfig
from faucet_tui.connectors.postgres.cursor import TypedCursor
from faucet_tui.connectors.postgres.kinds import INTEGERS, TEXTS, Kind, kinds_of
from faucet_tui.connectors.postgres.statement import bound_statement, literal
from faucet_tui.connectors.sql.text import quote
from faucet_tui.core.errors import FaucetError
from faucet_tui.core.text import suggest
from faucet_tui.data.source import Position
from faucet_tui.data.values import require_distinct
from faucet_tui.state.postgres_connection import Connection, begin


class Query:
    def __init__(self, config: PostgresSourceConfig, connection: Connection) -> None:
        """Checks the query in a new read-only transaction, whose locks keep its columns as they are."""
        self._config = config
        self._connection = connection
        self._text = bound_statement(connection, config.query, config.params)
        self._from = f"FROM ({self._text}) AS q"
        begin(connection, "READ ONLY")
        self.kinds = self._describe()
        self._column = (
            self._find(config.incremental.column, "incremental.column") if config.incremental else ""
        )
        self._key = self._find(config.shard.key, "shard.key") if config.shard else ""

    @property
    def cursor_at(self) -> int:
        return list(self.kinds).index(self._column)

    def cursor(self, position: Position | None) -> TypedCursor | None:
        incremental = self._config.incremental
        if incremental is None:
            return None
        return TypedCursor(incremental, self._config.shard, position, self.kinds[self._column])

    def copy_statement(self, shard: int, cursor: TypedCursor | None) -> str:
        conditions = [*self._in_shard(shard), *self._within_bookmarks()]
        order = ""
        if cursor:
            column = f"q.{quote(self._column)}"
            order = f"ORDER BY {column}"
            self._check_cursor(column, cursor)
            if (start := cursor.start()) is not None:
                conditions.append(f"{column} >= {literal(self._connection, start)}")
        return f"COPY (SELECT * {self._from} WHERE {' AND '.join(conditions) or 'true'} {order}) TO STDOUT"

    def _describe(self) -> dict[str, Kind]:
        try:
            result = self._connection.execute(f"SELECT * {self._from} LIMIT 0").pgresult
        except errors.SyntaxError as error:
            raise FaucetError(
                f"`query` is not a valid SELECT statement: {error.diag.message_primary}"
            ) from error
        assert result
        places = range(result.nfields)
        names = [(result.fname(at) or b"").decode() for at in places]
        if not names:
            raise FaucetError("the query gives no columns; name some after SELECT")
        require_distinct(names)
        kinds = kinds_of(self._connection, [(result.ftype(at), result.fmod(at)) for at in places])
        return dict(zip(names, kinds, strict=True))

    def _find(self, name: str, key: str) -> str:
        if name not in self.kinds:
            raise FaucetError(f"{key}: the query has no column {name!r}; {suggest(name, self.kinds)}")
        return name

    def _in_shard(self, shard: int) -> list[str]:
        """Saved positions are per shard, so how a key picks one must never change."""
        count = self._config.shard.count if self._config.shard else 1
        if count == 1:
            return []
        number, kind = f"q.{quote(self._key)}", self.kinds[self._key]
        if kind.base not in INTEGERS or kind.delimiter:
            number = f"('x' || left(md5({number}::text), 7))::bit(28)::int"
        return [f"coalesce(({number} % {count} + {count}) % {count}, 0) = {shard}"]

    def _within_bookmarks(self) -> Iterator[str]:
        if (bookmarks := self._config.bookmarks) is None:
            return
        yield f"q.{quote(self._column)} > {literal(self._connection, str(bookmarks.after))}"
        if bookmarks.through is not None:
            field = quote(self._find(bookmarks.field, "--bookmark-field"))
            yield f"(q.{field} > {literal(self._connection, str(bookmarks.through))}) IS NOT TRUE"

    def _check_cursor(self, column: str, cursor: TypedCursor) -> None:
        """Refuse rows that no later run would reach."""
        if self._any(f"{column} IS NULL"):
            cursor.check(None)
        saved = str(cursor.value)
        digits = self.kinds[self._column].base in TEXTS and saved.isdecimal()
        if digits and self._any(f"length({column}) <> {len(saved)} AND {column} ~ '^[0-9]+$'"):
            raise cursor.refusal(
                "holds numbers as text, where 10 sorts before 9; "
                "CAST it AS bigint in the query, and run with --restart"
            )

    def _any(self, condition: str) -> bool:
        return bool(self._connection.execute(f"SELECT 1 {self._from} WHERE {condition} LIMIT 1").fetchall())
