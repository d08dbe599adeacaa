"""Implements the transforms that change every key: rename_keys, keys_case and flatten."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any

import pyarrow as pa

from faucet_tui.data.arrow_types import Type
from faucet_tui.data.batch import Record
from faucet_tui.transforms.columns import Column, ColumnBatch, columns_of
from faucet_tui.transforms.keys_config import (
    REFERENCE,
    FlattenConfig,
    KeysCaseConfig,
    RenameKeysConfig,
    compile_pattern,
    group_of,
)
from faucet_tui.transforms.step import Config, Step, Value, distinct

_REMEMBERED_SHAPES = 1024
_NESTED = (dict, list)
_JOINTS = {"snake": "_", "screaming_snake": "_", "kebab": "-", "dot": "."}

_ADVICE = "set another separator"


class _Respelling(Step[Config]):
    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self._names = lru_cache(_REMEMBERED_SHAPES)(self._respell_all)

    @abstractmethod
    def respell(self, key: str) -> str: ...

    def on_record(self, record: Record) -> list[Record]:
        return [self._value(record)]

    def on_columns(self, batch: ColumnBatch) -> ColumnBatch:
        columns = [self._column(name, column) for name, column in batch.columns.items()]
        return batch.having(self._keyed(batch.columns, columns))

    def _respell_all(self, keys: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(distinct(((self.respell(key), key) for key in keys), "drop or rename one of them first"))

    def _keyed(self, keys: Iterable[str], values: Iterable[Value]) -> dict[str, Value]:
        return dict(zip(self._names(tuple(keys)), values, strict=True))

    def _value(self, value: Any) -> Any:
        if isinstance(value, dict):
            items = [self._value(item) if isinstance(item, _NESTED) else item for item in value.values()]
            return self._keyed(value, items)
        return list(map(self._value, value)) if isinstance(value, list) else value

    def _column(self, name: str, column: Column) -> Column:
        if not column.may_nest():
            return column
        array = column.array()
        if array is not None and (kind := self._type(array.type)) is not None:
            return column if kind == array.type else Column(array.view(kind))
        values = column.values(name)
        respelled = list(map(self._value, values))
        return column if respelled == values else Column.of(respelled)

    def _type(self, kind: Type) -> Type | None:
        """`kind` with its fields renamed. None if it may keep keys among its values, as a map does."""
        if pa.types.is_struct(kind):
            inner: list[Type] = [self._type(field.type) for field in kind]
            if any(each is None for each in inner):
                return None
            return pa.struct(self._keyed([field.name for field in kind], inner))
        if pa.types.is_list(kind):
            item = self._type(kind.value_type)
            return None if item is None else pa.list_(kind.value_field.with_type(item))
        return None if Column(pa.nulls(0, kind)).may_nest() else kind


class RenameKeys(_Respelling[RenameKeysConfig]):
    def __init__(self, config: RenameKeysConfig) -> None:
        super().__init__(config)
        self._pattern = compile_pattern(config.pattern)

    def respell(self, key: str) -> str:
        last_end = -1

        def replacement(found: Any) -> str:
            nonlocal last_end
            # faucet-stream finds no empty match where another ends, so `.*` matches once and not twice.
            if found.end() == last_end:
                return ""
            last_end = found.end()
            return REFERENCE.sub(lambda to: to[1] or found[group_of(to)] or "", self.config.replacement)

        return self._pattern.sub(replacement, key)


class KeysCase(_Respelling[KeysCaseConfig]):
    def respell(self, key: str) -> str:
        mode = self.config.mode
        words = [word.upper() if mode == "screaming_snake" else word.lower() for word in _words(key)]
        if not words:
            return key
        if mode in _JOINTS:
            return _JOINTS[mode].join(words)
        first = 1 if mode == "camel" else 0
        return "".join([*words[:first], *(word[0].upper() + word[1:] for word in words[first:])])


def _words(key: str) -> Iterator[str]:
    """Parted where a character is no letter or digit, and where a capital follows a small letter."""
    word = ""
    for character in key:
        if word and (not character.isalnum() or (word[-1].islower() and character.isupper())):
            yield word
            word = ""
        if character.isalnum():
            word += character
    if word:
        yield word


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
