"""The sink's table, as the catalog describes it."""

from collections.abc import Mapping
from typing import NamedTuple

from psycopg import errors

from faucet_tui.connectors.postgres.config import PostgresSinkConfig
from faucet_tui.connectors.postgres.kinds import Kind, kinds_of
from faucet_tui.connectors.sql.text import quote, quote_all
from faucet_tui.connectors.sql.triggers import refuse_cascade
from faucet_tui.core.errors import FaucetError
from faucet_tui.core.text import suggest
from faucet_tui.state.postgres_connection import Connection

_MOST_COLUMNS = 1600
_COLUMNS = """
SELECT attname::text, atttypid, atttypmod, attgenerated <> '', attidentity = 'a',
    attnotnull AND NOT atthasdef AND attidentity = ''
FROM pg_attribute WHERE attrelid = to_regclass(%s) AND attnum > 0 AND NOT attisdropped ORDER BY attnum
"""
_CASCADING = """
WITH RECURSIVE emptied AS (
    SELECT unnest(%(deleted)s::text[])::regclass UNION SELECT relid FROM pg_partition_tree(%(table)s)
), fired AS (
    SELECT oid, conparentid FROM pg_constraint
    WHERE confdeltype IN ('c', 'n', 'd') AND confrelid IN (TABLE emptied)
        AND (%(partly)s OR conrelid NOT IN (TABLE emptied))
    -- A partition has a copy of each key, under another name than the one that was declared.
    UNION SELECT up.oid, up.conparentid FROM pg_constraint AS up JOIN fired ON up.oid = fired.conparentid
)
SELECT conname::text, conrelid::regclass::text, confrelid::regclass::text,
    CASE confdeltype WHEN 'c' THEN 'CASCADE' WHEN 'n' THEN 'SET NULL' ELSE 'SET DEFAULT' END
FROM pg_constraint WHERE oid IN (SELECT oid FROM fired) AND conparentid = 0 ORDER BY oid
"""
_TRIGGERS = """
SELECT 'trigger ' || tgname, tgtype & 8 > 0, tgtype & 4 > 0, prosrc
FROM pg_trigger JOIN pg_proc ON pg_proc.oid = tgfoid
WHERE tgrelid = ANY(%(deleted)s::text[]::regclass[]) AND NOT tgisinternal AND tgenabled IN ('O', 'A')
UNION ALL
SELECT 'rule ' || rulename, ev_type = '4', ev_type = '3', pg_get_ruledef(oid)
FROM pg_rewrite WHERE ev_class = %(table)s::regclass AND ev_enabled IN ('O', 'A')
"""
_TABLES = "SELECT relname::text FROM pg_class WHERE relkind IN ('r', 'p', 'f', 'v')"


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
        if config.write_mode == "overwrite":
            self.delete_statement(connection)

    def delete_statement(self, connection: Connection) -> str:
        """Builds the DELETE of the table's own rows, and refuses one that would cascade to others.

        Its plan names the tables behind a view, and locks them against new keys for this transaction.
        """
        found = connection.execute("SELECT relkind FROM pg_class WHERE oid = %s::regclass", [self.name])
        ((kind,),) = found.fetchall()
        # ONLY spares the tables that inherit. A partitioned table has no rows but those of its partitions.
        delete = f"DELETE FROM {'' if kind == 'p' else 'ONLY '}{self.name}"
        ((plans,),) = connection.execute(f"EXPLAIN (VERBOSE, FORMAT JSON) {delete}").fetchall()
        nodes = [
            each["Plan"] for each in plans if "Plan" in each and each["Plan"].get("Operation") == "Delete"
        ]
        targets = [target for node in nodes for target in (node, *node.get("Target Tables", ()))]
        deleted = [f"{quote(each['Schema'])}.{quote(each['Relation Name'])}" for each in targets]
        # Where some rows stay, a table's key to itself reaches them.
        partly = bool(self._config.window) or kind == "v"
        values = {"table": self.name, "deleted": deleted, "partly": partly}
        if cascading := connection.execute(_CASCADING, values).fetchone():
            key, child, parent, action = cascading
            raise FaucetError(
                f"overwriting {self.place} would delete or change other rows of {child}, whose foreign key "
                f"{key} references {parent} ON DELETE {action}; use upsert, or make the key "
                "ON DELETE NO ACTION DEFERRABLE"
            )
        if triggers := connection.execute(_TRIGGERS, values).fetchall():
            refuse_cascade(self.place, triggers, [name for (name,) in connection.execute(_TABLES)])
        return delete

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
