from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from faucet_tui.data.batch import Record
from faucet_tui.transforms.columns import Column, ColumnBatch, columns_of
from faucet_tui.transforms.keys_config import FlattenConfig
from faucet_tui.transforms.step import Step, distinct

_ADVICE = "set another separator"


class Flatten(Step[FlattenConfig]):
    def on_record(self, record: Record) -> list[Record]:
        return [distinct(self._leaves("", record), _ADVICE)]

    def on_columns(self, batch: ColumnBatch) -> ColumnBatch | None:
        leaves: list[tuple[str, Column]] = []
        waiting = list(reversed(list(batch.columns.items())))
        while waiting:
            name, column = waiting.pop()
            array = column.array() if column.may_nest() else None
            if array is not None and pa.types.is_struct(array.type) and not array.null_count:
                names = [self._joined(name, field.name) for field in array.type]
                waiting += reversed(list(zip(names, map(Column, array.flatten()), strict=True)))
            elif not _holds_objects(name, column):
                leaves.append((name, column))
            elif (inner := _fields(column.values(name))) is not None:
                waiting += reversed([(self._joined(name, key), field) for key, field in inner.items()])
            else:
                flat = columns_of([distinct(self._leaves(name, one), _ADVICE) for one in column.values(name)])
                if flat is None:
                    return None
                leaves += flat.items()
        return batch.having(distinct(leaves, _ADVICE))

    def _leaves(self, name: str, value: Any) -> Iterator[tuple[str, Any]]:
        if not isinstance(value, dict):
            yield name, value
            return
        for key, item in value.items():
            if isinstance(item, dict):
                yield from self._leaves(self._joined(name, key), item)
            else:
                yield self._joined(name, key), item

    def _joined(self, name: str, key: str) -> str:
        return f"{name}{self.config.separator}{key}" if name else key


def _fields(values: list[Any]) -> dict[str, Column] | None:
    return columns_of(values) if set(map(type, values)) == {dict} else None


def _holds_objects(name: str, column: Column) -> bool:
    if not column.may_nest() or (not isinstance(column.cells, list) and pa.types.is_list(column.cells.type)):
        return False
    return dict in set(map(type, column.values(name)))
