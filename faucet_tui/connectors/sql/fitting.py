"""Fits loads to a sink's table, and works out how the table must be created or changed to take them."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from faucet_tui.connectors.sql.config import SqlSinkConfig
from faucet_tui.connectors.sql.dialect import Dialect
from faucet_tui.connectors.sql.load import Load, first_null
from faucet_tui.connectors.sql.table import Table, TableColumn
from faucet_tui.core.errors import FaucetError, RecordError, RefusedError
from faucet_tui.core.text import nearest, shorten, suggest
from faucet_tui.data import schema as types
from faucet_tui.data.coerce import Values
from faucet_tui.data.evolve import AddColumn, Policy, Widen, evolve, mismatches, wider_types
from faucet_tui.data.schema import Column, Schema, common_type, holds
from faucet_tui.data.sink import Opening
from faucet_tui.data.values import CoercionError

log = logging.getLogger(__name__)

_MOST_LISTED = 20


class OutgrownError(Exception):
    """The table cannot take a load until it has these columns, which the policy allows."""

    def __init__(self, columns: Sequence[TableColumn]) -> None:
        self.columns = columns


def require_creatable(config: SqlSinkConfig, opening: Opening) -> None:
    """Raises unless a table that is missing at the start is ours to create."""
    missing = f"{config.place} does not exist"
    if config.write_mode == "delete":
        raise FaucetError(f"{missing}, so there is nothing to delete from; check `table_name`")
    if not config.create_table:
        raise FaucetError(f"{missing}; create it, or set create_table: true")
    if not opening.may_create:
        raise RefusedError(
            f"{missing}, but earlier runs have written rows that would not be read again; "
            "restore it, or start over with --restart",
            ["--restart"],
        )


def require_usable(dialect: Dialect[Any], table: Table, config: SqlSinkConfig) -> None:
    """Refuses a table that cannot be written as the config says."""
    adds = config.on_unknown_field == "add" and config.write_mode != "delete"
    named = [
        *(("key", name) for name in config.key if config.idempotent),
        ("version_column", None if adds else config.version_column),
        ("column_mapping", None if adds else config.json_column),
        ("scope.window.column", config.window and config.window.column),
    ]
    for setting, name in named:
        if name and not table.get(name):
            hint = suggest(name, table.schema.names)
            raise FaucetError(f"{setting}: {table.place} has no column {name!r}; {hint}")
    dialect.check_table(table, config)


class Fitter:
    """Serves one sink, on any of its connections."""

    def __init__(self, config: SqlSinkConfig, opening: Opening) -> None:
        self._config = config
        self._policies = {ours: Policy.for_sink(opening.drift, config, ours=ours) for ours in (False, True)}
        self._first_fields: dict[str, Column] = {}
        """Those of a new table. If a record of the first batch is rejected, the rest come in fragments."""
        self._warned: set[str] = set()

    def policy(self, table: Table) -> Policy:
        return self._policies[table.ours]

    def plan(self, dialect: Dialect[Any], table: Table, loads: Sequence[Load]) -> Table:
        """Gives the table as it must be to take these loads. Raises for a record that it never could."""
        if not table.columns:
            table = self._new_table(dialect, table, loads)
        for load in loads:
            while True:
                try:
                    self.fit(dialect, table, load)
                    break
                except OutgrownError as outgrown:
                    table = table.with_columns(outgrown.columns)
        return self._within_limit(dialect, table)

    def plan_empty(self, dialect: Dialect[Any], table: Table, load: Load) -> Table:
        """As `plan`, before any row. What does not fit is left for the first write to report."""
        if table.columns:
            return table.with_columns(self._evolved(dialect, table, load))
        return self._new_table(dialect, table, [load])

    def fit(self, dialect: Dialect[Any], table: Table, load: Load) -> Load:
        """Gives the load with its values as the table's columns keep them. Raises OutgrownError."""
        if changed := self._evolved(dialect, table, load):
            raise OutgrownError(changed)
        fields = self._written_fields(dialect, table, load)
        columns = [table[field.name] for field in fields]
        fitted = Load(
            load.rows,
            Schema(tuple(columns)),
            {table[field.name].name: self._values(dialect, table, load, field) for field in fields},
            {
                table[field.name].name: load.absent[field.name]
                for field in fields
                if field.name in load.absent
            },
            load.deleted,
            (load, range(load.rows)),
        )
        if self._config.idempotent:  # An empty cell may only now have become null.
            fitted.require_key_values([table[name].name for name in self._config.key], table)
        if relaxed := list(self._relaxed(table, fitted)):
            raise OutgrownError(relaxed)
        for name in self._lost(table, load):
            self._warn(name, "%s has the column %r, but the source has no such field")
        return fitted

    def _new_table(self, dialect: Dialect[Any], table: Table, loads: Sequence[Load]) -> Table:
        config, fields = self._config, self._first_fields
        for load in loads:
            for field in load.schema:
                if not dialect.name_fault(field.name):
                    folded = table.fold(field.name)
                    fields[folded] = _holding_both(fields.get(folded, field), field)
        if config.json_column:
            fields = {table.fold(config.json_column): Column(config.json_column, types.Json())}
        if not fields:
            for load in loads:
                self._written_fields(dialect, table, load)
            raise RecordError(f"cannot create {table.place}: the first records have no fields")
        for name in self.primary_key:
            if table.fold(name) not in fields:
                hint = suggest(name, [field.name for field in fields.values()])
                raise FaucetError(f"key: the source has no field {name!r}; {hint}")
        table = table.with_columns(self._new_column(dialect, field) for field in fields.values())
        return self._within_limit(dialect, table)

    @property
    def primary_key(self) -> list[str]:
        return [] if self._config.json_column else self._config.key

    def _new_column(self, dialect: Dialect[Any], field: Column) -> TableColumn:
        in_key = dialect.fold(field.name) in map(dialect.fold, self.primary_key)
        return dialect.new_column(field, in_key=in_key)

    def _retyped(self, dialect: Dialect[Any], column: TableColumn, field: Column) -> TableColumn:
        new = self._new_column(dialect, field)
        return replace(column, type=new.type, native=new.native, detail=new.detail)

    def _within_limit(self, dialect: Dialect[Any], table: Table) -> Table:
        if len(table.columns) > dialect.max_columns:
            raise FaucetError(
                f"{table.place} would have {len(table.columns):,} columns, and {dialect.title} allows "
                f"{dialect.max_columns:,}; select fewer fields, or set column_mapping to json"
            )
        return table

    def _evolved(self, dialect: Dialect[Any], table: Table, load: Load) -> list[TableColumn]:
        changes = evolve(table.schema, load.schema, self.policy(table), table.fold)
        return self._columns_for(dialect, table, changes)

    def _columns_for(
        self, dialect: Dialect[Any], table: Table, changes: Sequence[AddColumn | Widen]
    ) -> list[TableColumn]:
        """Gives the columns that make these changes, where this database has such columns."""
        columns = []
        for change in changes:
            if isinstance(change, AddColumn):
                if not dialect.name_fault(change.column.name):
                    columns.append(self._new_column(dialect, change.column))
                continue
            old = table[change.column.name]
            new = self._retyped(dialect, old, change.to)
            if new.type != old.type and holds(new.type, old.type) and not old.generated:
                columns.append(new)
        return columns

    def _written_fields(self, dialect: Dialect[Any], table: Table, load: Load) -> list[Column]:
        """Gives the fields that have a column to go to, and applies the policy to the others."""
        policy = self.policy(table).unknown_fields
        unknown = [name for name in load.names if not table.get(name)]
        orphan = _first_orphan(load, unknown)
        lenient = policy in ("warn", "ignore") and orphan is None
        for name in unknown:
            fault = dialect.name_fault(name)
            if fault and (not lenient or name in self._config.key):
                raise load.rejection(
                    load.first_with(name),
                    f"field {shorten(name, 200)!r} can have no column in {table.place}: its name {fault}; "
                    "rename or drop it with a transform",
                )
        if unknown and not lenient:
            row = load.first_with(unknown[0]) if orphan is None else orphan
            raise self._unknown_fields(dialect, table, load, unknown, row)
        for name in unknown if policy == "warn" else ():
            self._warn(name, "%s has no column %r, so that field is left out")
        fields = [field for field in load.schema if table.get(field.name)]
        for field in fields:
            if table[field.name].generated:
                self._warn(field.name, "%s computes the column %r, so that field is left out")
        return [field for field in fields if not table[field.name].generated]

    def _unknown_fields(
        self, dialect: Dialect[Any], table: Table, load: Load, unknown: list[str], row: int
    ) -> FaucetError:
        policy = self.policy(table)
        meant = nearest(unknown[0], set(table.schema.names) - set(load.names))
        hint = f" (did you mean {meant!r}?)" if meant else ""
        ways = "add" if policy.unknown_fields in ("warn", "ignore") else "add or warn"
        message = (
            f"{table.place} has no column {_listed(list(map(repr, unknown)))}{hint}; "
            f"add it, or set on_unknown_field to {ways}{self._report(dialect, table, load)}"
        )
        return (
            FaucetError(message)
            if policy.strict and policy.unknown_fields != "quarantine"
            else load.rejection(row, message)
        )

    def _values(self, dialect: Dialect[Any], table: Table, load: Load, field: Column) -> Values:
        column, policy = table[field.name], self.policy(table)
        try:
            return dialect.fit(load.values, field, column)
        except CoercionError as error:
            wider = self._wider(dialect, load, field, column)
            if wider and policy.widen:
                raise OutgrownError([wider]) from None
            message = (
                f"the {f'{column.sql_type} column'.lstrip()} {column.name!r} of {table.place} {error}"
                f"{self._report(dialect, table, load, wider)}"
            )
            raise (FaucetError(message) if policy.strict else load.rejection(error.row, message)) from None

    def _wider(
        self, dialect: Dialect[Any], load: Load, field: Column, old: TableColumn
    ) -> TableColumn | None:
        """Finds a wider column that keeps the field's values."""
        try:
            for type_ in wider_types(old.type, field, load.values[field.name], dialect.max_precision):
                new = self._retyped(dialect, old, Column(field.name, type_))
                if new.type != old.type and _fits(dialect, load, field, new):
                    return new
        except RecordError:
            pass
        return None

    def _relaxed(self, table: Table, fitted: Load) -> Iterator[TableColumn]:
        policy = self.policy(table)
        if not (policy.relax or policy.relax_missing) or fitted.deleted:
            return
        key = set(map(table.fold, self._config.key))
        for column in table.columns:
            if column.nullable or table.fold(column.name) in key:
                continue
            if column.name not in fitted.schema or column.name in fitted.absent:
                relax = policy.relax_missing and column.required
            else:
                relax = policy.relax and first_null(fitted.values[column.name]) is not None
            if relax:
                yield replace(column, nullable=True)

    def _lost(self, table: Table, load: Load) -> list[str]:
        """Lists the columns that a source with fixed fields does not fill, and that nothing else does."""
        if load.schema.open or load.only_deletes or not table.columns:
            return []
        filled = set(map(table.fold, load.names))
        return [
            column.name
            for column in table.columns
            if table.fold(column.name) not in filled and column.default is None and not column.generated
        ]

    def _report(
        self, dialect: Dialect[Any], table: Table, load: Load, wider: TableColumn | None = None
    ) -> str:
        """Lists every way in which the load and the table differ, with the SQL that would end it."""
        changes = mismatches(table.schema, load.schema, table.fold)
        planned = table.with_columns([*self._columns_for(dialect, table, changes), *filter(None, [wider])])
        differences, statements = [], []
        for column in planned.changes_from(table)[:_MOST_LISTED]:
            if old := table.get(column.name):
                differences.append(f"{column.name!r} needs {column.sql_type}, not {old.sql_type}")
                statements += dialect.alter_sql(table, column)[:1]
            else:
                differences.append(f"{column.name!r} is new")
                statements += dialect.add_sql(table, column)[:1]
        differences += [f"{name!r} is not in the source" for name in self._lost(table, load)[:_MOST_LISTED]]
        if not statements:
            return ""
        listed = f". Source and table differ: {'; '.join(differences)}" if len(differences) > 1 else ""
        return (
            f"{listed}. To change the table, set pipeline.schema.on_drift to evolve, "
            f"or run: {'; '.join(statements)};"
        )

    def _warn(self, name: str, message: str) -> None:
        if name not in self._warned:
            self._warned.add(name)
            log.warning(message, self._config.place, name)


def _holding_both(first: Column, second: Column) -> Column:
    if first.type == second.type:
        return first
    mixed = types.Json() if types.Json() in (first.type, second.type) else types.Variant()
    return Column(first.name, common_type(first.type, second.type) or mixed, inferred=first.inferred)


def _fits(dialect: Dialect[Any], load: Load, field: Column, column: TableColumn) -> bool:
    try:
        dialect.fit(load.values, field, column)
    except CoercionError:
        return False
    return True


def _first_orphan(load: Load, unknown: list[str]) -> int | None:
    """Finds a record that has fields, of which none has a column."""
    known = set(load.names).difference(unknown)
    if not unknown or not known <= load.absent.keys():
        return None
    for row in range(load.rows):
        has_some = any(name not in load.absent or not load.absent[name][row] for name in unknown)
        if has_some and all(load.absent[name][row] for name in known):
            return row
    return None


def _listed(names: list[str]) -> str:
    more = len(names) - _MOST_LISTED
    return ", ".join(names[:_MOST_LISTED]) + (f" and {more:,} more" if more > 0 else "")
