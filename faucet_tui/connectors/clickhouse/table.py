"""Compares records with a table's columns, and encodes them as blocks of ClickHouse's Native format.

That format is binary, so no digit depends on the server's parser, and it names each column's type, so
that a table which was altered meanwhile refuses the insert rather than converting it.
"""

import logging
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import chain, groupby
from operator import itemgetter
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

from clickhouse_connect.datatypes.registry import get_from_name
from clickhouse_connect.driver.common import write_leb128
from clickhouse_connect.driver.insert import InsertContext

from faucet_tui.connectors.clickhouse.config import ClickhouseSinkConfig
from faucet_tui.connectors.clickhouse.values import MAX_PRECISION, Convert, converter, to_native, to_type
from faucet_tui.core.errors import FaucetError, RecordError
from faucet_tui.core.text import shorten, suggest
from faucet_tui.data import schema as types
from faucet_tui.data.batch import Batch, Rows
from faucet_tui.data.dead_letters import record_error
from faucet_tui.data.evolve import Policy, list_mismatches, wider_types
from faucet_tui.data.schema import Column, Schema
from faucet_tui.data.values import CoercionError

log = logging.getLogger(__name__)

_UNFIT = (ValueError, ArithmeticError, RecordError, RecursionError)
_COMPUTED = ("MATERIALIZED", "ALIAS")


class Definition(NamedTuple):
    """Describes a table as the server reports it."""

    columns: tuple[tuple[str, str, str], ...]
    """Each one's name, type and kind of default."""
    engine: str
    zone: str


@dataclass(frozen=True, slots=True)
class _Column:
    name: str
    kind: Any
    has_default: bool
    convert: Convert

    @property
    def required(self) -> bool:
        return not (self.has_default or self.kind.nullable)


class _Mismatch(NamedTuple):
    row: int
    """The first record of the batch that shows it."""
    message: str


def quote(name: str) -> str:
    return "`" + "".join(c if c.isprintable() and c not in "`\\" else _escaped(c) for c in name) + "`"


def _escaped(character: str) -> str:
    return "".join(f"\\x{byte:02x}" for byte in character.encode(errors="replace"))


