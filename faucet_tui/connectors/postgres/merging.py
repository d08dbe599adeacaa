"""The statements that upsert or delete the rows which COPY has put into a temporary table."""

import hashlib
from collections.abc import Sequence

from faucet_tui.connectors.postgres.config import PostgresSinkConfig
from faucet_tui.connectors.postgres.kinds import TEXTS
from faucet_tui.connectors.postgres.table import Columns
from faucet_tui.connectors.sql.text import quote, quote_all

_ARRIVAL = quote("faucet-tui arrival")


class Merge:
    """In the statements, `held` is the table and `excluded` the rows that have come."""

    def __init__(self, config: PostgresSinkConfig, table: str, columns: Columns) -> None:
        self._table = table
        self._columns = columns
        self._key = config.key
        self._version = config.version_column
        self._definition = ", ".join(f"{quote(name)} {one.kind.declared}" for name, one in columns.items())
        # One for each layout, kept by the connection: making one for every write would bloat the catalog.
        self.inbox = f"pg_temp.faucet_tui_{hashlib.sha256(self._definition.encode()).hexdigest()[:16]}"

    def empty_inbox(self) -> str:
        return (
            f"CREATE TEMP TABLE IF NOT EXISTS {self.inbox} "
            f"({self._definition}, {_ARRIVAL} bigint GENERATED ALWAYS AS IDENTITY (CACHE 10000)); "
            f"TRUNCATE {self.inbox}"
        )

    def delete(self, names: Sequence[str]) -> list[str]:
        condition = f"{self._same_key()} AND {self._not_older(names)}"
        return [f"DELETE FROM {self._table} AS held USING {self.inbox} AS excluded WHERE {condition}"]

    def upsert(self, names: Sequence[str]) -> list[str]:
        listed, key = quote_all(names), quote_all(self._key)
        newest = "".join(f"{part} DESC NULLS LAST, " for part in self._version_parts("excluded", names))
        # In the order of the key, so that two writers lock rows in the same order.
        latest = (
            f"(SELECT DISTINCT ON ({key}) {listed} FROM {self.inbox} AS excluded "
            f"ORDER BY {key}, {newest}{_ARRIVAL} DESC)"
        )
        changed = [name for name in names if name not in self._key and not self._columns[name].fixed]
        changes = ", ".join(f"{quote(name)} = excluded.{quote(name)}" for name in changed)
        action = f"UPDATE SET {changes} WHERE {self._not_older(names)}" if changed else "NOTHING"
        insert = (
            f"INSERT INTO {self._table} AS held ({listed}) OVERRIDING SYSTEM VALUE "
            f"SELECT * FROM {latest} AS excluded"
        )
        if all(name in names for name, column in self._columns.items() if column.required):
            return [f"{insert} ON CONFLICT ({key}) DO {action}"]
        # NOT NULL is checked before the conflict is found, so rows that exist need an UPDATE of their own.
        absent = f"{insert} WHERE NOT EXISTS (SELECT FROM {self._table} AS held WHERE {self._same_key()})"
        update = (
            f"UPDATE {self._table} AS held SET {changes} FROM {latest} AS excluded "
            f"WHERE {self._same_key()} AND {self._not_older(names)}"
        )
        return [absent, update] if changed else [absent]

    def _same_key(self) -> str:
        return " AND ".join(f"held.{quote(name)} = excluded.{quote(name)}" for name in self._key)

    def _not_older(self, names: Sequence[str]) -> str:
        held, come = (", ".join(self._version_parts(side, names)) for side in ("held", "excluded"))
        return (
            f"(held.{quote(self._version)} IS NULL OR ({come}) >= ({held}))"
            if self._version and held
            else "true"
        )

    def _version_parts(self, side: str, names: Sequence[str]) -> list[str]:
        """What versions sort by. As text, numbers go by size and times by the clock."""
        if not self._version or self._version not in names:
            return []
        version = f"{side}.{quote(self._version)}"
        if self._columns[self._version].kind.base not in TEXTS:
            return [version]
        size = (
            f"CASE WHEN {version} ~ '^[+-]?[0-9]+([.][0-9]+)?$' THEN {version}::numeric "
            f"WHEN {version} ~ '^[0-9]{{4}}-[0-9]{{2}}-[0-9]{{2}}($|[T ][0-9])' "
            f"THEN extract(epoch FROM {version}::timestamptz)::numeric WHEN {version} IS NOT NULL THEN 0 END"
        )
        return [size, f'{version}::text COLLATE "C"']
