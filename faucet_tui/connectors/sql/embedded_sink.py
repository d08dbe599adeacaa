"""What the sinks share whose database is a file, with no server."""

import logging
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

from faucet_tui.connectors.sql.config import SqlSinkConfig
from faucet_tui.connectors.sql.creating import FirstRows, first_values, vanished
from faucet_tui.connectors.sql.database_file import DatabaseFile
from faucet_tui.connectors.sql.spool import Spool
from faucet_tui.connectors.sql.writes import Fold, Step, WritePlanner
from faucet_tui.data.batch import Batch
from faucet_tui.data.sink import Opening, Sink, Write

log = logging.getLogger(__name__)


class Connection(Protocol):
    def attempt(self, work: Callable[[], None]) -> None:
        """Do `work`, and put its failure in plain words."""

    def transact(self, work: Callable[[], None]) -> None:
        """As `attempt`, in one transaction."""

    def interrupt(self) -> None: ...

    def close(self) -> None: ...


class Table(Protocol):
    @property
    def columns(self) -> Mapping[str, object]: ...

    @property
    def names(self) -> list[str]: ...

    def look(self) -> bool:
        """Read the columns again. False if there is no such table."""

    def check(self) -> None:
        """Refuse a table that the write mode cannot work on."""

    def create(self, columns: dict[str, str]) -> None: ...

    def add(self, name: str, declared: str) -> None: ...

    def assume(self, name: str, declared: str) -> None:
        """Count a column in until the next `look`, without making it. One that is there stays as it is."""

    def clear(self) -> None: ...


class EmbeddedSink(Sink[Batch]):
    """Each write is one transaction. So is the whole of an overwrite, when it is published.

    `_open` sets `_connection`, `_file`, `_table` and `_to_create`, and for an overwrite `_spool`.
    """

    _file: DatabaseFile
    _table: Table

    def __init__(self, config: SqlSinkConfig, place: str, fold: Fold, planner: WritePlanner) -> None:
        self._adds_columns = config.on_unknown_field == "add"
        self._place = place
        self._fold = fold
        self._planner = planner
        self._connection: Connection | None = None
        self._spool: Spool[Step] | None = None
        self._to_create = False
        """True only from a start with no table until there is one: a table that goes missing stays so."""
        self._first_rows = FirstRows[Step]()
        self._planned: dict[str, str] = {}
        """The columns that an overwrite is to make when it is published, and their types."""
        self._sifting = False

    def open(self, opening: Opening) -> None:
        self.close()
        self._sifting = opening.sifting
        self._open(opening)

    def prepare(self, batch: Batch) -> Batch:
        """It waits as it is: as Python's tuples it would take several times the memory."""
        if self._sifting:
            self._steps([batch])
        return batch

    @property
    def needs_columns(self) -> bool:
        return self._to_create and not self._planned

    def write(self, write: Write[Batch]) -> None:
        assert self._connection
        steps = self._steps(write.parcels)
        if self._spool:
            planned = dict(self._planned)
            self._connection.attempt(lambda: self._rehearse(steps, planned))
            self._spool.add(steps)
            self._planned = planned
            self._first_rows.forget()
        else:
            self._connection.transact(lambda: self._apply(steps))
            self._committed()

    def publish(self) -> None:
        if self._connection and (spool := self._spool):
            self._connection.transact(lambda: self._replace(spool))
            self._committed()
            if self._to_create:
                log.warning("%s was not created, as there was no row to take its columns from", self._place)

    def interrupt(self, lane: int) -> None:
        if connection := self._connection:
            connection.interrupt()

    def close(self) -> None:
        for held in (self._spool, self._connection):
            if held:
                held.close()
        self._spool = self._connection = None

    @abstractmethod
    def _open(self, opening: Opening) -> None: ...

    @abstractmethod
    def _steps(self, batches: Sequence[Batch]) -> list[Step]:
        """The steps of a write, as the database takes them fastest."""

    @abstractmethod
    def _declared(self, name: str, values: list[Any]) -> str:
        """The type of a new column for these values."""

    @abstractmethod
    def _try(self, step: Step, written: Step) -> None:
        """Refuse what the columns would, but write nothing. `written` lacks the fields that are left out."""

    @abstractmethod
    def _fill(self, steps: list[Step]) -> None:
        """Write the steps to the table, within a transaction."""

    def _settle_unknown(self, step: Step, add: Callable[[str, str], None] | None = None) -> list[int]:
        """Apply `on_unknown_field`, and give the fields to leave out."""
        unknown = self._planner.unknown_fields(step, self._table.names)
        if not self._adds_columns:
            return unknown
        for at in unknown:
            (add or self._add)(step.names[at], self._declared(step.names[at], step.column(at)))
        return []

    def _add(self, name: str, declared: str) -> None:
        self._table.add(name, declared)
        log.info("adding the column %r to %s", name, self._place)

    def _columns_for(self, steps: list[Step]) -> dict[str, str]:
        fields = first_values(steps, self._fold, self._place)
        return {name: self._declared(name, values) for name, values in fields.items()}

    def _rehearse(self, steps: list[Step], planned: dict[str, str]) -> None:
        """Fail now, rather than at the end of an overwrite. Adds to `planned` the columns that it needs."""

        def plan(name: str, declared: str) -> None:
            planned[name] = declared
            self._table.assume(name, declared)

        if self._find_table():
            self._to_create = False
        elif not planned:
            self._first_rows.create(steps, lambda first: planned.update(self._columns_for(first)))
        if self._to_create or self._adds_columns:
            for name, declared in planned.items():
                self._table.assume(name, declared)
        for step in steps:
            self._try(step, step.without(self._settle_unknown(step, plan)))

    def _apply(self, steps: list[Step]) -> None:
        if not self._find_table():
            if all(step.action == "delete" for step in steps):
                return
            self._first_rows.create(steps, lambda first: self._table.create(self._columns_for(first)))
        self._fill(steps)

    def _find_table(self) -> bool:
        """False if it is yet to be created."""
        if self._table.look():
            self._table.check()
            return True
        if self._to_create:
            return False
        raise vanished(self._place)

    def _replace(self, spool: Spool[Step]) -> None:
        if self._find_table():
            self._table.clear()
        elif self._planned:
            self._table.create(self._planned)
        for steps in spool:
            self._apply(steps)

    def _committed(self) -> None:
        self._to_create = self._to_create and not self._table.columns
        self._first_rows.forget()
        self._file.require_same()
