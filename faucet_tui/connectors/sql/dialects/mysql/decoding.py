"""Decodes the rows of a MySQL query into Arrow columns."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import pyarrow as pa
import pyarrow.compute
from pymysql.constants import FIELD_TYPE, FLAG

from faucet_tui.connectors.sql.dialects.mysql.columns import (
    BINARY_CHARSET,
    FIELD_NAMES,
    INTEGERS,
    OWN_TYPES,
    to_type,
)
from faucet_tui.core.errors import FaucetError
from faucet_tui.data import schema as types
from faucet_tui.data.arrow_schema import to_arrow_type
from faucet_tui.data.arrow_types import Array
from faucet_tui.data.batch import Batch
from faucet_tui.data.schema import Column, DataType, Native, Schema
from faucet_tui.data.table_batch import TableBatch

pc: Any = pyarrow.compute


def column_of(name: str, field: Any) -> Column:
    """Gives a result's column. The length of an expression is only the server's guess."""
    kind, signed, sizes = FIELD_NAMES.get(field.type_code), not field.flags & FLAG.UNSIGNED, [field.length]
    if kind is None:
        short = field.org_table and field.type_code in (FIELD_TYPE.VAR_STRING, FIELD_TYPE.STRING)
        if field.charsetnr == BINARY_CHARSET:
            return Column(name, types.Binary(field.length if short else None))
        return Column(name, types.String(field.length // 4 if short else None))
    if kind == "decimal":
        sizes = (
            [max(field.scale, field.length - signed - bool(field.scale)), field.scale]
            if field.scale <= 38
            else []
        )
    elif "time" in kind:
        sizes = [min(6, field.scale)]
    elif kind in INTEGERS and not field.org_table:
        kind = "bigint"
    native = f"{kind}({field.length})" if kind in ("tinyint", "bit") and (signed or kind == "bit") else kind
    own = Native("mysql", native) if OWN_TYPES.fullmatch(native) else None
    return Column(name, to_type(kind, sizes, signed=signed), native=own)


def selected(value: str, field: Any) -> str:
    """Casts what the server would send in six digits, in either bytes or digits, or padded with zeros."""
    if field.type_code == FIELD_TYPE.FLOAT:
        return f"CAST({value} AS DOUBLE)"
    padded = field.type_code == FIELD_TYPE.NEWDECIMAL and field.flags & FLAG.ZEROFILL
    return f"({value} + 0)" if padded or field.type_code == FIELD_TYPE.BIT else value


def batch_of(rows: Sequence[tuple[bytes | None, ...]], schema: Schema) -> Batch:
    arrays = []
    for column, cells in zip(schema, zip(*rows, strict=True), strict=True):
        try:
            arrays.append(_array_of(cells, column.type))
        except pa.ArrowInvalid as error:
            raise FaucetError(
                f"cannot read the column {column.name!r}: {error}; CAST it in the query"
            ) from None
    return TableBatch(pa.table(arrays, names=schema.names)).with_schema(schema)


def _array_of(cells: Sequence[bytes | None], type_: DataType) -> Array:
    """Parses a column. Decimals and times of day stay text, which is how JSON spells them."""
    if isinstance(type_, types.Binary | types.Null):
        return pa.array(cells, to_arrow_type(type_))
    texts: Array = pa.array(cells, pa.string())
    match type_:
        case types.Integer():
            return texts.cast(to_arrow_type(type_))
        case types.Float():
            return texts.cast(pa.float64()).cast(to_arrow_type(type_))
        case types.Json():
            return pa.ExtensionArray.from_storage(pa.json_(), texts)
        case types.Date() | types.Timestamp():
            with suppress(pa.ArrowInvalid):
                if (pc.min(texts).as_py() or "1") > "0001":
                    naive = pa.date32() if type_ == types.Date() else pa.timestamp("us")
                    return texts.cast(naive).cast(to_arrow_type(type_))
            # A date such as 0000-00-00 can only be text. The others are spelled as in any other batch.
            if isinstance(type_, types.Timestamp):
                return pa.array([text and _iso(text, type_) for text in texts.to_pylist()], pa.string())
    return texts


def _iso(text: str, type_: types.Timestamp) -> str:
    whole, _, fraction = text.replace(" ", "T").partition(".")
    return whole + (f".{fraction:0<6}" if fraction.strip("0") else "") + "Z" * type_.zoned
