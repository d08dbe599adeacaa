"""Writes a table of any SQL database."""

import logging
import pickle
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from faucet_tui.connectors.sql.config import ScopeWindow, SqlSinkConfig
from faucet_tui.connectors.sql.dialect import Dialect, dialect_of
from faucet_tui.connectors.sql.fitting import (
    Fitter,
    OutgrownError,
    keeps_stored_values,
    require_creatable,
    require_usable,
)
from faucet_tui.connectors.sql.load import Load, Planner
from faucet_tui.connectors.sql.statements import ARRIVAL
from faucet_tui.connectors.sql.table import Table
from faucet_tui.core.errors import FaucetError, RecordError, TransientError
from faucet_tui.data import schema as types
from faucet_tui.data.batch import Batch
from faucet_tui.data.coerce import as_list
from faucet_tui.data.schema import Column, Schema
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

    retries_start_over = True

    def __init__(self, config: SqlSinkConfig) -> None:
        self._config = config
        self.ordered = config.idempotent
        self.writers = 1 if config.write_mode == "overwrite" else min(_MOST_WRITERS, config.connections or 1)
        self._dialects = [dialect_of(config, writable=True) for _ in range(self.writers)]
        self._spool: _Spool | None = None
        self._to_create = False
        """True only from a start with no table until there is one: a table that goes missing stays so."""
        self._declared: Load | None = None
        self._planned: Table | None = None
        """The table as an overwrite is to make it when it is published."""
        self._altering = False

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
            if self._spool:
                self._planned = self._fitter.plan_empty(dialect, self._table(dialect), load)
                self._declared = load
                return
            dialect.take_turn(self._config, "create")
            self._alter(dialect, self._fitter.plan_empty(dialect, self._table(dialect), load))
        self._to_create = False

    def prepare(self, batch: Batch) -> Batch:
        """Keeps the batch in its own form until it is written, to save memory."""
        if self._sifting:
            self._planner.check(batch)
        return batch

    @property
    def needs_columns(self) -> bool:
        return self._to_create and self._planned is None

    def write(self, write: Write[Batch]) -> None:
        dialect = self._dialects[write.lane]
        loads = [load for batch in write.parcels for load in self._planner.loads(batch)]
        if self._spool:
            planned = self._rehearse(dialect, self._spool, loads)
            self._spool.add(loads)
            self._planned = planned
            return
        for _ in range(_MOST_ALTERATIONS):
            if self._try_to_write(dialect, loads):
                return
            with dialect.transaction():
                dialect.take_turn(self._config, "create")
                self._alter(dialect, self._fitter.plan(dialect, self._table(dialect), loads))
            self._to_create = False
        raise self._kept_changing()

    def publish(self) -> None:
        if self._spool is None:
            return
        config, dialect = self._config, self._dialects[0]
        with dialect.transaction():
            dialect.take_turn(config, f"overwrite {config.window or ''}")
            planned = self._plan_of_overwrite(dialect, self._spool)
            if planned.changes:
                dialect.take_turn(config, "create")
                planned = self._plan_of_overwrite(dialect, self._spool)
                self._alter(dialect, planned)
            if not planned.columns:
                log.warning("%s was not created, as there was no row to take its columns from", planned.place)
                return
            dialect.hold_columns(config)
            table = dialect.describe_table(config)
            dialect.check_table(table, config)
            dialect.clear(table, config.window)
            try:
                for loads in self._spool.writes():
                    self._load(dialect, table, loads)
            except OutgrownError:
                raise self._kept_changing() from None

    def progress(self, lane: int) -> int:
        # An ALTER that has its lock takes as long as the table is large, and every lane waits for it.
        return -time.monotonic_ns() if self._altering else self._dialects[lane].progress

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
                dialect.hold_columns(self._config)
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
        for load in loads:
            fitted = self._fitter.fit(dialect, table, load)
            numbered = [name for name in fitted.names if table[name].numbered and not fitted.only_deletes]
            # A sequence does not roll back, so it moves last, unless some of these records draw from it.
            _advance_sequences(dialect, table, fitted, [name for name in numbered if name in fitted.absent])
            if config.idempotent:
                version = table.get(config.version_column) if config.version_column else None
                key = [table[name].name for name in config.key]
                dialect.merge(table, fitted, key, version.name if version else None)
            elif fitted.names:
                dialect.append(table, fitted)
            else:
                with dialect.rejecting(table, fitted):
                    dialect.append_defaults(table, fitted.rows)
            _advance_sequences(dialect, table, fitted, numbered)
            dialect.progress += 1

    def _alter(self, dialect: Dialect[Any], planned: Table) -> None:
        """Makes the table as it is planned."""
        table = planned.stored
        if not table.columns:
            dialect.create(planned, self._config, [planned[name].name for name in self._fitter.primary_key])
            return
        if not planned.changes:
            return
        dialect.lock_to_alter(table, self._config)
        self._altering = True
        try:
            for column in planned.changes:
                if (old := table.get(column.name)) is None:
                    log.info("adding the column %r to %s", column.name, table.place)
                    continue
                if not keeps_stored_values(dialect, table, column):  # It did, before we had the lock.
                    raise TransientError(f"{table.place} got new values in {old.name!r} as it was widened")
                if old.type == types.Null() and dialect.has_row(
                    table, f"{dialect.quote(old.name)} IS NOT NULL"
                ):
                    # Another program has put text into it.
                    text = dialect.new_column(Column(old.name, types.String()), in_key=False)
                    planned = planned.with_columns([replace(old, type=text.type, detail=text.detail)])
                else:
                    log.info("changing the column %r of %s to %s", column.name, table.place, column.sql_type)
            dialect.alter(planned)
        finally:
            self._altering = False

    def _plan_of_overwrite(self, dialect: Dialect[Any], spool: "_Spool") -> Table:
        """Gives the table as it must be for the spooled rows. Plans anew if another run has changed it."""
        planned = self._table(dialect)
        if self._planned and self._planned.stored.columns == planned.columns:
            return self._planned
        if self._declared:
            planned = self._fitter.plan_empty(dialect, planned, self._declared)
        try:
            for count, loads in enumerate(spool.writes()):
                planned = self._fitter.plan(dialect, planned, loads, partial(spool.loads, count))
                dialect.progress += 1
        except RecordError as error:  # The record belongs to no batch that could still be rejected.
            raise FaucetError(f"{planned.place} was created or altered during the run, and {error}") from None
        return planned

    def _rehearse(self, dialect: Dialect[Any], spool: "_Spool", loads: Sequence[Load]) -> Table:
        """Fails now, rather than at the end of an overwrite. Gives the table as it must then be."""
        with dialect.transaction():
            planned = self._plan_of_overwrite(dialect, spool)
            try:
                self._try_rows(dialect, planned, loads)
            except OutgrownError:
                planned = self._fitter.plan(dialect, planned, loads, spool.loads)
                self._try_rows(dialect, planned, loads)
        return planned

    def _try_rows(self, dialect: Dialect[Any], table: Table, loads: Sequence[Load]) -> None:
        if not table.columns:
            raise OutgrownError([])
        for load in loads:
            fitted = self._fitter.fit(dialect, table, load)
            if self._config.window:
                _require_inside(dialect, table, fitted, self._config.window)
            if self._sifting and fitted.names:
                dialect.rehearse(table, fitted)
            dialect.progress += 1

    def _kept_changing(self) -> FaucetError:
        return FaucetError(f"{self._config.place} was altered while it was being written; try again")


