"""Writes a table of any SQL database."""

import logging
import pickle
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from faucet_tui.connectors.sql.config import ScopeWindow, SqlSinkConfig
from faucet_tui.connectors.sql.dialect import Dialect, dialect_of
from faucet_tui.connectors.sql.fitting import Fitter, OutgrownError, require_creatable, require_usable
from faucet_tui.connectors.sql.load import Load, Planner
from faucet_tui.connectors.sql.statements import ARRIVAL
from faucet_tui.connectors.sql.table import Table, TableColumn
from faucet_tui.core.errors import FaucetError, RecordError
from faucet_tui.data import schema as types
from faucet_tui.data.batch import Batch
from faucet_tui.data.coerce import as_list
from faucet_tui.data.schema import Schema, holds
from faucet_tui.data.sink import Opening, Sink, Write
from faucet_tui.data.values import cell_text

log = logging.getLogger(__name__)

_MOST_WRITERS = 2
_MOST_ALTERATIONS = 5
"""For one write. One is enough unless something else changes the table at the same time."""


class SqlSink(Sink[Batch]):
    """Each write is one transaction. So is the whole of an overwrite, when it is published.

    A table is created or altered in a transaction of its own, since not every database can roll that back.
    """

    def __init__(self, config: SqlSinkConfig) -> None:
        self._config = config
        self.ordered = config.idempotent
        self.writers = 1 if config.write_mode == "overwrite" else min(_MOST_WRITERS, config.connections or 1)
        self._dialects = [dialect_of(config, writable=True) for _ in range(self.writers)]
        self._spool: _Spool | None = None
        self._to_create = False
        """True only from a start with no table until there is one: a table that goes missing stays so."""
        self._planned: list[TableColumn] = []
        """The columns that an overwrite is to create or alter when it is published."""

    def open(self, opening: Opening) -> None:
        self.close()
        config, dialect = self._config, self._dialects[0]
        if not dialect.exists:
            require_creatable(config, opening)
        with dialect.session():
            table = dialect.describe_table(config)
            if table.columns:
                require_usable(dialect, table, config)
            else:
                require_creatable(config, opening)
            dialect.start_writing()
        self._to_create = not table.columns
        self._sifting = opening.sifting
        self._planner = Planner(config, table, dialect.record_types)
        self._fitter = Fitter(config, opening)
        # An added column takes its type from the first batch that has the field.
        self.ordered = config.idempotent or self._fitter.policy(table).unknown_fields == "add"
        if config.write_mode == "overwrite":
            self._spool = _Spool(dialect.spool_folder)

    def declare(self, schema: Schema) -> None:
        dialect, load = self._dialects[0], self._planner.empty_load(schema)
        with dialect.transaction():
            dialect.take_turn(self._config, "create")
            table = self._table(dialect)
            planned = self._fitter.plan_empty(dialect, table.with_columns(self._planned), load)
            if self._spool:
                self._planned = planned.changes_from(table)
            else:
                self._alter(dialect, table, planned)
        self._to_create = self._to_create and self._spool is not None

    def prepare(self, batch: Batch) -> Batch:
        """Keeps the batch in its own form until it is written, to save memory."""
        if self._sifting:
            self._planner.check(batch)
        return batch

    @property
    def needs_columns(self) -> bool:
        return self._to_create and not self._planned

    def write(self, write: Write[Batch]) -> None:
        dialect = self._dialects[write.lane]
        loads = [load for batch in write.parcels for load in self._planner.loads(batch)]
        if self._spool:
            planned = self._rehearse(dialect, loads)
            self._spool.add(loads)
            self._planned = planned
            return
        for _ in range(_MOST_ALTERATIONS):
            if self._try_to_write(dialect, loads):
                return
            with dialect.transaction():
                dialect.take_turn(self._config, "create")
                table = self._table(dialect)
                self._alter(dialect, table, self._fitter.plan(dialect, table, loads))
            self._to_create = False
        raise self._kept_changing()

    def publish(self) -> None:
        if self._spool is None:
            return
        config, dialect = self._config, self._dialects[0]
        with dialect.transaction():
            for purpose in (*(["create"] if self._planned else []), f"overwrite {config.window or ''}"):
                dialect.take_turn(config, purpose)
            table = self._table(dialect)
            if not table.columns and not self._planned:
                log.warning("%s was not created, as there was no row to take its columns from", table.place)
                return
            self._alter(dialect, table, self._with_planned(table))
            table = dialect.describe_table(config)
            dialect.check_table(table, config)
            dialect.clear(table, config.window)
            try:
                for loads in self._spool:
                    self._load(dialect, table, loads)
            except OutgrownError:
                raise self._kept_changing() from None

    def interrupt(self, lane: int) -> None:
        self._dialects[lane].interrupt()

    def close(self) -> None:
        for dialect in self._dialects:
            dialect.close()
        if self._spool:
            self._spool.close()
        self._spool = None

    def _table(self, dialect: Dialect[Any]) -> Table:
        table = dialect.describe_table(self._config)
        if not table.columns and not self._to_create:
            raise FaucetError(
                f"{table.place} no longer exists: it was dropped or renamed; restore it and retry"
            )
        if table.columns and self._to_create:  # Another run has created it.
            require_usable(dialect, table, self._config)
        return table

    def _try_to_write(self, dialect: Dialect[Any], loads: Sequence[Load]) -> bool:
        """Writes the loads, unless the table must first be created or altered."""
        try:
            with dialect.transaction():
                table = self._table(dialect)
                if not table.columns:
                    return all(load.only_deletes for load in loads)
                self._load(dialect, table, loads)
        except OutgrownError:
            return False
        self._to_create = False
        return True

    def _load(self, dialect: Dialect[Any], table: Table, loads: Sequence[Load]) -> None:
        config = self._config
        greatest: dict[str, int] = {}
        for load in loads:
            fitted = self._fitter.fit(dialect, table, load)
            for name in fitted.names:
                if table[name].numbered and not fitted.only_deletes:
                    written = map(int, filter(None, as_list(fitted.values[name])))
                    greatest[name] = max([greatest.get(name, 0), *written])
            if config.idempotent:
                version = table.get(config.version_column) if config.version_column else None
                key = [table[name].name for name in config.key]
                dialect.merge(table, fitted, key, version.name if version else None)
            elif fitted.names:
                dialect.append(table, fitted)
            else:
                with dialect.rejecting(table, fitted):
                    dialect.append_defaults(table, fitted.rows)
        for name, value in greatest.items():
            dialect.advance_sequence(table, table[name], value)

    def _alter(self, dialect: Dialect[Any], table: Table, planned: Table) -> None:
        """Makes the table as it is planned."""
        if not table.columns:
            dialect.create(planned, self._config, [planned[name].name for name in self._fitter.primary_key])
            return
        for column in planned.changes_from(table):
            if (old := table.get(column.name)) is None:
                log.info("adding the column %r to %s", column.name, table.place)
                statements = dialect.add_sql(table, column)
            else:
                column = _keeping_values(dialect, table, old, column)
                log.info("changing the column %r of %s to %s", column.name, table.place, column.sql_type)
                statements = dialect.alter_sql(table, column)
            for statement in statements:
                dialect.execute(statement)

    def _with_planned(self, table: Table) -> Table:
        """Gives the table as an overwrite is going to make it. What another run has made meanwhile stands."""

        def still_needed(column: TableColumn) -> bool:
            old = table.get(column.name)
            if old is None or old.type == types.Null():
                return old is None or column.type != types.Null()
            return not holds(old.type, column.type) or column.nullable > old.nullable

        policy = self._fitter.policy(table)
        may_change = table.ours or policy.widen or policy.unknown_fields == "add" or policy.relax_missing
        return table.with_columns(filter(still_needed, self._planned)) if may_change else table

    def _rehearse(self, dialect: Dialect[Any], loads: Sequence[Load]) -> list[TableColumn]:
        """Fails now, rather than at the end of an overwrite. Gives the columns to create or alter then."""
        with dialect.transaction():
            table = self._table(dialect)
            planned = self._with_planned(table)
            try:
                self._try_rows(dialect, planned, loads)
            except OutgrownError:
                planned = self._fitter.plan(dialect, planned, loads)
                self._try_rows(dialect, planned, loads)
        return planned.changes_from(table)

    def _try_rows(self, dialect: Dialect[Any], table: Table, loads: Sequence[Load]) -> None:
        if not table.columns:
            raise OutgrownError([])
        for load in loads:
            fitted = self._fitter.fit(dialect, table, load)
            if self._config.window:
                _require_inside(dialect, table, fitted, self._config.window)
            if self._sifting and fitted.names:
                dialect.rehearse(table, fitted)

    def _kept_changing(self) -> FaucetError:
        return FaucetError(f"{self._config.place} was altered while it was being written; try again")


