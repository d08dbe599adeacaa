"""A Parquet file has one type for each column. Batches that differ are fitted to it exactly, or refused."""

from collections.abc import Sequence
from decimal import Decimal
from itertools import accumulate

import pyarrow as pa
import pyarrow.compute as pc

from faucet_tui.core.errors import RecordError
from faucet_tui.data.arrow_types import Array, Type, is_json, is_list, is_text, plain
from faucet_tui.data.from_arrow import values_of
from faucet_tui.data.to_arrow import MAX_FIELDS
from faucet_tui.data.values import field_error

_UNITS = ("s", "ms", "us", "ns")
_FLOAT_SCALE = 18
"""Decimal places kept for floats that share a column with decimals."""


def common_type(name: str, old: Type, new: Type) -> Type:
    """The type that holds values of both. Raises RecordError if there is none."""
    if old == new or new == pa.null():
        return old
    if old == pa.null():
        return new
    old, new = (kind.value_type if pa.types.is_dictionary(kind) else kind for kind in (old, new))
    if old == new or (is_text(old) and is_text(new)):
        return old
    if pa.types.is_struct(old) and pa.types.is_struct(new):
        return _common_struct(name, old, new)
    if is_list(old) and is_list(new):
        return pa.list_(common_type(f"{name}[]", old.value_type, new.value_type))
    if _is_number(old) and _is_number(new):
        return _common_number(old, new)
    if pa.types.is_timestamp(old) and pa.types.is_timestamp(new) and bool(old.tz) == bool(new.tz):
        return pa.timestamp(max(old.unit, new.unit, key=_UNITS.index), old.tz)
    raise field_error(name, f"it was {old} and is now {new}, but a Parquet column has one type")


def storable(kind: Type) -> Type:
    """Parquet cannot hold an object with no fields, so that is stored as the JSON text `{}`."""
    if pa.types.is_struct(kind):
        fields = [field.with_type(storable(field.type)) for field in kind]
        return pa.struct(fields) if fields else pa.json_()
    if is_list(kind) and storable(kind.value_type) != kind.value_type:
        return pa.list_(storable(kind.value_type))
    return kind


def fit(table: pa.Table, schema: pa.Schema) -> pa.Table:
    """The columns that `schema` names, in its types, which came from `common_type` and `storable`."""
    given = dict(zip(table.column_names, table.columns, strict=True))
    columns = [_fit(f.name, given.get(f.name, pa.nulls(table.num_rows)), f.type) for f in schema]
    return pa.Table.from_arrays(columns, schema=schema)


def joined(tables: Sequence[pa.Table]) -> pa.Table:
    """All the rows, with a column for every field, ready to be stored."""
    types: dict[str, Type] = {}
    for field in (field for table in tables for field in table.schema):
        types[field.name] = common_type(field.name, types.get(field.name, pa.null()), field.type)
    if not types:
        raise RecordError("the records have no fields, and a Parquet file needs a column")
    schema = pa.schema({name: storable(kind) for name, kind in types.items()})
    return pa.concat_tables([fit(table, schema) for table in tables])


def _is_number(kind: Type) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)


def _common_struct(name: str, old: Type, new: Type) -> Type:
    fields = {field.name: field.type for field in old}
    for field in new:
        fields[field.name] = common_type(
            f"{name}.{field.name}", fields.get(field.name, pa.null()), field.type
        )
    if len(fields) > MAX_FIELDS:
        raise field_error(name, f"it has more than {MAX_FIELDS:,} different keys; store it as JSON text")
    return pa.struct(fields)


def _common_number(*kinds: Type) -> Type:
    floats = any(map(pa.types.is_floating, kinds))
    decimals = [kind for kind in kinds if pa.types.is_decimal(kind)]
    if not decimals:
        return pa.float64() if floats else pa.decimal128(38, 0) if pa.uint64() in kinds else pa.int64()
    scale = max(_FLOAT_SCALE if floats else 0, *(kind.scale for kind in decimals))
    wide = any(kind.precision > 38 for kind in decimals)
    return pa.decimal256(76, scale) if wide else pa.decimal128(38, scale)


def _fit(name: str, array: Array, kind: Type) -> Array:
    if array.type == kind:
        return array
    array = plain(array)
    if array.null_count == len(array):
        return pa.nulls(len(array), kind)
    if pa.types.is_struct(kind):
        children = (
            dict(zip(array.type.names, array.flatten(), strict=True)) if not is_json(array.type) else {}
        )
        fitted = [_fit(f"{name}.{f.name}", children.get(f.name, pa.nulls(len(array))), f.type) for f in kind]
        return pa.StructArray.from_arrays(fitted, fields=list(kind), mask=array.is_null())
    if is_list(kind):
        sizes = array.value_lengths().fill_null(0).to_pylist()
        items = _fit(f"{name}[]", array.flatten(), kind.value_type)
        offsets: Array = pa.array([0, *accumulate(sizes)], pa.int32())
        return pa.ListArray.from_arrays(offsets, items, mask=array.is_null()).cast(kind)
    if is_json(kind):
        return pc.if_else(array.is_valid(), "{}", pa.scalar(None, pa.string())).cast(kind)
    try:
        return _converted(array, kind)
    except (pa.ArrowException, TypeError) as error:
        reason = f"its values are {array.type} in some rows, and would not stay exact as {kind} ({error})"
        raise field_error(name, f"{reason}; give it one type in the source") from None


def _converted(array: Array, kind: Type) -> Array:
    """Arrow's casts refuse to lose anything, except from a float, which goes by its digits instead."""
    if pa.types.is_floating(array.type):
        numbers = values_of(array)
        if pa.types.is_decimal(kind):
            numbers = [None if number is None else Decimal(repr(number)) for number in numbers]
        return pa.array(numbers, kind)
    if pa.types.is_integer(array.type) and pa.types.is_decimal(kind):
        array = array.cast(pa.decimal128(38, 0))
    return array.cast(kind)
