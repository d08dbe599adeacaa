"""Implements the transforms that follow a path to one value: filter and explode."""

from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from itertools import chain
from typing import Any

import pyarrow as pa
import pyarrow.compute

from faucet_tui.core.errors import RecordError
from faucet_tui.data import schema as types
from faucet_tui.data.arrow_types import Array
from faucet_tui.data.batch import Record
from faucet_tui.data.schema import Column, DataType, Schema
from faucet_tui.transforms.columns import ARROW_TYPES, JSON_NULL, ColumnBatch, Vector, indices_of, vectors_of
from faucet_tui.transforms.paths_config import ExplodeConfig, FilterConfig, path_keys
from faucet_tui.transforms.step import (
    MISSING,
    RecordStep,
    Value,
    as_json_value,
    distinct,
    follow,
    may_be_object,
    quoted,
    schema_from,
)

pc: Any = pyarrow.compute

_COMPARED_BY_ARROW = {ARROW_TYPES[kind]: kind for kind in (str, int, bool)}

_ADVICE = "set another prefix"


class Filter(RecordStep[FilterConfig]):
    def __init__(self, config: FilterConfig) -> None:
        super().__init__(config)
        self._keys = path_keys(config.path)
        self._listed = config.value if config.op in ("in", "not_in") else [config.value]
        self._identities = set(map(_identity, self._listed))
        self._keeps_listed = config.op in ("eq", "in")

    def on_schema(self, schema: Schema) -> Schema:
        return schema

    def on_record(self, record: Record) -> list[Record]:
        return [record] if self._passes(follow(record, self._keys)) else []

    def on_columns(self, batch: ColumnBatch) -> ColumnBatch:
        if self._keys[0] not in batch.vectors:
            return batch if self._passes(MISSING) else batch.take(indices_of([]))
        kept = pc.indices_nonzero(self._verdicts(batch.vectors[self._keys[0]]))
        return batch if len(kept) == batch.rows else batch.take(kept)

    def _passes(self, value: Any) -> bool:
        if value is MISSING:
            return self.config.op in ("ne", "not_in")
        return (_identity(value) in self._identities) == self._keeps_listed

    def _verdicts(self, vector: Vector) -> Array:
        name, *inner = self._keys
        array = vector.array()
        if inner or array is None or array.type not in _COMPARED_BY_ARROW:
            return pa.array([self._passes(follow(value, inner)) for value in vector.values(name)], pa.bool_())
        kind = _COMPARED_BY_ARROW[array.type]
        alike: list[Any] = [value for value in self._listed if value is None or type(value) is kind]
        if kind is int:
            alike = [value for value in alike if value is None or -(2**63) <= value < 2**63]
        listed = pc.is_in(array, pa.array(alike, array.type))
        return listed if self._keeps_listed else pc.invert(listed)


def _identity(value: Any) -> object:
    """Gives a key that is equal only for values of one JSON type. To Python, 1, 1.0 and true are equal."""
    if value is None or isinstance(value, str):
        return None if value is JSON_NULL else value
    if isinstance(value, dict):
        return frozenset((key, _identity(item)) for key, item in value.items())
    if isinstance(value, list):
        return list, *map(_identity, value)
    if isinstance(value, float):
        return float, Decimal(repr(value))
    if isinstance(value, Decimal):
        return int if value.as_tuple().exponent == 0 else float, value
    value = as_json_value(value)
    return value if isinstance(value, str) else (type(value), value)