class Table:
    def __init__(self, config: ClickhouseSinkConfig, definition: Definition, policy: Policy) -> None:
        self.definition = definition
        self._config = config
        self._policy = policy
        self._place = f"table {'.'.join(config.target)}"
        self._target = ".".join(map(quote, config.target))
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
                convert = converter(kind, ZoneInfo(definition.zone))
                self._columns[name] = _Column(name, kind, bool(default), convert)
        names = ", ".join(map(quote, self._columns))
        self.statement = f"INSERT INTO {self._target} ({names}) FORMAT Native\n".encode()

    def encode(self, batch: Batch) -> bytes:
        """Encodes a batch, or raises a RecordError that lists each way in which it does not fit.

        A block leaves out the columns that are to take their DEFAULT.
        """
        blocks, groups = bytearray(), batch.tuples()
        if any(any(self._name_mismatches(rows, types.UNKNOWN)) for rows in groups):
            raise self._refusal(batch, groups)
        try:
            for columns, alike in groupby(groups, self._columns_for):
                self._add_block(blocks, columns, list(alike))
        except _UNFIT:
            raise self._refusal(batch, groups) from None
        return bytes(blocks)

    def check(self, schema: Schema) -> list[str]:
        """Lists why no record of these columns can fit, and warns of the columns that will stay null."""
        for name, column in self._columns.items():
            if name not in schema and column.kind.nullable and not column.has_default:
                log.warning("the records have no %r, so that column of %s will be null", name, self._place)
        names = tuple(schema.names)
        return list(self._name_mismatches(Rows(names, [(True,) * len(names)]), schema))

    def additions(self, schema: Schema) -> list[str]:
        """Gives the statements that add the columns which the table lacks, if the policy allows them."""
        if not self.adds_columns:
            return []
        typed = (column for column in schema if column.type != types.Null())
        return [self._add_column(column) for column in typed if self._is_new(column.name)]

    @property
    def adds_columns(self) -> bool:
        """Says whether the sink may add columns to this table.

        Only a MergeTree is altered. Other engines refuse, or pass their rows to a table that is not.
        """
        stores_rows = "MergeTree" in self.definition.engine.partition("(")[0]
        return self._policy.unknown_fields == "add" and stores_rows and not self._config.columns

    def _is_new(self, name: str) -> bool:
        return name not in self._columns and name not in self._computed

    def _add_column(self, column: Column) -> str:
        addition = f"{quote(column.name)} {to_native(column.type)}"
        return f"ALTER TABLE {self._target} ADD COLUMN IF NOT EXISTS {addition}"

    def _columns_for(self, rows: Rows) -> list[_Column]:
        return [
            column for name, column in self._columns.items() if name in rows.names or not column.has_default
        ]

    def _name_mismatches(self, rows: Rows, schema: Schema) -> Iterator[str]:
        """Finds the fields that have no column, and the columns that need a field."""
        has_known = any(name in self._columns for name in rows.names)
        if not has_known:
            yield f"a record has no field that {self._place} takes"
        for name in () if self._config.columns else rows.names:
            if name not in self._columns and not (has_known and self._leaves_out(name, rows)):
                column = schema.get(name) or Column(name, types.String())
                fix = self._add_column(column) if self._is_new(name) else "drop the field"
                way = ", or set on_unknown_field to warn" if has_known else ""
                yield f"{self._lacking(name, self._columns)}; {fix}{way}"
        for name, needed in self._columns.items():
            if has_known and needed.required and name not in rows.names:
                yield (
                    f"a record has no {name!r}, and that column of {self._place} would hold a zero or "
                    "nothing in its place; give the column a DEFAULT, or make it Nullable"
                )

    def _leaves_out(self, name: str, rows: Rows) -> bool:
        if self.adds_columns:  # A field gets its column with its first value, which shows its type.
            return all(value is None for value in _values(rows, name))
        if self._policy.unknown_fields == "warn" and name not in self._warned:
            self._warned.add(name)
            log.warning("%s has no column %r to write, so that field is left out", self._place, name)
        return self._policy.unknown_fields in ("warn", "ignore")

    def _lacking(self, name: str, columns: Collection[str]) -> str:
        if name in self._computed:
            return f"{self._place} computes its column {name!r}, which cannot be written"
        return f"{self._place} has no column {name!r} ({shorten(suggest(name, columns), 200)})"

    def _add_block(self, blocks: bytearray, columns: list[_Column], groups: list[Rows]) -> None:
        context = InsertContext(self._place, [one.name for one in columns], [one.kind for one in columns])
        write_leb128(len(columns), blocks)
        write_leb128(sum(len(rows.values) for rows in groups), blocks)
        for column in columns:
            for text in (column.name.encode(), column.kind.insert_name.encode()):
                write_leb128(len(text), blocks)
                blocks += text
            converted = column.convert(
                list(chain.from_iterable(_values(rows, column.name) for rows in groups))
            )
            context.start_column(column.name)
            column.kind.write_column(converted, blocks, context)

    def _refusal(self, batch: Batch, groups: list[Rows]) -> RecordError:
        schema, start = batch.schema, 0
        rows_by_message: dict[str, int] = {}
        cells: dict[str, dict[int, Any]] = {name: {} for name in self._columns}
        for rows in groups:
            for message in self._name_mismatches(rows, schema):
                rows_by_message.setdefault(message, start)
            for name in cells.keys() & rows.names:
                cells[name].update(enumerate(_values(rows, name), start))
            start += len(rows.values)
        for name, values in cells.items():
            if values and (found := self._value_mismatch(self._columns[name], schema[name], values)):
                rows_by_message[found.message] = found.row
        first = min(rows_by_message.values(), default=0)
        message = list_mismatches(list(rows_by_message)) or f"the driver cannot encode it for {self._place}"
        return record_error(message, batch.slice(first, first + 1))

    def _value_mismatch(self, column: _Column, field: Column, cells: dict[int, Any]) -> _Mismatch | None:
        """Finds the first value that the column refuses, by bisecting."""
        values, start, stop = list(cells.values()), 0, len(cells)
        if not _why_refused(column, values):
            return None
        while stop - start > 1:
            middle = (start + stop) // 2
            start, stop = (start, middle) if _why_refused(column, values[start:middle]) else (middle, stop)
        value = values[start]
        shown = "null" if value is None else repr(value) if isinstance(value, str) else str(value)
        message = (
            f"column {column.name!r} of {self._place} is {shorten(column.kind.name, 120)} and cannot hold "
            f"{shorten(shown, 60)}: it {shorten(_why_refused(column, [value]), 160)}"
        )
        if wider := self._wider_type(column, field, values):
            message += f"; ALTER TABLE {self._target} MODIFY COLUMN {quote(column.name)} {wider}"
        return _Mismatch(list(cells)[start], message)

    def _wider_type(self, column: _Column, field: Column, values: list[Any]) -> str | None:
        current = to_type(column.kind)
        if isinstance(current, types.Opaque | types.List):
            return None
        wider = wider_types(current, field, values, MAX_PRECISION)
        for name in map(to_native, (type_ for type_ in wider if types.holds(type_, current))):
            if not column.kind.nullable and None not in values:
                name = name.removeprefix("Nullable(")[:-1]
            kind = get_from_name(name)
            candidate = _Column(column.name, kind, False, converter(kind, ZoneInfo(self.definition.zone)))
            if not _why_refused(candidate, values):
                return name
        return None


def _why_refused(column: _Column, values: list[Any]) -> str:
    try:
        column.convert(values)
    except _UNFIT as error:
        return error.reason if isinstance(error, CoercionError) else str(error)
    return ""


def _values(rows: Rows, name: str) -> list[Any]:
    if name not in rows.names:
        return [None] * len(rows.values)
    return list(map(itemgetter(rows.names.index(name)), rows.values))
