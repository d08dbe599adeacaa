"""The sink's table: its columns, and the statements that write it."""

import sqlite3
from collections.abc import Sequence
from typing import NamedTuple

from faucet_tui.connectors.sql.ordering import version_order
from faucet_tui.connectors.sql.text import quote, quote_all
from faucet_tui.connectors.sql.triggers import cascade_error
from faucet_tui.connectors.sql.writes import Action
from faucet_tui.connectors.sqlite.affinity import Affinity
from faucet_tui.connectors.sqlite.config import SqliteSinkConfig
from faucet_tui.connectors.sqlite.connection import fold
from faucet_tui.core.errors import FaucetError
from faucet_tui.core.text import suggest


class Column(NamedTuple):
    name: str
    declared: str
    affinity: Affinity
    required: bool
    """NOT NULL, with no default."""
    primary: bool


class Table:
    def __init__(self, config: SqliteSinkConfig, sql: sqlite3.Connection, place: str) -> None:
        self._config = config
        self._sql = sql
        self._place = place
        self._name = quote(config.table_name)
        self.columns: dict[str, Column] = {}
        """By folded name, as of the last `look`."""
        sql.create_function("faucet_not_older", 2, lambda new, old: version_order(new) >= version_order(old))

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns.values()]

    def look(self) -> bool:
        """Read the columns again. False if there is no such table."""
        found = self._sql.execute(
            'SELECT name, type, "notnull" AND dflt_value IS NULL, pk FROM pragma_table_info(?)',
            [self._config.table_name],
        ).fetchall()
        self.columns = {
            fold(name): Column(name, declared, self._affinity(declared), bool(required), bool(primary))
            for name, declared, required, primary in found
        }
        return bool(found)

    def check(self) -> None:
        """Refuse a table that the write mode cannot work on."""
        config = self._config
        if config.write_mode == "overwrite":
            self._refuse_cascade()
        if not config.idempotent:
            return
        needed = list(config.key)
        if config.version_column and (config.on_unknown_field != "add" or config.write_mode == "delete"):
            needed.append(config.version_column)
        for name in needed:
            if fold(name) not in self.columns:
                raise FaucetError(f"{self._place} has no column {name!r}; {suggest(name, self.names)}")
        if config.write_mode == "upsert" and set(map(fold, config.key)) not in self._unique_keys():
            index = quote("_".join([config.table_name, *config.key]))
            raise FaucetError(
                f"upsert needs a primary key or unique index on exactly ({', '.join(config.key)}), and "
                f"{self._place} has none; run: CREATE UNIQUE INDEX {index} ON {self._name} "
                f"({quote_all(config.key)})"
            )

    def create(self, columns: dict[str, str]) -> None:
        """`columns` gives each name's declared type."""
        self._require_room(len(columns))
        parts = [f"{quote(name)} {declared}".rstrip() for name, declared in columns.items()]
        if self._config.key and not self._config.json_column:
            for name in self._config.key:
                if fold(name) not in map(fold, columns):
                    raise FaucetError(f"key: the first batch has no field {name!r}; {suggest(name, columns)}")
            parts.append(f"PRIMARY KEY ({quote_all(self._config.key)})")
        self._sql.execute(f"CREATE TABLE {self._name} ({', '.join(parts)})")
        self.look()

    def add(self, name: str, declared: str) -> None:
        self._require_room(len(self.columns) + 1)
        self._sql.execute(f"ALTER TABLE {self._name} ADD COLUMN {quote(name)} {declared}")
        self.look()

    def assume(self, name: str, declared: str) -> None:
        self.columns.setdefault(fold(name), Column(name, declared, Affinity.of(declared), False, False))

    def clear(self) -> None:
        self._refuse_cascade()
        self._sql.execute(f"DELETE FROM {self._name}")

    def statement(self, action: Action, names: Sequence[str]) -> str:
        """Takes a value for each of `names`, in order."""
        if not names:
            return f"INSERT INTO {self._name} DEFAULT VALUES"
        if action == "insert":
            return f"INSERT INTO {self._name} ({quote_all(names)}) VALUES ({', '.join('?' * len(names))})"
        slots = {fold(name): f"?{number}" for number, name in enumerate(names, start=1)}
        same_key = " AND ".join(f"old.{quote(name)} = {slots[fold(name)]}" for name in self._config.key)
        if action == "delete":
            return f"DELETE FROM {self._name} AS old WHERE {same_key} AND {self._not_older(slots)}"
        return self._upsert(names, slots, same_key)

    def _refuse_cascade(self) -> None:
        """Refuses a trigger that deletes or changes rows of a table which the new rows do not write again."""
        refilled = self._written_by(f"INSERT INTO {self._name} DEFAULT VALUES", sqlite3.SQLITE_INSERT)
        for table, trigger in self._written_by(f"DELETE FROM {self._name}", sqlite3.SQLITE_DELETE).items():
            if table not in refilled:
                raise cascade_error(self._place, table, f"trigger {trigger}")

    def _written_by(self, statement: str, action: int) -> dict[str, str]:
        """Compiles `statement`, and names the trigger by which each table gets `action` or an update."""
        written: dict[str, str] = {}

        def note(code: int, table: str | None, _: object, __: object, trigger: str | None) -> int:
            if table and code in (action, sqlite3.SQLITE_UPDATE):
                written[table] = trigger or ""
            return sqlite3.SQLITE_OK

        self._sql.set_authorizer(note)
        try:
            self._sql.execute(f"EXPLAIN {statement}").fetchall()
        finally:
            self._sql.set_authorizer(None)
        return written

    def _require_room(self, columns: int) -> None:
        if columns > (most := self._sql.getlimit(sqlite3.SQLITE_LIMIT_COLUMN)):
            raise FaucetError(
                f"{self._place} would have {columns:,} columns, and SQLite allows {most:,}; "
                "select fewer fields, or set column_mapping to json"
            )

    def _upsert(self, names: Sequence[str], slots: dict[str, str], same_key: str) -> str:
        key = self._config.key
        # NOT NULL is checked before the conflict is seen, so a field that is left out borrows the old value.
        kept = [column.name for name, column in self.columns.items() if column.required and name not in slots]
        borrowed = [f"(SELECT {quote(name)} FROM {self._name} AS old WHERE {same_key})" for name in kept]
        changed = [quote(name) for name in names if fold(name) not in map(fold, key)]
        assignments = ", ".join(f"{name} = excluded.{name}" for name in changed)
        update = f"UPDATE SET {assignments} WHERE {self._not_older(slots)}" if changed else "NOTHING"
        return (
            f"INSERT INTO {self._name} AS old ({quote_all([*names, *kept])}) "
            f"VALUES ({', '.join([*slots.values(), *borrowed])}) ON CONFLICT ({quote_all(key)}) DO {update}"
        )

    def _not_older(self, slots: dict[str, str]) -> str:
        version = self._config.version_column
        if version is None or fold(version) not in slots:
            return "1"
        new, old = slots[fold(version)], f"old.{quote(version)}"
        return (
            f"CASE WHEN typeof({new}) = 'integer' AND typeof({old}) = 'integer' THEN {new} >= {old} "
            f"ELSE faucet_not_older({new}, {old}) END"
        )

    def _unique_keys(self) -> list[set[str]]:
        keys = {"": {name for name, column in self.columns.items() if column.primary}}
        for index, name in self._sql.execute(
            "SELECT list.seq, info.name "
            "FROM pragma_index_list(?) AS list, pragma_index_info(list.name) AS info "
            'WHERE list."unique" AND NOT list.partial',
            [self._config.table_name],
        ):
            keys.setdefault(index, set()).add(fold(name or ""))
        return list(keys.values())

    def _affinity(self, declared: str) -> Affinity:
        if declared.upper() == "ANY":
            # It keeps every value in a STRICT table, and is numeric in any other.
            listed = self._sql.execute(f"PRAGMA table_list({self._name})").fetchall()
            if any(strict for *_, strict in listed):
                return Affinity.NONE
        return Affinity.of(declared)
