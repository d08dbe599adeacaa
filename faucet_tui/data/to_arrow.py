"""Builds Arrow columns from Python values of no declared type, exactly or not at all (rule 9)."""

from collections.abc import Mapping, Sequence
from datetime import UTC, date, datetime, time
from decimal import Decimal
from itertools import accumulate, chain
from typing import Any

import pyarrow as pa

from faucet_tui.core.errors import RecordError
from faucet_tui.data.arrow_types import Array, Type, without_columns
from faucet_tui.data.batch import Record
from faucet_tui.data.schema import JsonText
from faucet_tui.data.values import field_error, json_value, json_values

MAX_DEPTH = 32
MAX_FIELDS = 2000
"""Keys that are really data, such as ids, would make a column each and fill the memory with nulls."""
FEW_FIELDS = 100
"""Objects with no more different keys than this are always structs."""
_SPARSE = 20
_MANY_CELLS = 4_000_000

_PLAIN: Mapping[type, Type] = {str: pa.string(), bool: pa.bool_(), bytes: pa.binary(), date: pa.date32()}
_WORDS: Mapping[type, str] = {
    **dict.fromkeys((int, float, Decimal), "numbers"),
    str: "text",
    bool: "booleans",
    bytes: "bytes",
    dict: "objects",
    datetime: "timestamps",
}


def table_of_records(records: Sequence[Record]) -> pa.Table:
    names = field_names(records)
    if not names:
        return without_columns(len(records))
    return pa.table({name: array_of(name, [record.get(name) for record in records]) for name in names})


def field_names(records: Sequence[Record]) -> list[str]:
    """Lists the fields that any record has, or raises RecordError if they are too many for columns."""
    names = list(dict.fromkeys(chain.from_iterable(records)))
    if len(names) > MAX_FIELDS:
        raise RecordError(
            f"the records have {len(names):,} different keys, and at most {MAX_FIELDS:,} can be columns; "
            "move them into one field"
        )
    return names


def is_map_like(keys: int, entries: int, objects: int, rows: int) -> bool:
    """Says whether objects are better kept as JSON than as a struct, which has a cell for every key and row.

    That is so when there are many different keys, and each object has few of them.
    """
    cells = keys * (rows if keys * rows > _MANY_CELLS else objects)
    return keys > MAX_FIELDS or (keys > FEW_FIELDS and cells > _SPARSE * entries)


def table_of_columns(columns: Mapping[str, Sequence[Any]], rows: int) -> pa.Table:
    if not columns:
        return without_columns(rows)
    return pa.table({name: array_of(name, values) for name, values in columns.items()})


def array_of(name: str, values: Sequence[Any], depth: int = 0, *, structs: bool = False) -> Array:
    """Builds a column of the type that its values show. With `structs`, even map-like objects are structs."""
    if depth > MAX_DEPTH:
        raise field_error(name, f"it is nested more than {MAX_DEPTH} deep, too deep for a column")
    kinds = set(map(type, values)) - {type(None)}
    try:
        if not kinds:
            return pa.nulls(len(values))
        if JsonText in kinds:
            texts = [None if value is None else json_value(name, value) for value in values]
            return pa.ExtensionArray.from_storage(pa.json_(), pa.array(texts, pa.string()))
        if kinds <= {int, float, Decimal}:
            return _numbers(values, kinds)
        if len(kinds) > 1:
            mixed = " and ".join(sorted({_WORDS.get(kind, f"{kind.__name__}s") for kind in kinds}))
            raise ValueError(f"it mixes {mixed}, and a column has one type; give it one in the source")
        return _uniform(name, values, kinds.pop(), depth, structs)
    except (pa.ArrowException, ValueError, OverflowError) as error:
        raise field_error(name, error) from None


def decimal_type(whole_digits: int, scale: int) -> Type:
    """Gives the widest decimal of its size, so that later batches seldom need another."""
    if whole_digits + scale > 76:
        raise ValueError(f"its numbers need {whole_digits + scale:,} digits, and a column holds at most 76")
    return pa.decimal128(38, scale) if whole_digits + scale <= 38 else pa.decimal256(76, scale)


def _uniform(name: str, values: Sequence[Any], kind: type, depth: int, structs: bool) -> Array:
    if kind in _PLAIN:
        return pa.array(values, _PLAIN[kind])
    if kind in (datetime, time):
        return _times(values, kind)
    nulls: Array = pa.array([value is None for value in values], pa.bool_())
    if kind is list:
        offsets: Array = pa.array([0, *accumulate(len(value or ()) for value in values)], pa.int32())
        items = array_of(
            f"{name}[]", list(chain.from_iterable(filter(None, values))), depth + 1, structs=structs
        )
        return pa.ListArray.from_arrays(offsets, items, mask=nulls)
    if kind is not dict:
        raise ValueError(f"no column holds a {kind.__name__}")
    objects = [value or {} for value in values]
    keys = list(dict.fromkeys(chain.from_iterable(objects)))
    if not keys:
        return pa.array(values, pa.struct([]))
    sizes = sum(map(len, objects)), len(values) - nulls.true_count, len(values)
    if is_map_like(len(keys), *sizes) and (not structs or len(keys) > MAX_FIELDS):
        texts = zip(values, json_values(name, values).split(b"\n"), strict=False)
        storage = pa.array([None if value is None else text for value, text in texts], pa.string())
        return pa.ExtensionArray.from_storage(pa.json_(), storage)
    children = [
        array_of(f"{name}.{key}", [one.get(key) for one in objects], depth + 1, structs=structs)
        for key in keys
    ]
    return pa.StructArray.from_arrays(children, keys, mask=nulls)


def _numbers(values: Sequence[Any], kinds: set[type]) -> Array:
    if Decimal not in kinds:
        try:
            return pa.array(values, pa.float64() if float in kinds else pa.int64())
        except (OverflowError, pa.ArrowInvalid):
            pass  # An integer is too big for that type, so all become decimals.
    exact = [None if value is None else Decimal(str(value)) for value in values]
    present = [number for number in exact if number is not None]
    if not all(number.is_finite() for number in present):
        raise ValueError("it mixes long numbers with NaN or Infinity, and no column holds both")
    whole_digits = max(0, *(number.adjusted() + 1 for number in present))
    scale = max(0, *(-int(number.as_tuple().exponent) for number in present))
    return pa.array(exact, decimal_type(whole_digits, scale))


def _times(values: Sequence[Any], kind: type) -> Array:
    zoned = {value.tzinfo is not None for value in values if value is not None}
    if zoned == {False}:
        return pa.array(values, pa.timestamp("us") if kind is datetime else pa.time64("us"))
    if kind is time:
        raise ValueError("no column holds a time of day with a zone; make it text in the source")
    if False in zoned:
        raise ValueError("it mixes timestamps with and without a zone; make them alike in the source")
    return pa.array([value and value.astimezone(UTC) for value in values], pa.timestamp("us", "UTC"))
