"""The sink's table: its columns, and the statements that write it."""

from collections.abc import Sequence
from typing import NamedTuple

import duckdb

from faucet_tui.connectors.duckdb.config import DuckdbSinkConfig
from faucet_tui.connectors.duckdb.connection import fold
from faucet_tui.connectors.duckdb.kinds import Kind
from faucet_tui.connectors.sql.text import quote, quote_all, standard_fault
from faucet_tui.connectors.sql.triggers import refuse_cascade
from faucet_tui.connectors.sql.writes import Action, Step, WritePlanner, whole_records
from faucet_tui.core.errors import FaucetError
from faucet_tui.core.text import suggest
from faucet_tui.data.batch import Batch

STAGED = "faucet_tui_rows"
"""The view of the rows to write: `c0`, `c1` and so on, and their order in `place`."""

_FAUCET_COLUMN = "data"
"""Where faucet-stream puts each whole record, unless told otherwise."""


class Column(NamedTuple):
    name: str
    kind: Kind
    required: bool
    """NOT NULL, with no default."""


def place_of(config: DuckdbSinkConfig) -> str:
    return f"table {config.table_name} in {config.path}"


def planner_for(config: DuckdbSinkConfig) -> WritePlanner:
    return WritePlanner(config, place_of(config), fold, standard_fault)


def steps_for(
    config: DuckdbSinkConfig, planner: WritePlanner, columns: dict[str, Column], batch: Batch
) -> list[Step]:
    """Whole records, if the table was made for faucet-stream's default mapping."""
    column = columns.get(_FAUCET_COLUMN)
    if column is None or config.idempotent or "column_mapping" in config.model_fields_set:
        return planner.steps(batch)
    groups = batch.tuples()
    fields = {fold(name) for rows in groups for name in rows.names}
    if column.kind.id == "varchar" and fields.isdisjoint(columns):
        return [whole_records(batch, column.name)]
    return [step for rows in groups for step in planner.steps_of(rows)]