def _keeping_values(dialect: Dialect[Any], table: Table, old: TableColumn, new: TableColumn) -> TableColumn:
    """Gives the column that `old` may become without a change to any value that it holds."""
    name = dialect.quote(old.name)

    def any_row(condition: str) -> bool:
        return bool(dialect.execute(f"SELECT 1 FROM {table.name} WHERE {condition} LIMIT 1"))

    if old.type == types.Null():
        # Another program may have put text into it.
        return replace(old, type=types.String()) if any_row(f"{name} IS NOT NULL") else new
    restored = dialect.converted(dialect.converted(name, old, new), new, old)
    if not holds(new.type, old.type) and any_row(f"{name} IS NOT NULL AND ({restored} = {name}) IS NOT TRUE"):
        raise RecordError(
            f"the {old.sql_type} column {old.name!r} of {table.place} cannot keep a value, and as "
            f"{new.sql_type} it would round those that it has; cast the field, or give the column a type"
        )
    return new


def _require_inside(dialect: Dialect[Any], table: Table, load: Load, window: ScopeWindow) -> None:
    """Rejects a record outside an overwrite's scope, which every run would add again."""
    column = table.get(window.column)
    if column is None or column.name not in load.schema:
        raise load.rejection(0, f"a record has no {window.column!r}, the column of the scope's window")
    alone = replace(load, schema=Schema((column,)), absent={})
    arrival = dialect.quote(ARRIVAL)
    with dialect.rejecting(table, alone):
        staged = dialect.stage(table, alone)
        ((first, outside),) = dialect.execute(
            f"SELECT min({arrival}), min(CASE WHEN ({dialect.inside(column, window)}) IS NOT TRUE "
            f"THEN {arrival} END) FROM {staged} AS excluded"
        )
    if outside is not None:
        row = int(outside) - int(first)
        (value,) = as_list(load.values[column.name][row : row + 1])
        raise load.rejection(
            row,
            f"a record's {window.column!r} is {cell_text(value) or 'null'}, outside the scope of "
            f"{table.place}, which runs from {window.start} to {window.end}; "
            "make the source read the same window",
        )


class _Spool:
    """Keeps an overwrite's rows in a nameless file: no other run sees it, and a killed run leaves none."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._writes = 0
        self._end = 0
        self._file = tempfile.TemporaryFile(dir=folder, buffering=0)  # noqa: SIM115

    def add(self, loads: Sequence[Load]) -> None:
        """Appends one write. What a failed call wrote lies past the end, and the next writes over it."""
        rest = memoryview(pickle.dumps([load.compact() for load in loads]))
        try:
            self._file.seek(self._end)
            while rest:
                rest = rest[self._file.write(rest) :]
        except OSError as error:
            raise FaucetError(f"cannot stage the new rows in {self._folder}: {error.strerror}") from error
        self._end = self._file.tell()
        self._writes += 1

    def __iter__(self) -> Iterator[list[Load]]:
        self._file.seek(0)
        for _ in range(self._writes):
            yield pickle.load(self._file)

    def close(self) -> None:
        self._file.close()
