"""What the sinks share whose database is a file, with no server."""

import logging
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Protocol

from faucet_tui.connectors.sql.creating import FirstRows, vanished
from faucet_tui.connectors.sql.database_file import DatabaseFile
from faucet_tui.connectors.sql.spool import Spool
from faucet_tui.connectors.sql.writes import Step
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

    def look(self) -> bool:
        """Read the columns again. False if there is no such table."""

    def check(self) -> None:
        """Refuse a table that the write mode cannot work on."""

    def clear(self) -> None: ...


class EmbeddedSink(Sink[Batch]):
    """Each write is one transaction. So is the whole of an overwrite, when it is published.

    `_open` sets `_connection`, `_file`, `_table` and `_to_create`, and for an overwrite `_spool`.
    """

    _file: DatabaseFile
    _table: Table

    def __init__(self, place: str) -> None:
        self._place = place
        self._connection: Connection | None = None
        self._spool: Spool[Step] | None = None
        self._to_create = False
        """True only from a start with no table until there is one: a table that goes missing stays so."""
        self._first_rows = FirstRows[Step]()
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
        return self._to_create and self._spool is None

    def write(self, write: Write[Batch]) -> None:
        assert self._connection
        steps = self._steps(write.parcels)
        if self._spool:
            self._connection.attempt(lambda: self._rehearse(steps))
            self._spool.add(steps)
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
    def _rehearse(self, steps: list[Step]) -> None:
        """Fail now, rather than at the end of an overwrite, on all that shows without writing."""

    @abstractmethod
    def _create(self, steps: list[Step]) -> None:
        """Make a table that has their fields."""

    @abstractmethod
    def _fill(self, steps: list[Step]) -> None:
        """Write the steps to the table, within a transaction."""

    def _apply(self, steps: list[Step]) -> None:
        if not self._find_table():
            if all(step.action == "delete" for step in steps):
                return
            self._first_rows.create(steps, self._create)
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
        for steps in spool:
            self._apply(steps)

    def _committed(self) -> None:
        self._to_create = self._to_create and not self._table.columns
        self._first_rows.forget()
        self._file.require_same()
