import operator
import sqlite3
from collections.abc import Sequence
from typing import Any

from faucet_tui.connectors.sql.creating import allow_creating
from faucet_tui.connectors.sql.database_file import DatabaseFile, make_folder_for
from faucet_tui.connectors.sql.embedded_sink import EmbeddedSink
from faucet_tui.connectors.sql.spool import Spool
from faucet_tui.connectors.sql.writes import Action, Step, WritePlanner
from faucet_tui.connectors.sqlite.affinity import InexactError, declared_type, fit
from faucet_tui.connectors.sqlite.config import SqliteSinkConfig
from faucet_tui.connectors.sqlite.connection import Connection, fold
from faucet_tui.connectors.sqlite.table import Table
from faucet_tui.data.batch import Batch
from faucet_tui.data.sink import Opening


class SqliteSink(EmbeddedSink):
    _table: Table

    def __init__(self, config: SqliteSinkConfig) -> None:
        place = f"table {config.table_name} in {config.path}"
        super().__init__(config, place, fold, WritePlanner(config, place, fold))
        self._config = config
        self._path = config.path
        self.ordered = config.idempotent

    def _open(self, opening: Opening) -> None:
        create = not self._path.exists()
        if create:
            allow_creating(self._config, opening, self._place)
            make_folder_for(self._path)
        connection = self._connection = Connection(self._path, f"write {self._place}", create=create)
        self._file = DatabaseFile(self._path)
        self._sql = connection.sql
        self._table = Table(self._config, self._sql, self._place)
        self._to_create = not connection.attempt(self._table.look)
        if self._to_create:
            allow_creating(self._config, opening, self._place)
        else:
            connection.attempt(self._table.check)
        # Without WAL, any open reader of the file would lock us out, this pipeline's own source too.
        connection.attempt(lambda: self._sql.execute("PRAGMA journal_mode = WAL").fetchall())
        connection.attempt(lambda: self._sql.execute("PRAGMA synchronous = FULL"))
        if self._config.write_mode == "overwrite":
            self._spool = Spool(self._path.resolve().parent)

    def _steps(self, batches: Sequence[Batch]) -> list[Step]:
        return [step for batch in batches for step in self._planner.steps(batch)]

    def _declared(self, name: str, values: list[Any]) -> str:
        return declared_type(values)

    def _try(self, step: Step, written: Step) -> None:
        self._values(written)

    def _fill(self, steps: list[Step]) -> None:
        # Records with optional fields make many short steps of a few shapes.
        shapes: dict[tuple[Action, tuple[str, ...]], tuple[list[int], str]] = {}
        for step in steps:
            shape = (step.action, step.names)
            if shape not in shapes:
                left_out = self._settle_unknown(step)
                names = [name for at, name in enumerate(step.names) if at not in left_out]
                shapes[shape] = (left_out, self._table.statement(step.action, names))
            left_out, statement = shapes[shape]
            self._execute(statement, step, step.without(left_out))

    def _values(self, step: Step) -> Sequence[tuple[Any, ...]]:
        given = [step.column(at) for at in range(len(step.names))]
        fitted = []
        for name, values in zip(step.names, given, strict=True):
            column = self._table.columns[fold(name)]
            try:
                fitted.append(fit(values, column.affinity))
            except InexactError as error:
                kind = f"{column.declared} column".lstrip()
                message = f"the {kind} {column.name!r} of {self._place} {error}; a TEXT column would keep it"
                raise step.refusal(error.row, message) from None
        return step.values if all(map(operator.is_, fitted, given)) else list(zip(*fitted, strict=True))

    def _execute(self, statement: str, step: Step, written: Step) -> None:
        values = self._values(written)
        remaining = iter(values)
        try:
            self._sql.executemany(statement, remaining)
        except (sqlite3.IntegrityError, sqlite3.DataError, UnicodeEncodeError) as error:
            row = len(values) - sum(1 for _ in remaining) - 1
            cause = str(error)
            if isinstance(error, UnicodeEncodeError):
                cause = f"field {written.names[values[row].index(error.object)]!r}: {cause}"
            raise step.refusal(row, f"{self._place} refused a record: {cause}") from error
