from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import duckdb
import pyarrow as pa

from faucet_tui.connectors.duckdb.config import DuckdbSinkConfig
from faucet_tui.connectors.duckdb.connection import Connection, fold
from faucet_tui.connectors.duckdb.fitting import InexactError, declared_type, fit
from faucet_tui.connectors.duckdb.table import STAGED, Column, Table, place_of, planner_for, steps_for
from faucet_tui.connectors.sql.creating import allow_creating
from faucet_tui.connectors.sql.database_file import DatabaseFile, make_folder_for
from faucet_tui.connectors.sql.embedded_sink import EmbeddedSink
from faucet_tui.connectors.sql.regrouping import regrouped
from faucet_tui.connectors.sql.spool import Spool
from faucet_tui.connectors.sql.writes import Step
from faucet_tui.core.duckdb_errors import message_of
from faucet_tui.core.errors import FaucetError, RecordError
from faucet_tui.data.batch import Batch
from faucet_tui.data.sink import Opening

_REFUSALS = (duckdb.DataError, duckdb.IntegrityError, duckdb.InvalidInputException)


class DuckdbSink(EmbeddedSink):
    _table: Table

    def __init__(self, config: DuckdbSinkConfig) -> None:
        super().__init__(config, place_of(config), fold, planner_for(config))
        self._config = config
        self.ordered = config.idempotent
        self._first_columns: dict[str, Column] = {}

    def _open(self, opening: Opening) -> None:
        path = self._config.path
        if not path.exists():
            allow_creating(self._config, opening, self._place)
            make_folder_for(path)
        connection = self._connection = Connection(path, f"write {self._place}", writable=True)
        self._file = DatabaseFile(path)
        self._sql = connection.sql
        with connection.working():
            self._table = Table(self._config, self._sql)
            self._to_create = not self._table.look()
        if self._to_create:
            allow_creating(self._config, opening, self._place)
        else:
            self._table.check()
        self._first_columns = dict(self._table.columns)
        if self._config.write_mode == "overwrite":
            self._spool = Spool(path.resolve().parent)

    def _steps(self, batches: Sequence[Batch]) -> list[Step]:
        steps = [
            step
            for batch in batches
            for step in steps_for(self._config, self._planner, self._first_columns, batch)
        ]
        return regrouped(steps, self._config.key if self._config.idempotent else [], fold)

    def _try(self, step: Step, written: Step) -> None:
        with self._staged(step, written):
            counts = [f"count({cast})" for cast in self._table.casts(written.names)]
            self._sql.execute(f"SELECT {', '.join(['count(*)', *counts])} FROM {STAGED}").fetchall()

    def _fill(self, steps: list[Step]) -> None:
        # DuckDB cannot always alter a table whose rows the same transaction has changed.
        left_out = [self._settle_unknown(step) for step in steps]
        for step, fields_at in zip(steps, left_out, strict=True):
            written = step.without(fields_at)
            with self._staged(step, written):
                if not written.names:
                    self._table.add_defaults(len(step.values))
                    continue
                for statement in self._table.statements(step.action, written.names):
                    self._sql.execute(statement)

    def _declared(self, name: str, values: list[Any]) -> str:
        return "JSON" if name == self._config.json_column else declared_type(values)

    @contextmanager
    def _staged(self, step: Step, written: Step) -> Iterator[None]:
        """Offer the rows as STAGED. `written` is `step` less the fields that are left out."""
        columns = {"place": pa.array(range(len(step.values)), pa.int64())}
        for at, name in enumerate(written.names):
            column = self._table.columns[fold(name)]
            try:
                columns[f"c{at}"] = fit(written.column(at), column.kind)
            except InexactError as error:
                subject = f"the {column.kind} column {column.name!r} of {self._place}"
                raise step.refusal(error.row, f"{subject} refused a value: it {error}") from None
        self._sql.register(STAGED, pa.table(columns))
        try:
            yield
        except _REFUSALS as error:
            raise self._refusal(step, written, error) from error

    def _refusal(self, step: Step, written: Step, error: Exception) -> FaucetError:
        cause, marked, slot = message_of(error).rpartition(" when casting from source column c")
        if marked and slot.isdecimal():
            cause = f"field {written.names[int(slot)]!r}: {cause}"
        else:
            cause = message_of(error)
        message = f"{self._place} refused a record: {cause}"
        return step.refusal(0, message) if len(step.values) == 1 else RecordError(message)