class Explode(RecordStep[ExplodeConfig]):
    def __init__(self, config: ExplodeConfig) -> None:
        super().__init__(config)
        self._keys = path_keys(config.path)
        prefix = self._keys[-1] if config.prefix is None else config.prefix
        self._prefix = prefix and prefix + config.separator

    def on_schema(self, schema: Schema) -> Schema:
        name = self._keys[0]
        column = schema.get(name)
        if column is None:
            return Schema(schema.columns, open=True) if schema.open else schema
        type_, others = column.declared_type, [other for other in schema if other is not column]
        if not (may_be_object if len(self._keys) > 1 else _may_be_array)(type_):
            return schema
        if len(self._keys) > 1:
            in_place = column if type_ == types.Json() else Column(name, types.Json(), inferred=True)
        elif isinstance(type_, types.List) and not may_be_object(type_.item):
            # An empty list that is passed through stays a list, as does a row of a matrix.
            mixed = self.config.on_missing == "passthrough" or type_.multidimensional
            in_place = Column(name, type_.item, inferred=mixed)
        else:
            item = type_.item if isinstance(type_, types.List) else None
            fields = item.fields if isinstance(item, types.Struct) else ()
            # The array's own name may still hold an empty array or a null element.
            added = [Column(self._prefix + key, of) for key, of in fields if self._prefix + key != name]
            return schema_from([*others, *added], open=True)
        return Schema(schema.with_column(in_place).columns, open=schema.open)

    def on_record(self, record: Record) -> list[Record]:
        elements = follow(record, self._keys)
        if isinstance(elements, list) and elements:
            return [self._with(record, self._keys, element) for element in elements]
        if self.config.on_missing == "error":
            found = "is missing" if elements is MISSING else f"is {quoted(elements)}"
            raise RecordError(
                f"field {self.config.path!r} {found}, not an array with elements; "
                "set on_missing to passthrough or drop to allow that"
            )
        return [record] if self.config.on_missing == "passthrough" else []

    def on_columns(self, batch: ColumnBatch) -> ColumnBatch | None:
        name = self._keys[0]
        if name not in batch.vectors:
            return batch if self.on_record({}) else batch.take(indices_of([]))
        vector = batch.vectors[name]
        if not vector.may_nest() and self.config.on_missing == "passthrough":
            return batch
        exploded = self._by_kernels(vector) or self._by_values(vector)
        if exploded is None:
            return None
        parents, made, in_place = exploded
        # The arrays themselves are not repeated, which would take the square of their length.
        taken = batch.having({**batch.vectors, name: Vector(pa.nulls(batch.rows))}).take(parents)
        if in_place:
            return taken.having({**taken.vectors, **made})
        return taken.having(_beside(taken.vectors, name, made.items()))

    def _with(self, parent: Record, keys: Sequence[str], element: Any) -> Record:
        name = keys[0]
        if len(keys) > 1:
            return parent | {name: self._with(parent[name], keys[1:], element)}
        if not isinstance(element, dict):
            return parent | {name: element}
        return _beside(parent, name, ((self._prefix + key, value) for key, value in element.items()))

    def _by_kernels(self, vector: Vector) -> tuple[Array, dict[str, Vector], bool] | None:
        """Gives each new row's parent, the new vectors, and whether they take the array's place."""
        lists = vector.array()
        if len(self._keys) > 1 or lists is None or not pa.types.is_list(lists.type):
            return None
        sizes = pc.list_value_length(lists).fill_null(0)
        if self.config.on_missing != "drop" and pc.min(sizes).as_py() == 0:
            return None
        parents = pc.list_parent_indices(lists)
        elements = lists.flatten()
        if len(parents) != len(elements):  # A null list may lie over elements.
            return None
        if pa.types.is_struct(elements.type) and not elements.null_count:
            names = [self._prefix + field.name for field in elements.type]
            return parents, distinct(zip(names, map(Vector, elements.flatten()), strict=True), _ADVICE), False
        return None if Vector(elements).may_nest() else (parents, {self._keys[0]: Vector(elements)}, True)

    def _by_values(self, vector: Vector) -> tuple[Array, dict[str, Vector], bool] | None:
        name = self._keys[0]
        values = vector.values(name)
        families = [self.on_record({name: value}) for value in values]
        made = vectors_of(list(chain.from_iterable(families)), json_nulls=vector.holds_json)
        # An element's own key may be the array's name, and then only a whole record shows its place.
        if made is None or (name in made and len(self._keys) == 1 and name.startswith(self._prefix)):
            return None
        parents = indices_of(row for row, family in enumerate(families) for _ in family)
        return parents, made, name in made


def _may_be_array(type_: DataType) -> bool:
    if isinstance(type_, types.Map):
        return not may_be_object(type_)
    return isinstance(type_, types.Json | types.List | types.Variant)


def _beside(fields: Mapping[str, Value], name: str, added: Iterable[tuple[str, Value]]) -> dict[str, Value]:
    """Gives `fields` without `name`, and with `added` at the end."""
    return distinct(chain(((key, value) for key, value in fields.items() if key != name), added), _ADVICE)
