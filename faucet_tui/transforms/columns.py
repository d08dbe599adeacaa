"""Holds a batch between transforms: as columns, or as records where their fields differ."""

import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from operator import itemgetter
from typing import Any, NamedTuple

import pyarrow as pa

from faucet_tui.data.arrow_to_json import encode_columns
from faucet_tui.data.arrow_types import Array, Type, is_json, plain, without_columns
from faucet_tui.data.batch import Batch, Record, Rows, estimated_bytes
from faucet_tui.data.from_arrow import converting, salvaged_values, values_of
from faucet_tui.data.json_batch import rows_of
from faucet_tui.data.row_batch import RowBatch
from faucet_tui.data.table_batch import TableBatch
from faucet_tui.data.to_arrow import array_of
from faucet_tui.data.values import json_lines

ARROW_TYPES: Mapping[type, Type] = {str: pa.string(), bool: pa.bool_(), int: pa.int64(), float: pa.float64()}


class RecordList(Batch):
    def __init__(self, records: Sequence[Record]) -> None:
        self.held = records
        """The records themselves, which nothing may change."""

    @property
    def rows(self) -> int:
        return len(self.held)

    @property
    def nbytes(self) -> int:
        return estimated_bytes(
            self.held, lambda one: sys.getsizeof(one) + sum(map(sys.getsizeof, one.values()))
        )

    def json_lines(self) -> bytes:
        return json_lines(self.held)

    def records(self) -> list[Record]:
        return list(map(dict, self.held))

    def tuples(self) -> list[Rows]:
        return rows_of(self.held)

    def table(self) -> "pa.Table":
        from faucet_tui.data.to_arrow import table_of_records

        return table_of_records(self.held)

    def _slice(self, start: int, stop: int) -> "RecordList":
        return RecordList(self.held[start:stop])


# Tabular records between transforms. A column that no transform touches is passed on as it came.


class Column(NamedTuple):
    cells: Any
    """An Arrow array, or a list of Record values, which may mix types."""
    origin: str | None = None
    """Its name in `ColumnBatch.source`, while its values are unchanged."""
    inferred: bool = False
    """Whether only its values gave it a type, which it then loses with the last of them."""

    @classmethod
    def of(cls, values: list[Any], if_all_null: Type = None) -> "Column":
        """In Arrow's form only if that gives every value back the same."""
        kinds = set(map(type, values)) - {type(None)}
        if not kinds:
            return cls(pa.nulls(len(values), if_all_null))
        if len(kinds) == 1 and (kind := ARROW_TYPES.get(kinds.pop())):
            with suppress(OverflowError, UnicodeError, pa.ArrowInvalid):
                return cls(pa.array(values, kind))
        return cls(values)

    @classmethod
    def repeating(cls, value: Any, rows: int) -> "Column":
        one = cls.of([value]).cells
        return cls(one * rows if isinstance(one, list) else pa.repeat(one[0], rows))

    def nbytes(self) -> int:
        if isinstance(self.cells, list):
            return estimated_bytes(self.cells, sys.getsizeof)
        return int(self.cells.get_total_buffer_size())

    def array(self) -> Array | None:
        return None if isinstance(self.cells, list) else plain(self.cells)

    def values(self, name: str) -> list[Any]:
        if isinstance(self.cells, list):
            return self.cells
        with converting(name, self.cells):
            return values_of(self.cells)

    def may_nest(self) -> bool:
        """Whether any value may be an object or an array."""
        if isinstance(self.cells, list):
            return not {dict, list}.isdisjoint(map(type, self.cells))
        kind = self.cells.type
        while pa.types.is_dictionary(kind) or (isinstance(kind, pa.BaseExtensionType) and not is_json(kind)):
            kind = kind.value_type if pa.types.is_dictionary(kind) else kind.storage_type
        return is_json(kind) or pa.types.is_nested(kind)

    def mapped(self, name: str, change: Callable[[Any], Any], if_all_null: Type = None) -> "Column":
        """`change` of each value. Text that repeats is changed once."""
        array = self.array()
        if array is None or array.type != pa.string():
            return Column.of(list(map(change, self.values(name))), if_all_null)
        coded = array.dictionary_encode(null_encoding="encode")
        return Column.of(list(map(change, Column(coded.dictionary).values(name))), if_all_null).take(
            coded.indices
        )

    def take(self, indices: Array) -> "Column":
        if isinstance(self.cells, list):
            return Column(list(map(self.cells.__getitem__, indices.to_pylist())), self.origin)
        viewed = self.cells.type == pa.string_view()  # Arrow takes no rows from a view.
        taken = (plain(self.cells) if viewed else self.cells).take(indices)
        emptied = self.inferred and taken.null_count == len(taken)
        return self._replace(cells=pa.nulls(len(taken)) if emptied else taken)


