"""Builds batches from a plugin's records, and checks them against its schema."""

from collections.abc import Mapping, Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from itertools import chain
from types import NoneType
from typing import Any
from uuid import UUID

import msgspec

from faucet_tui.core.errors import RecordError
from faucet_tui.core.text import shorten, suggest
from faucet_tui.data import schema as types
from faucet_tui.data.batch import Batch, Record
from faucet_tui.data.coerce import coerce
from faucet_tui.data.json_batch import JsonBatch
from faucet_tui.data.row_batch import RowBatch
from faucet_tui.data.schema import Column, DataType, Schema
from faucet_tui.data.values import DECODER, UNREADABLE, field_error, json_text

_UNDECLARED = Column("", types.Json())

_KEPT: Mapping[type, frozenset[type]] = {
    **dict.fromkeys(types.NUMBERS, frozenset({int, float, Decimal, str})),
    types.Boolean: frozenset({bool, int, str}),
    types.Binary: frozenset({bytes}),
    types.Date: frozenset({date, datetime, str}),
    types.Time: frozenset({time, str}),
    types.Timestamp: frozenset({date, datetime, str}),
    types.Variant: frozenset({bool, int, float, Decimal, str, bytes}),
    **dict.fromkeys((types.String, types.Interval, types.Uuid, types.Opaque), frozenset({str})),
}
"""The Python classes that each scalar type takes. `coerce` alone would turn anything into text or bytes."""


def batch_of(records: Sequence[Record], schema: Schema | None = None) -> Batch:
    """Builds a batch from dicts. With no schema they are JSON, so dates and bytes become text.

    With one, each value arrives as its column's type, or RecordError names the field. A missing field is
    null and an unknown one is an error, unless the schema is `open`.
    """
    if schema is None or (schema.open and not schema.columns):
        return JsonBatch.from_records(records)
    unknown = [name for name in dict.fromkeys(chain.from_iterable(records)) if name not in schema]
    if unknown and not schema.open:
        raise field_error(
            unknown[0], f"the source's schema has no such column; {suggest(str(unknown[0]), schema.names)}"
        )
    columns = {
        name: _column(name, schema.get(name) or _UNDECLARED, records) for name in [*schema.names, *unknown]
    }
    if schema.open:
        from faucet_tui.transforms.columns import RecordList

        sparse = [{name: columns[name][row] for name in record} for row, record in enumerate(records)]
        return RecordList(sparse).with_schema(schema)
    rows = list(zip(*columns.values(), strict=True)) if columns else [()] * len(records)
    return RowBatch([column.name for column in schema], rows).with_schema(schema)


def batch_of_arrow(table: Any) -> Batch:
    """Builds a batch from an Arrow table, or whatever `pyarrow.table` takes. Its types are the schema."""
    import pyarrow as pa

    from faucet_tui.data.table_batch import TableBatch

    return TableBatch(table if isinstance(table, pa.Table | pa.RecordBatch) else pa.table(table))


def _column(name: str, column: Column, records: Sequence[Record]) -> Sequence[Any]:
    """Gives one field's values in the form that a Record has for the column's type."""
    type_ = column.declared_type
    values: Sequence[Any] = [record.get(name) for record in records]
    try:
        if not set(map(type, values)) - {NoneType} <= _KEPT.get(type(type_), frozenset()):
            values = [_record_value(value, type_) for value in values]
        if not isinstance(type_, types.Variant | types.Json):
            coerced = coerce(values, types.Variant(), type_)
            # `coerce` gives a sink's form of nested values and of short floats, which is not a Record's.
            if type_ == types.Float(32):
                values = coerce(values, types.Variant(), types.Float())
            elif not isinstance(type_, types.NESTED):
                values = coerced
    except (RecordError, *UNREADABLE) as error:
        raise field_error(name, f"its type, {type_}, {error}") from None
    if not column.nullable and None in values:
        raise field_error(name, "it is null or missing, and is declared with nullable=False")
    return values


def _record_value(value: Any, type_: DataType) -> Any:
    """Copies a value as a Record holds it. Raises ValueError if the type does not take its Python class."""
    if value is None or type(value) in _KEPT.get(type(type_), ()):
        return value
    match type_, value:
        case types.Json(), _:
            return _json_value(value)
        case (types.Uuid(), UUID()) | (types.Interval(), timedelta()):
            return msgspec.to_builtins(value)
        case types.Binary(), bytearray() | memoryview():
            return bytes(value)
        case types.List(), list() | tuple():
            nested = type_ if type_.multidimensional else type_.item
            return [_record_value(item, nested if isinstance(item, list) else type_.item) for item in value]
        case types.Struct(), dict() if value.keys() <= (fields := dict(type_.fields)).keys():
            return {key: _record_value(item, fields[key]) for key, item in value.items()}
        case types.Map(), dict():
            pairs = [(_record_value(key, type_.key), _record_value(value[key], type_.value)) for key in value]
            has_text_keys = isinstance(type_.key, types.String)
            return dict(pairs) if has_text_keys else [{"key": key, "value": item} for key, item in pairs]
    raise ValueError(f"does not take the {type(value).__name__} {shorten(ascii(value), 60)}")


def _json_value(value: Any) -> Any:
    try:
        return DECODER.decode(json_text(value))
    except RecordError as error:
        raise ValueError(f"cannot keep a value: {error}") from None
