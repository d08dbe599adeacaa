import logging
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from faucet_tui.connectors.postgres.batch import CopyBatch
from faucet_tui.connectors.postgres.config import PostgresSinkConfig
from faucet_tui.connectors.postgres.encoding import Load
from faucet_tui.connectors.postgres.hints import TypeHints
from faucet_tui.connectors.postgres.kinds import JSON, JSONS
from faucet_tui.connectors.postgres.loading import Loading
from faucet_tui.connectors.postgres.names import column_fault
from faucet_tui.connectors.postgres.rehearsal import Rehearsal
from faucet_tui.connectors.postgres.session import Session
from faucet_tui.connectors.postgres.table import Columns, Table, fold
from faucet_tui.connectors.sql.creating import FirstRows, allow_creating, vanished
from faucet_tui.connectors.sql.regrouping import regrouped
from faucet_tui.connectors.sql.spool import Spool
from faucet_tui.connectors.sql.writes import WritePlanner, whole_records
from faucet_tui.data.batch import Batch
from faucet_tui.data.sink import Opening, Sink, Write

log = logging.getLogger(__name__)

_Loading = TypeVar("_Loading", bound=Loading)

_MOST_WRITERS = 2
_FAUCET_COLUMN = "data"
"""Where faucet-stream puts each whole record, unless told otherwise."""


class PostgresSink(Sink[Batch]):
    """Each write is one transaction. So is the whole of an overwrite, when it is published."""

    def __init__(self, config: PostgresSinkConfig) -> None:
        self._config = config
        self._table = Table(config)
        self._planner = WritePlanner(config, self._table.place, fold, self._name_fault)
        # An added column takes its type from the first batch that has the field.
        self.ordered = config.idempotent or config.on_unknown_field == "add"
        self.writers = 1 if config.write_mode == "overwrite" else min(_MOST_WRITERS, config.max_connections)
        self._sessions = [
            Session(config.connection_url, f"writing {self._table.place}") for _ in range(self.writers)
        ]
        self._spool: Spool[Load] | None = None
        self._first_columns: Columns = {}
        self._hints = TypeHints()
        self._to_create = False
        """True only from a start with no table until there is one: a table that goes missing stays so."""
        self._first_rows = FirstRows[Load]()
        self._planned: Columns = {}
        """Those that an overwrite is to make when it is published."""
        self._sifting = False

    def open(self, opening: Opening) -> None:
        self.close()
        self._sifting = opening.sifting
        with self._sessions[0].transaction() as connection:
            self._first_columns = self._table.look(connection)
            self._to_create = not self._first_columns
            if self._to_create:
                allow_creating(self._config, opening, self._table.place)
            else:
                self._table.check(connection, self._first_columns)
        if self._config.write_mode == "overwrite":
            self._spool = Spool(Path(tempfile.gettempdir()))

    def prepare(self, batch: Batch) -> Batch:
        """It waits as it is: as Python's tuples it would take several times the memory."""
        if self._sifting:
            self.loads_of(batch)
        return batch

    def loads_of(self, batch: Batch) -> list[Load]:
        if column := self._config.json_column:
            return [Load(whole_records(batch, column), {column: JSON})]
        origins = batch.kinds if isinstance(batch, CopyBatch) else None
        groups = [batch.native()] if isinstance(batch, CopyBatch) else batch.tuples()
        fields = {name for rows in groups for name in rows.names}
        if self._is_for_whole_records(fields):
            return [Load(whole_records(batch, _FAUCET_COLUMN), {_FAUCET_COLUMN: JSON})]
        steps = [step for rows in groups for step in self._planner.steps_of(rows)]
        key = self._config.key if self._config.idempotent else []
        return [Load(step, origins) for step in regrouped(steps, key, fold)]

    @property
    def needs_columns(self) -> bool:
        return self._to_create and not self._planned

    def write(self, write: Write[Batch]) -> None:
        loads = [load for batch in write.parcels for load in self._loads_to_write(batch)]
        if self._spool is None:
            with self._loading(Loading, write.lane) as loading:
                self._apply(loading, loads)
        else:
            planned = self._rehearse(loads)
            self._spool.add(loads)
            self._planned = planned

    def publish(self) -> None:
        if self._spool is None:
            return
        with self._loading(Loading, 0, turn=f"overwrite {self._config.window or ''}") as loading:
            if loading.columns:
                loading.clear()
            elif self._planned:
                loading.create({name: column.kind.declared for name, column in self._planned.items()})
            for loads in self._spool:
                self._apply(loading, loads)
        if self._to_create:
            log.warning("%s was not created, as there was no row to take its columns from", self._table.place)

    def interrupt(self, lane: int) -> None:
        self._sessions[lane].interrupt()

    def close(self) -> None:
        for session in self._sessions:
            session.close()
        if self._spool:
            self._spool.close()
        self._spool = None

    def _loads_to_write(self, batch: Batch) -> list[Load]:
        """Types are learned here, as batches are prepared in any order."""
        loads = self.loads_of(batch)
        if self._to_create or self._config.on_unknown_field == "add":
            fields = {name for load in loads if not load.origins for name in load.step.names}
            self._hints.learn(batch, fields - self._first_columns.keys())
        return loads

    def _rehearse(self, loads: list[Load]) -> Columns:
        """Fail now, rather than at the end of an overwrite. Gives the columns that are yet to be made."""
        with self._loading(Rehearsal, 0) as rehearsal:
            if not rehearsal.has_table or self._config.on_unknown_field == "add":
                rehearsal.assume(self._planned)
            self._apply(rehearsal, loads)
            if self._sifting:
                for load in loads:
                    rehearsal.try_types(load)
        return rehearsal.planned

    @contextmanager
    def _loading(self, kind: type[_Loading], lane: int, turn: str = "") -> Iterator[_Loading]:
        to_create = self._to_create
        with self._sessions[lane].transaction() as connection:
            for purpose in filter(None, ("create" * to_create, turn)):
                self._table.take_turn(connection, purpose)
            loading = kind(self._config, self._table, self._planner, connection, self._hints)
            if not loading.columns and not to_create:
                raise vanished(self._table.place)
            if loading.columns and to_create:
                self._table.check(connection, loading.columns)
            yield loading
        if loading.has_table:
            self._to_create = False
        if loading.columns:
            self._first_rows.forget()

    def _apply(self, loading: Loading, loads: list[Load]) -> None:
        if not loading.columns:
            if all(load.step.action == "delete" for load in loads):
                return
            self._first_rows.create(loads, lambda first: loading.create(loading.types_for(first)))
        for load in loads:
            loading.apply(load)

    def _name_fault(self, name: str) -> str | None:
        """A view has no system columns, so it may use their names."""
        return None if name in self._first_columns else column_fault(name)

    def _is_for_whole_records(self, fields: set[str]) -> bool:
        """Whether the table was made for faucet-stream's default mapping."""
        column = self._first_columns.get(_FAUCET_COLUMN)
        if column is None or self._config.idempotent or "column_mapping" in self._config.model_fields_set:
            return False
        return column.kind.base in JSONS and self._first_columns.keys().isdisjoint(fields)