def _advance_sequences(dialect: Dialect[Any], table: Table, load: Load, names: Sequence[str]) -> None:
    for name in names:
        if written := [int(value) for value in as_list(load.values[name]) if value is not None]:
            dialect.advance_sequence(table, table[name], max(written))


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
        self._ends = [0]
        self._file = tempfile.TemporaryFile(dir=folder, buffering=0)  # noqa: SIM115

    def add(self, loads: Sequence[Load]) -> None:
        """Appends one write. What a failed call wrote lies past the end, and the next writes over it."""
        rest = memoryview(pickle.dumps([load.compact() for load in loads]))
        try:
            self._file.seek(self._ends[-1])
            while rest:
                rest = rest[self._file.write(rest) :]
        except OSError as error:
            raise FaucetError(f"cannot stage the new rows in {self._folder}: {error.strerror}") from error
        self._ends.append(self._file.tell())

    def writes(self, count: int | None = None) -> Iterator[list[Load]]:
        """Gives the loads of each write, or of the first `count`."""
        for start in self._ends[:-1][:count]:
            self._file.seek(start)
            yield pickle.load(self._file)

    def loads(self, count: int | None = None) -> Iterator[Load]:
        return (load for loads in self.writes(count) for load in loads)

    def close(self) -> None:
        self._file.close()