class Table:
    def __init__(self, config: DuckdbSinkConfig, sql: duckdb.DuckDBPyConnection) -> None:
        self._config = config
        self._sql = sql
        *above, table = config.table_name.split(".", 2)
        ((catalog,),) = sql.execute("SELECT current_database()").fetchall()
        self._path = [*[catalog, "main"][: 2 - len(above)], *above, table]
        self._name = ".".join(map(quote, self._path))
        self.columns: dict[str, Column] = {}
        """By folded name, as of the last `look`."""

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns.values()]

    def look(self) -> bool:
        """Read the columns again. False if there is no such table."""
        tables = self._sql.execute("SELECT database_name, schema_name, table_name FROM duckdb_tables()")
        self.columns = {}
        if list(map(fold, self._path)) in [list(map(fold, table)) for table in tables.fetchall()]:
            described = self._sql.execute(f"DESCRIBE {self._name}").fetchall()
            kinds = self._sql.sql(f"FROM {self._name}").types
            for (name, _, nullable, _, default, _), kind in zip(described, kinds, strict=True):
                self.columns[fold(name)] = Column(name, kind, nullable == "NO" and default is None)
        return bool(self.columns)

    def check(self) -> None:
        """Refuse a table that the write mode cannot work on."""
        config = self._config
        if config.write_mode == "overwrite":
            self._refuse_cascade()
        needed = list(config.key) if config.idempotent else []
        if config.version_column and (config.on_unknown_field != "add" or config.write_mode == "delete"):
            needed.append(config.version_column)
        for name in needed:
            if fold(name) not in self.columns:
                raise FaucetError(f"{place_of(config)} has no column {name!r}; {suggest(name, self.names)}")

    def create(self, columns: dict[str, str]) -> None:
        """`columns` gives each name's type."""
        parts = [f"{quote(name)} {declared}" for name, declared in columns.items()]
        if self._config.key and not self._config.json_column:
            for name in self._config.key:
                if fold(name) not in map(fold, columns):
                    raise FaucetError(f"key: the first batch has no field {name!r}; {suggest(name, columns)}")
            parts.append(f"PRIMARY KEY ({quote_all(self._config.key)})")
        self._sql.execute(f"CREATE SCHEMA IF NOT EXISTS {'.'.join(map(quote, self._path[:2]))}")
        self._sql.execute(f"CREATE TABLE {self._name} ({', '.join(parts)})")
        self.look()

    def add(self, name: str, declared: str) -> None:
        self._sql.execute(f"ALTER TABLE {self._name} ADD COLUMN {quote(name)} {declared}")
        self.look()

    def assume(self, name: str, declared: str) -> None:
        self.columns.setdefault(fold(name), Column(name, self._sql.sqltype(declared), required=False))

    def clear(self) -> None:
        self._refuse_cascade()
        self._sql.execute(f"DELETE FROM {self._name}")

    def casts(self, names: Sequence[str]) -> list[str]:
        return [f"CAST(c{at} AS {self.columns[fold(name)].kind})" for at, name in enumerate(names)]

    def statements(self, action: Action, names: Sequence[str]) -> list[str]:
        """They write the staged rows, which have a column for each of `names`."""
        casts = self.casts(names)
        insert = f"INSERT INTO {self._name} ({quote_all(names)}) SELECT"
        if action == "insert":
            return [f"{insert} {', '.join(casts)} FROM {STAGED}"]
        slots = {fold(name): f"c{at}" for at, name in enumerate(names)}
        key = {name: slots[fold(name)] for name in self._config.key}
        same_key = " AND ".join(f"kept.{quote(name)} = given.{slot}" for name, slot in key.items())
        order, not_older = "place DESC", "true"
        if (version := self._config.version_column) and (slot := slots.get(fold(version))):
            old, new = (self._ranked(version, each) for each in (f"kept.{quote(version)}", f"given.{slot}"))
            order = f"{self._ranked(version, slot)} DESC NULLS LAST, place DESC"
            not_older = f"(kept.{quote(version)} IS NULL OR {new} >= {old})"
        typed = ", ".join(f"{cast} AS c{at}" for at, cast in enumerate(casts))
        given = (
            f"(FROM (SELECT {typed}, place FROM {STAGED}) "
            f"QUALIFY row_number() OVER (PARTITION BY {', '.join(key.values())} ORDER BY {order}) = 1)"
            " AS given"
        )
        stale = f"{same_key} AND {not_older}"
        if action == "delete":
            return [f"DELETE FROM {self._name} AS kept USING {given} WHERE {stale}"]
        # Not ON CONFLICT, which needs a unique index, and every NOT NULL column even to update a row.
        changed = [
            f"{quote(name)} = given.c{at}" for at, name in enumerate(names) if f"c{at}" not in key.values()
        ]
        update = f"UPDATE {self._name} AS kept SET {', '.join(changed)} FROM {given} WHERE {stale}"
        absent = f"NOT EXISTS (FROM {self._name} AS kept WHERE {same_key})"
        add = f"{insert} {', '.join(slots.values())} FROM {given} WHERE {absent} ORDER BY place"
        return [update, add] if changed else [add]

    def add_defaults(self, rows: int) -> None:
        """For records that have no fields."""
        self._sql.execute(
            f"INSERT INTO {self._name} ({quote(self.names[0])}) VALUES {', '.join(['(DEFAULT)'] * rows)}"
        )

    def _refuse_cascade(self) -> None:
        """Refuses triggers that cascade. Foreign keys cannot, as DuckDB has no ON DELETE actions."""
        ask = self._sql.execute
        if not ask("FROM duckdb_functions() WHERE function_name = 'duckdb_triggers'").fetchall():
            return
        found = ask(
            "SELECT [database_name, schema_name, table_name], 'trigger ' || trigger_name, "
            "event_manipulation = 'DELETE', event_manipulation = 'INSERT', sql FROM duckdb_triggers()"
        ).fetchall()
        own = [each[1:] for each in found if list(map(fold, each[0])) == list(map(fold, self._path))]
        tables = [name for (name,) in ask("SELECT table_name FROM duckdb_tables()").fetchall()]
        refuse_cascade(place_of(self._config), own, tables)

    def _ranked(self, version: str, value: str) -> str:
        """In a text column too, numbers go by size and times by the clock."""
        if self.columns[fold(version)].kind.id != "varchar":
            return value
        number = f"coalesce(TRY_CAST({value} AS DECIMAL(38, 9)), -1e28::DECIMAL(38, 9))"
        time = f"coalesce(TRY_CAST({value} AS TIMESTAMPTZ), '-infinity')"
        return f"CASE WHEN {value} IS NOT NULL THEN {{'n': {number}, 't': {time}, 's': {value}}} END"
