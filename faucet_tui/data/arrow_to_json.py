"""Encodes a table as JSON lines, built a column at a time by kernels that leave the interpreter free.

The bytes are those that `values.json_lines` gives for the same records, except that a JSON column keeps
its own spelling.
"""

from collections.abc import Mapping
from datetime import date, datetime, timedelta
from typing import Any, NamedTuple

import msgspec
import pyarrow as pa
import pyarrow.compute

from faucet_tui.data.arrow_types import Array, characters, is_json, plain
from faucet_tui.data.from_arrow import converting, values_of
from faucet_tui.data.values import ENCODER, json_values

pc: Any = pyarrow.compute

_CONTROLS = [bytes([code]) for code in range(0x20)]
_ESCAPES = {byte: ENCODER.encode(byte.decode())[1:-1] for byte in (b"\\", b'"', *_CONTROLS)}
_SYNTAX = msgspec.json.Decoder(msgspec.Raw)
_EPOCH = datetime(1970, 1, 1)
_DAYS = range((date.min - _EPOCH.date()).days, (date.max - _EPOCH.date()).days + 1)
_MICROSECONDS_A_DAY = timedelta(days=1) // timedelta(microseconds=1)


class Cells(NamedTuple):
    """Holds a column's JSON, less the text that goes before and after each value that is not null."""

    texts: Array
    before: str = ""
    after: str = ""


def encode_table(table: pa.Table) -> bytes | memoryview:
    return encode_columns(dict(zip(table.column_names, table.columns, strict=True)), table.num_rows)


def encode_columns(columns: Mapping[str, Array | list[Any]], rows: int) -> bytes | memoryview:
    """Encodes columns, each of which is an Arrow array or a list of Record values."""
    if not rows or not columns:
        return b"{}\n" * rows
    return joined({name: cells_of(name, column) for name, column in columns.items()})


def cells_of(name: str, column: Array | list[Any]) -> Cells:
    with converting(name, column):
        return _of_values(name, column) if isinstance(column, list) else _of_array(name, plain(column))


def joined(columns: Mapping[str, Cells]) -> memoryview:
    """Joins cells into a line for each row. There must be a row, and a column."""
    pieces: list[Any] = []
    between = "{"
    for name, cells in columns.items():
        if cells.texts.null_count and cells.before:
            cells = Cells(pc.binary_join_element_wise(cells.before, cells.texts, cells.after, ""))
        pieces += [f"{between}{ENCODER.encode(name).decode()}:{cells.before}", cells.texts]
        between = f"{cells.after},"
    pieces.append(between[:-1] + "}\n")
    lines = pc.binary_join_element_wise(*pieces, "", null_handling="replace", null_replacement="null")
    return memoryview(characters(lines)).cast("B")


def _of_array(name: str, array: Array) -> Cells:
    kind = array.type
    if kind == pa.string():
        return Cells(_escaped(array), '"', '"')
    if is_json(kind):
        return Cells(_embedded(plain(array.storage)))
    if pa.types.is_integer(kind) or pa.types.is_decimal(kind) or kind in (pa.bool_(), pa.null()):
        return Cells(array.cast(pa.string()))
    if kind == pa.date32():
        _require_writable_days(array.view(pa.int32()), 1)
        return Cells(array.cast(pa.string()), '"', '"')
    if pa.types.is_timestamp(kind):
        return Cells(_timestamps(array), '"', 'Z"' if kind.tz else '"')
    # Floats too, as Arrow would write 1.0 as 1.
    return _of_values(name, values_of(array))


def _of_values(name: str, values: list[Any]) -> Cells:
    lines = json_values(name, values)[:-1]
    return Cells(pc.split_pattern(pa.array([lines], pa.binary()), "\n").values.view(pa.string()))


def _escaped(texts: Array) -> Array:
    """Escapes text for JSON.

    A search of the whole column is far cheaper than a replacement, so only those needed are made.
    """
    content = characters(texts).to_pybytes()
    if not content.isascii():
        try:
            texts.validate(full=True)
        except pa.ArrowInvalid:
            raise UnicodeError from None
    for byte, escape in _ESCAPES.items():
        if byte in content:
            texts = pc.replace_substring(texts, byte, escape)
    return texts


def _embedded(texts: Array) -> Array:
    """Puts JSON text on one line. It is checked, since a broken value would corrupt the record around it."""
    for text in texts.drop_null().to_pylist():
        _SYNTAX.decode(text)
    content = characters(texts).to_pybytes()
    for line_end in (b"\n", b"\r"):
        if line_end in content:
            texts = pc.replace_substring(texts, line_end, " ")
    return texts


def _timestamps(array: Array) -> Array:
    """Spells timestamps as ISO text in UTC, or zoneless, with 0, 6 or 9 digits after the seconds."""
    if array.type.unit == "ns":
        texts = array.view(pa.timestamp("ns")).cast(pa.string())
        texts = pc.if_else(pc.ends_with(texts, "000"), pc.utf8_slice_codeunits(texts, 0, -3), texts)
    else:
        array = array.cast(pa.timestamp("us"))
        _require_writable_days(array.view(pa.int64()), _MICROSECONDS_A_DAY)
        texts = array.cast(pa.string())
    texts = pc.if_else(pc.ends_with(texts, ".000000"), pc.binary_replace_slice(texts, 19, 26, ""), texts)
    return pc.binary_replace_slice(texts, 10, 11, "T")


def _require_writable_days(counts: Array, per_day: int) -> None:
    """Refuses a date that is out of Arrow's range, for which it would write a placeholder."""
    for count in pc.min_max(counts).as_py().values():
        if count is not None and count // per_day not in _DAYS:
            raise OverflowError