@dataclass
class ColumnBatch(Batch):
    columns: Mapping[str, Column]
    count: int
    source: Batch | None = None
    """A connector's own batch, whose table has types that its values do not show, such as a date's."""
    picked: Array | None = None
    """Which row of `source` each one was. None: all of them, in order."""

    @classmethod
    def of(cls, batch: Batch) -> "ColumnBatch | None":
        """None unless all of its records have the same fields, in the same order."""
        if isinstance(batch, ColumnBatch):
            return batch
        if isinstance(batch, _Settled):
            return cls(batch.columns, batch.rows)
        if isinstance(batch, TableBatch):
            table = batch.table()
            return cls(dict(zip(table.column_names, map(Column, table.columns), strict=True)), batch.rows)
        if isinstance(batch, RecordList):
            columns = columns_of(batch.held)
            return None if columns is None else cls(columns, batch.rows)
        if len(groups := batch.tuples()) != 1:
            return None
        names, values = groups[0]
        source = None if isinstance(batch, RowBatch) else batch
        cells = zip(names, zip(*values, strict=True), strict=True)
        return cls(
            {name: Column(list(column), name if source else None) for name, column in cells},
            batch.rows,
            source,
        )

    def having(self, columns: Mapping[str, Column]) -> "ColumnBatch":
        return replace(self, columns=columns)

    def take(self, indices: Array) -> "ColumnBatch":
        columns = {name: column.take(indices) for name, column in self.columns.items()}
        picked = indices if self.picked is None else self.picked.take(indices)
        return ColumnBatch(columns, len(indices), self.source, picked if self.source else None)

    def settled(self) -> Batch:
        """As a TableBatch if it can be one, since sinks write those fastest."""
        if any(isinstance(column.cells, list) for column in self.columns.values()):
            return self
        return _Settled(self)

    @property
    def rows(self) -> int:
        return self.count

    @property
    def nbytes(self) -> int:
        return sum(column.nbytes() for column in self.columns.values())

    def column_values(self) -> dict[str, Any]:
        return {name: column.cells for name, column in self.columns.items()}

    def json_lines(self) -> bytes | memoryview:
        return encode_columns(self.column_values(), self.count)

    def records(self) -> list[Record]:
        return self._as_rows().records()

    def salvaged(self) -> list[Record]:
        columns = {
            name: Column(cells if isinstance(cells, list) else salvaged_values(cells))
            for name, (cells, _, _) in self.columns.items()
        }
        return self.having(columns).records()

    def tuples(self) -> list[Rows]:
        return self._as_rows().tuples()

    def table(self) -> pa.Table:
        if not self.columns:
            return without_columns(self.count)
        typed: Any = self.source and self.source.table()
        if self.picked is not None:
            typed = typed.take(self.picked)
        arrays: dict[str, Array] = {}
        for name, (cells, origin, _) in self.columns.items():
            if origin is not None:
                arrays[name] = typed.column(origin)
            else:
                arrays[name] = array_of(name, cells) if isinstance(cells, list) else cells
        return pa.table(arrays)

    def _slice(self, start: int, stop: int) -> "ColumnBatch":
        return self.take(indices_of(range(self.count)[start:stop]))

    def _as_rows(self) -> RowBatch:
        values = [column.values(name) for name, column in self.columns.items()]
        return RowBatch(list(self.columns), list(zip(*values, strict=True)) if values else [()] * self.count)


class _Settled(TableBatch):
    """A table that keeps, for the next transform, what is known of its columns."""

    def __init__(self, batch: ColumnBatch) -> None:
        super().__init__(batch.table())
        self.columns = batch.columns


def indices_of(rows: Iterable[int]) -> Array:
    return pa.array(list(rows), pa.int64())


def columns_of(records: Sequence[Record]) -> dict[str, Column] | None:
    """None unless there are records, and all have the same fields in the same order."""
    if not records or not all(map(tuple(records[0]).__eq__, map(tuple, records))):
        return None
    return {
        name: Column.of(list(map(itemgetter(name), records)))._replace(inferred=True) for name in records[0]
    }
