"""The types of columns."""

from collections.abc import Collection, Sequence
from datetime import date, datetime, time
from decimal import Decimal
from types import NoneType
from typing import Any, NamedTuple

from faucet_tui.connectors.postgres.names import NAME_BYTES
from faucet_tui.data import schema as types
from faucet_tui.data.schema import DataType
from faucet_tui.state.postgres_connection import Connection

INTEGERS = ("int2", "int4", "int8")
FLOATS = ("float4", "float8")
NUMBERS = (*INTEGERS, *FLOATS, "numeric", "money", "oid")
TEXTS = ("text", "varchar", "bpchar", "citext")
JSONS = ("json", "jsonb")
MOMENTS = ("date", "timestamp", "timestamptz")


class Kind(NamedTuple):
    declared: str
    """As CREATE TABLE would have it, such as `numeric(10,2)[]`."""
    base: str
    """The catalog's name for the type of a single value, beneath any domains and arrays.

    Empty for an enum, a range or a row, whose name may be that of a built-in type, as a table `time`'s is.
    """
    modifier: int = -1
    """That type's length or precision, in the catalog's coding. -1 if it has none."""
    delimiter: str = ""
    """What parts an array's items. Empty unless this is an array."""


JSON = Kind("jsonb", "jsonb")

_UNWRAP = """
WITH RECURSIVE layer (place, declared, type, modifier, is_array, depth) AS (
    SELECT place, format_type(type, modifier), type, modifier, false, 0
    FROM unnest(%s::oid[], %s::int[]) WITH ORDINALITY AS given (type, modifier, place)
  UNION ALL
    SELECT place, declared,
        CASE typtype WHEN 'd' THEN typbasetype ELSE typelem END,
        CASE typtype WHEN 'd' THEN typtypmod ELSE modifier END,
        is_array OR typtype <> 'd', depth + 1
    FROM layer JOIN pg_type ON oid = type
    WHERE typtype = 'd' OR typinput = 'array_in'::regproc
)
SELECT DISTINCT ON (place)
    CASE typtype WHEN 'p' THEN 'text' ELSE declared END,
    CASE WHEN typtype = 'b' THEN typname::text ELSE '' END, modifier,
    CASE WHEN is_array THEN typdelim::text ELSE '' END
FROM layer JOIN pg_type ON oid = type ORDER BY place, depth DESC
"""

_DECLARED = {
    bool: "boolean",
    float: "double precision",
    bytes: "bytea",
    date: "date",
    datetime: "timestamp",
    time: "time",
}


def kinds_of(connection: Connection, pairs: Sequence[tuple[int, int]]) -> list[Kind]:
    """For pairs of a type's oid and its modifier."""
    found = connection.execute(_UNWRAP, ([oid for oid, _ in pairs], [modifier for _, modifier in pairs]))
    return [Kind(*row) for row in found]


def kinds_declared(connection: Connection, declared: Sequence[str]) -> list[Kind]:
    """Those that columns of these types would have."""
    result = connection.execute(f"SELECT {', '.join(f'NULL::{one}' for one in declared)} LIMIT 0").pgresult
    assert result
    return kinds_of(connection, [(result.ftype(at), result.fmod(at)) for at in range(len(declared))])


def declared_like(connection: Connection, kind: Kind) -> str:
    """For a new column that takes another database's column, whose type may not exist in this one."""
    if connection.execute("SELECT 1 WHERE to_regtype(%s) IS NOT NULL", [kind.declared]).fetchone():
        return kind.declared
    return "text[]" if kind.delimiter == "," else "text"


def declared_for(values: Collection[Any]) -> str:
    """For a new column that takes these values."""
    present = [value for value in values if value is not None]
    kinds = set(map(type, values)) - {NoneType}
    if kinds == {int} and min(present) >= -(2**63) and max(present) < 2**63:
        return "bigint"
    if kinds & {int, Decimal} and kinds <= {int, float, Decimal}:
        return "numeric"
    if kinds & {list, dict}:
        return "jsonb"
    if len(kinds) != 1:
        return "text"
    zoned = getattr(present[0], "tzinfo", None) is not None
    return _DECLARED.get(kinds.pop(), "text") + "tz" * zoned


_PLAIN: dict[str, DataType] = {
    "bool": types.Boolean(),
    "int2": types.Integer(16),
    "int4": types.Integer(32),
    "int8": types.Integer(64),
    "float4": types.Float(32),
    "float8": types.Float(64),
    "numeric": types.Numeric(),
    **dict.fromkeys(TEXTS, types.String()),
    "name": types.String(size=NAME_BYTES),
    "char": types.String(size=1),
    "bytea": types.Binary(),
    "date": types.Date(),
    "uuid": types.Uuid(),
    **dict.fromkeys(JSONS, types.Json()),
}


def to_type(kind: Kind) -> DataType:
    """Maps a Postgres type to the schema's."""
    base, modifier = kind.base, kind.modifier
    if kind.delimiter:
        return types.List(to_type(kind._replace(delimiter="")), multidimensional=True)
    if base in ("timestamp", "timestamptz", "time", "timetz"):
        family = types.Timestamp if base.startswith("timestamp") else types.Time
        return family(6 if modifier < 0 else modifier, zoned=base.endswith("tz"))
    if base == "interval":
        return types.Interval(min(6, modifier & 0xFFFF))
    # The catalog adds 4 to a length or a precision. A scale is a signed number of 11 bits.
    if base == "numeric" and modifier >= 0:
        return types.Numeric((modifier - 4) >> 16, (((modifier - 4) & 0x7FF) ^ 0x400) - 0x400)
    if base in ("varchar", "bpchar") and modifier >= 0:
        return types.String(modifier - 4)
    return _PLAIN.get(base, types.Opaque())
