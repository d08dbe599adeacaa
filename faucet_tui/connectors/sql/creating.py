"""When a sink may create its table."""

from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

from faucet_tui.connectors.sql.config import SqlSinkConfig
from faucet_tui.connectors.sql.writes import Fold, Step
from faucet_tui.core.errors import FaucetError, RecordError, RefusedError
from faucet_tui.data.sink import Opening

_Rows = TypeVar("_Rows")


def allow_creating(config: SqlSinkConfig, opening: Opening, place: str) -> None:
    """Raises unless a table that is missing at the start is ours to create."""
    missing = f"{place} does not exist"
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


def vanished(place: str) -> FaucetError:
    return FaucetError(f"{place} no longer exists: it was dropped or renamed; restore it and retry")


def first_values(steps: list[Step], fold: Fold, place: str) -> dict[str, list[Any]]:
    """The columns of a new table, and the values to take their types from."""
    fields: dict[str, tuple[str, list[Any]]] = {}
    for step in steps:
        for at, name in enumerate(step.names):
            fields.setdefault(fold(name), (name, []))[1].extend(step.column(at))
    if not fields:
        raise RecordError(f"cannot create {place}: the first records have no fields")
    return dict(fields.values())


class FirstRows(Generic[_Rows]):
    """What a new table takes its columns from.

    A refused record undoes the table with its write. The rest of its batch then comes in fragments, and
    the first of those alone may lack fields.
    """

    def __init__(self) -> None:
        self._undone: Sequence[_Rows] = ()

    def create(self, rows: Sequence[_Rows], make_table: Callable[[list[_Rows]], None]) -> None:
        make_table([*self._undone, *rows])
        self._undone = self._undone or rows

    def forget(self) -> None:
        self._undone = ()
