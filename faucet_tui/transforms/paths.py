"""Implements the transforms that follow a path to one value: filter and explode."""

from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from itertools import chain
from typing import Any

import pyarrow as pa
import pyarrow.compute

from faucet_tui.core.errors import RecordError
from faucet_tui.data.arrow_types import Array
from faucet_tui.data.batch import Record
from faucet_tui.transforms.columns import ARROW_TYPES, Column, ColumnBatch, columns_of, indices_of
from faucet_tui.transforms.paths_config import ExplodeConfig, FilterConfig, path_keys
from faucet_tui.transforms.step import MISSING, Step, Value, as_json_has_it, distinct, follow, shown

pc: Any = pyarrow.compute

_COMPARED_BY_ARROW = {ARROW_TYPES[kind]: kind for kind in (str, int, bool)}

_ADVICE = "set another prefix"


class Filter(Step[FilterConfig]):
    def __init__(self, config: FilterConfig) -> None:
        super().__init__(config)
        self._keys = path_keys(config.path)
        self._listed = config.value if config.op in ("in", "not_in") else [config.value]
        self._identities = set(map(_identity, self._listed))
        self._keeps_listed = config.op in ("eq", "in")

    def on_record(self, record: Record) -> list[Record]:
        return [record] if self._passes(follow(record, self._keys)) else []

    def on_columns(self, batch: ColumnBatch) -> ColumnBatch:
        if self._keys[0] not in batch.columns:
            return batch if self._passes(MISSING) else batch.take(indices_of([]))
        kept = pc.indices_nonzero(self._verdicts(batch.columns[self._keys[0]]))
        return batch if len(kept) == batch.rows else batch.take(kept)

    def _passes(self, value: Any) -> bool:
        if value is MISSING:
            return self.config.op in ("ne", "not_in")
        return (_identity(value) in self._identities) == self._keeps_listed

    def _verdicts(self, column: Column) -> Array:
        name, *inner = self._keys
        array = column.array()
        if inner or array is None or array.type not in _COMPARED_BY_ARROW:
            return pa.array([self._passes(follow(value, inner)) for value in column.values(name)], pa.bool_())
        kind = _COMPARED_BY_ARROW[array.type]
        alike: list[Any] = [value for value in self._listed if value is None or type(value) is kind]
        if kind is int:
            alike = [value for value in alike if value is None or -(2**63) <= value < 2**63]
        listed = pc.is_in(array, pa.array(alike, array.type))
        return listed if self._keeps_listed else pc.invert(listed)


def _identity(value: Any) -> object:
    """Equal only for values of one JSON type. To Python, 1, 1.0 and true are all the same."""
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, dict):
        return frozenset((key, _identity(item)) for key, item in value.items())
    if isinstance(value, list):
        return list, *map(_identity, value)
    if isinstance(value, float):
        return float, Decimal(repr(value))
    if isinstance(value, Decimal):
        return int if value.as_tuple().exponent == 0 else float, value
    value = as_json_has_it(value)
    return value if isinstance(value, str) else (type(value), value)


class Explode(Step[ExplodeConfig]):
    def __init__(self, config: ExplodeConfig) -> None:
        super().__init__(config)
        self._keys = path_keys(config.path)
        prefix = self._keys[-1] if config.prefix is None else config.prefix
        self._prefix = prefix and prefix + config.separator

    def on_record(self, record: Record) -> list[Record]:
        elements = follow(record, self._keys)
        if isinstance(elements, list) and elements:
            return [self._with(record, self._keys, element) for element in elements]
        if self.config.on_missing == "error":
            found = "is missing" if elements is MISSING else f"is {shown(elements)}"
            raise RecordError(
                f"field {self.config.path!r} {found}, not an array with elements; "
                "set on_missing to passthrough or drop to allow that"
            )
        return [record] if self.config.on_missing == "passthrough" else []

    def on_columns(self, batch: ColumnBatch) -> ColumnBatch | None:
        name = self._keys[0]
        if name not in batch.columns:
            return batch if self.on_record({}) else batch.take(indices_of([]))
        column = batch.columns[name]
        if not column.may_nest() and self.config.on_missing == "passthrough":
            return batch
        exploded = self._by_kernels(column) or self._by_values(column)
        if exploded is None:
            return None
        parents, made, in_place = exploded
        # The arrays themselves are not repeated, which would take the square of their length.
        taken = batch.having({**batch.columns, name: Column(pa.nulls(batch.rows))}).take(parents)
        if in_place:
            return taken.having({**taken.columns, **made})
        return taken.having(_beside(taken.columns, name, made.items()))

    def _with(self, parent: Record, keys: Sequence[str], element: Any) -> Record:
        name = keys[0]
        if len(keys) > 1:
            return parent | {name: self._with(parent[name], keys[1:], element)}
        if not isinstance(element, dict):
            return parent | {name: element}
        return _beside(parent, name, ((self._prefix + key, value) for key, value in element.items()))

    def _by_kernels(self, column: Column) -> tuple[Array, dict[str, Column], bool] | None:
        """Each new row's parent, its new columns, and whether they take the array's place."""
        lists = column.array()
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
            return parents, distinct(zip(names, map(Column, elements.flatten()), strict=True), _ADVICE), False
        return None if Column(elements).may_nest() else (parents, {self._keys[0]: Column(elements)}, True)

    def _by_values(self, column: Column) -> tuple[Array, dict[str, Column], bool] | None:
        name = self._keys[0]
        values = column.values(name)
        families = [self.on_record({name: value}) for value in values]
        made = columns_of(list(chain.from_iterable(families)))
        # An element's own key may be the array's name, and then only a whole record shows its place.
        if made is None or (name in made and len(self._keys) == 1 and name.startswith(self._prefix)):
            return None
        parents = indices_of(row for row, family in enumerate(families) for _ in family)
        return parents, made, name in made


def _beside(fields: Mapping[str, Value], name: str, added: Iterable[tuple[str, Value]]) -> dict[str, Value]:
    """`fields` without `name`, and with `added` at the end."""
    return distinct(chain(((key, value) for key, value in fields.items() if key != name), added), _ADVICE)
