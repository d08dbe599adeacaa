"""The sink's table, as the catalog describes it."""

from collections.abc import Mapping
from typing import NamedTuple

from psycopg import errors

from faucet_tui.connectors.postgres.config import PostgresSinkConfig
from faucet_tui.connectors.postgres.kinds import Kind, kinds_of
from faucet_tui.connectors.sql.text import quote, quote_all, suggest
from faucet_tui.core.errors import FaucetError
from faucet_tui.state.postgres_link import Connection

_MOST_COLUMNS = 1600
_COLUMNS = """
SELECT attname::text, atttypid, atttypmod, attgenerated <> '', attidentity = 'a',
    attnotnull AND NOT atthasdef AND attidentity = ''
FROM pg_attribute WHERE attrelid = to_regclass(%s) AND attnum > 0 AND NOT attisdropped ORDER BY attnum
"""
_CASCADING = """
SELECT conrelid::regclass::text FROM pg_constraint
WHERE confrelid = to_regclass(%s) AND conrelid <> confrelid AND confdeltype IN ('c', 'n', 'd')
"""


class Column(NamedTuple):
    kind: Kind
    generated: bool
    """Computed from the others, so it cannot be written."""
    fixed: bool
    """An identity that can be inserted but never updated."""
    required: bool


Columns = Mapping[str, Column]


def fold(name: str) -> str:
    """Every name is quoted and none is cut, so Postgres takes no two for one."""
    return name


class Table:
    def __init__(self, config: PostgresSinkConfig) -> None:
        self._config = config
        self.place = f"table {config.table} in postgres {config.database}"
        self.name = ".".join(map(quote, filter(None, (config.schema_, config.table_name))))
        self._kinds: dict[tuple[int, int], Kind] = {}

    def look(self, connection: Connection) -> Columns:
        """Empty if there is no such table."""
        rows = connection.execute(_COLUMNS, [self.name]).fetchall()
        if new := list({row[1:3] for row in rows} - self._kinds.keys()):
            self._kinds.update(zip(new, kinds_of(connection, new), strict=True))
        return {row[0]: Column(self._kinds[row[1:3]], *row[3:]) for row in rows}

    def check(self, connection: Connection, columns: Columns) -> None:
        """Refuse a table that cannot be written as the config says."""
        config = self._config
        named = [
            *(("key", name) for name in config.key if config.idempotent),
            ("version_column", config.version_column),
            ("column_mapping", config.json_column),
            ("scope.window.column", config.window and config.window.column),
        ]
        for setting, name in named:
            if name and name not in columns:
                raise FaucetError(f"{setting}: {self.place} has no column {name!r}; {suggest(name, columns)}")
        if config.idempotent and len(columns) >= _MOST_COLUMNS:
            raise FaucetError(
                f"{config.write_mode} stages rows with one column more than {self.place} has, "
                f"and Postgres allows only {_MOST_COLUMNS:,}; use append or overwrite"
            )
        if config.write_mode == "upsert":
            self._require_unique_key(connection)
        if config.write_mode == "overwrite" and (
            found := connection.execute(_CASCADING, [self.name]).fetchone()
        ):
            raise FaucetError(
                f"overwriting {self.place} would delete or change rows of {found[0]}, whose foreign key "
                "has an ON DELETE action; use upsert"
            )

    def take_turn(self, connection: Connection, purpose: str) -> None:
        """Wait for other runs that are doing the same to this table, until their transactions end."""
        subject = f"faucet-tui {purpose} {self._config.table_name}"
        connection.execute("SELECT pg_advisory_xact_lock(hashtextextended(%s, 0))", [subject])

    def create(self, connection: Connection, types: Mapping[str, str]) -> None:
        parts = [f"{quote(name)} {declared}" for name, declared in types.items()]
        if self._config.key:
            parts.append(f"PRIMARY KEY ({quote_all(self._config.key)})")
        connection.execute(f"CREATE TABLE {self.name} ({', '.join(parts)})")

    def add(self, connection: Connection, name: str, declared: str) -> None:
        connection.execute(f"ALTER TABLE {self.name} ADD COLUMN IF NOT EXISTS {quote(name)} {declared}")

    def _require_unique_key(self, connection: Connection) -> None:
        key = quote_all(self._config.key)
        defaults = ", ".join(["DEFAULT"] * len(self._config.key))
        try:
            connection.execute(
                f"EXPLAIN INSERT INTO {self.name} ({key}) VALUES ({defaults}) ON CONFLICT ({key}) DO NOTHING"
            )
        except errors.InvalidColumnReference:
            raise FaucetError(
                f"upsert needs a unique index on the key of {self.place}: "
                f"CREATE UNIQUE INDEX ON {self.name} ({key})"
            ) from None
