"""A table's columns, and batches as blocks of ClickHouse's Native format.

That format is binary, so no digit depends on the server's parser, and it names each column's type, so
that a table which was altered meanwhile refuses the insert rather than converting it.
"""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

from clickhouse_connect.datatypes.registry import get_from_name
from clickhouse_connect.driver.common import write_leb128
from clickhouse_connect.driver.insert import InsertContext

from faucet_tui.connectors.clickhouse.config import ClickhouseSinkConfig
from faucet_tui.connectors.clickhouse.values import Fit, fit_for
from faucet_tui.connectors.sql.writes import Step
from faucet_tui.core.errors import FaucetError, RecordError
from faucet_tui.core.text import shorten, suggest
from faucet_tui.data.batch import Batch

log = logging.getLogger(__name__)

_UNFIT = (ValueError, ArithmeticError, RecordError, RecursionError)
_COMPUTED = ("MATERIALIZED", "ALIAS")


class Definition(NamedTuple):
    """A table as the server tells of it."""

    columns: tuple[tuple[str, str, str], ...]
    """Each one's name, type and kind of default."""
    engine: str
    zone: str


@dataclass(frozen=True, slots=True)
class _Column:
    name: str
    kind: Any
    has_default: bool
    fit: Fit


def quote(name: str) -> str:
    return "`" + "".join(c if c.isprintable() and c not in "`\\" else _escaped(c) for c in name) + "`"


def _escaped(character: str) -> str:
    return "".join(f"\\x{byte:02x}" for byte in character.encode(errors="replace"))


class Table:
    def __init__(self, config: ClickhouseSinkConfig, definition: Definition) -> None:
        self.definition = definition
        self._config = config
        self._place = f"table {'.'.join(config.target)}"
        self._warned: set[str] = set()
        self._computed = {name for name, _, default in definition.columns if default in _COMPUTED}
        writable = [name for name, _, _ in definition.columns if name not in self._computed]
        for name in config.columns or ():
            if name not in writable:
                raise FaucetError(f"`columns`: {self._lacking(name, writable)}")
        self._columns: dict[str, _Column] = {}
        for name, type_name, default in definition.columns:
            if name in (config.columns or writable):
                kind = get_from_name(type_name)
                fit = fit_for(kind, ZoneInfo(definition.zone))
                self._columns[name] = _Column(name, kind, bool(default), fit)
        target, names = ".".join(map(quote, config.target)), ", ".join(map(quote, self._columns))
        self.statement = f"INSERT INTO {target} ({names}) FORMAT Native\n".encode()

    def encode(self, batch: Batch) -> bytes:
        """A block leaves out the columns that are to take their DEFAULT. Raises RecordError."""
        blocks = bytearray()
        steps = (Step("insert", rows.names, rows.values) for rows in batch.tuples())
        for columns, alike in groupby(steps, self._columns_for):
            self._add_block(blocks, columns, list(alike))
        return bytes(blocks)

    def _columns_for(self, step: Step) -> list[_Column]:
        known = [name for name in step.names if name in self._columns]
        if len(known) < len(step.names):
            self._leave_out(step, all_of_it=not known)
        if not known:
            raise step.refusal(0, f"a record has no field that {self._place} takes")
        columns = []
        for name, column in self._columns.items():
            if name in step.names or (column.kind.nullable and not column.has_default):
                columns.append(column)
            elif not column.has_default:
                raise step.refusal(
                    0,
                    f"a record has no {name!r}, and that column of {self._place} would hold a zero or "
                    "nothing in its place; give the column a DEFAULT, or make it Nullable",
                )
        return columns

    def _leave_out(self, step: Step, *, all_of_it: bool) -> None:
        if self._config.columns:
            return
        for name in step.names:
            if name in self._columns or name in self._warned:
                continue
            if all_of_it or self._config.on_unknown_field == "error":
                way = "" if all_of_it else ", or set on_unknown_field to warn"
                raise step.refusal(0, f"{self._lacking(name, list(self._columns))}; alter the table{way}")
            self._warned.add(name)
            log.warning("%s has no column %r to write, so that field is left out", self._place, name)

    def _lacking(self, name: str, columns: Sequence[str]) -> str:
        if name in self._computed:
            return f"{self._place} computes its column {name!r}, which cannot be written"
        return f"{self._place} has no column {name!r} ({shorten(suggest(name, columns), 200)})"

    def _add_block(self, blocks: bytearray, columns: list[_Column], steps: list[Step]) -> None:
        context = InsertContext(self._place, [one.name for one in columns], [one.kind for one in columns])
        write_leb128(len(columns), blocks)
        write_leb128(sum(len(step.values) for step in steps), blocks)
        for column in columns:
            for words in (column.name.encode(), column.kind.insert_name.encode()):
                write_leb128(len(words), blocks)
                blocks += words
            try:
                fitted = column.fit([value for step in steps for value in _values(step, column.name)])
            except _UNFIT:
                self._blame(column, steps)
                raise
            context.start_column(column.name)
            column.kind.write_column(fitted, blocks, context)

    def _blame(self, column: _Column, steps: list[Step]) -> None:
        for step in steps:
            for row, value in enumerate(_values(step, column.name)):
                try:
                    column.fit([value])
                except _UNFIT as error:
                    shown = "null" if value is None else repr(value) if isinstance(value, str) else str(value)
                    raise step.refusal(
                        row,
                        f"column {column.name!r} of {self._place} is {shorten(column.kind.name, 120)} and "
                        f"cannot hold {shorten(shown, 60)}: {shorten(str(error), 120)}",
                    ) from None


def _values(step: Step, name: str) -> list[Any]:
    return step.column(step.names.index(name)) if name in step.names else [None] * len(step.values)
