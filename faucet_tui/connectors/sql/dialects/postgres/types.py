"""Maps Postgres's types to the schema's and back, and reads and writes the text of its arrays."""

import re
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from typing import Any, NamedTuple

from faucet_tui.connectors.sql.dialects.config import POSTGRES_NAME_BYTES
from faucet_tui.data import schema as types
from faucet_tui.data.schema import DataType, holds

INTEGERS = ("int2", "int4", "int8")
FLOATS = ("float4", "float8")
JSONS = ("json", "jsonb")


class Kind(NamedTuple):
    """A Postgres type."""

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
    unconstrained: str = ""
    """As `declared`, less any domain around it."""
    not_null: bool = False
    """Whether such a domain is NOT NULL."""
    default: str | None = None
    """Its domain's."""


KINDS = """
WITH RECURSIVE layer (place, declared, type, modifier, is_array, depth, bare, not_null, fallback) AS (
    SELECT place, format_type(type, modifier), type, modifier, false, 0, format_type(type, modifier), false,
        (SELECT pg_get_expr(typdefaultbin, 0) FROM pg_type WHERE oid = type)
    FROM unnest(%s::oid[], %s::int[]) WITH ORDINALITY AS given (type, modifier, place)
  UNION ALL
    SELECT place, declared,
        CASE typtype WHEN 'd' THEN typbasetype ELSE typelem END,
        CASE typtype WHEN 'd' THEN typtypmod ELSE modifier END,
        is_array OR typtype <> 'd', depth + 1,
        CASE WHEN typtype = 'd' AND NOT is_array THEN format_type(typbasetype, typtypmod) ELSE bare END,
        not_null OR (typnotnull AND NOT is_array), fallback
    FROM layer JOIN pg_type ON oid = type
    WHERE typtype = 'd' OR typinput = 'array_in'::regproc
)
SELECT DISTINCT ON (place)
    CASE typtype WHEN 'p' THEN 'text' ELSE declared END,
    CASE WHEN typtype = 'b' THEN typname::text ELSE '' END, modifier,
    CASE WHEN is_array THEN typdelim::text ELSE '' END, bare, not_null, fallback
FROM layer JOIN pg_type ON oid = type ORDER BY place, depth DESC
"""
"""Takes the oids of types and their modifiers, and gives a Kind for each."""

_PLAIN: dict[str, DataType] = {
    "bool": types.Boolean(),
    "int2": types.Integer(16),
    "int4": types.Integer(32),
    "int8": types.Integer(64),
    "float4": types.Float(32),
    "float8": types.Float(64),
    "numeric": types.Numeric(),
    **dict.fromkeys(("text", "varchar", "bpchar", "citext"), types.String()),
    "name": types.String(size=POSTGRES_NAME_BYTES),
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


_NAMES: Mapping[type, str] = {
    types.Boolean: "boolean",
    types.Binary: "bytea",
    types.Date: "date",
    types.Interval: "interval",
    types.Uuid: "uuid",
    **dict.fromkeys((types.Json, types.Struct, types.Map), "jsonb"),
}


def name_of(type_: DataType) -> str:
    """Names the Postgres type that is nearest to one of the schema's."""
    match type_:
        case types.Integer():
            sizes = {"smallint": 16, "integer": 32, "bigint": 64}
            wide = (name for name, bits in sizes.items() if holds(types.Integer(bits), type_))
            return next(wide, f"numeric({type_.digits})")
        case types.Float():
            return "real" if type_.bits == 32 else "double precision"
        case types.Numeric(int() as precision, int() as scale) if 0 <= scale <= precision <= 1000:
            return f"numeric({precision},{scale})"
        case types.Numeric():
            return "numeric"
        case types.String(int() as length) if 0 < length <= 10_485_760:
            return f"varchar({length})"
        case types.Time() | types.Timestamp():
            return str(type_)
        case types.List():
            # An array's items cannot be lists of different lengths.
            nested = isinstance(type_.item, types.List | types.Struct | types.Map)
            return "jsonb" if nested else f"{name_of(type_.item)}[]"
    return _NAMES.get(type(type_), "text")


# Arrays, such as `{1,NULL,"a b"}`

_ESCAPED = re.compile(r"\\(.)", re.DOTALL)


@cache
def _tokens(delimiter: str) -> re.Pattern[str]:
    return re.compile(rf'[{{}}]|"(?:[^"\\]|\\.)*"|[^{{}}"{re.escape(delimiter)}]+', re.DOTALL)


def parse_array(text: str, delimiter: str) -> list[Any]:
    """Gives nested lists of texts and None. Bounds in front, as in `[0:1]=`, are passed over."""
    open_lists: list[list[Any]] = [[]]
    for token in _tokens(delimiter).findall(text, max(0, text.find("{"))):
        if token == "{":
            open_lists.append([])
        elif token == "}" and len(open_lists) > 1:
            open_lists[-2].append(open_lists.pop())
        elif token.startswith('"'):
            open_lists[-1].append(_ESCAPED.sub(r"\1", token[1:-1]))
        else:
            open_lists[-1].append(None if token == "NULL" else token)
    outermost = open_lists[0]
    return outermost[0] if outermost and isinstance(outermost[0], list) else outermost


def items_of(array: list[Any]) -> Iterator[Any]:
    for item in array:
        if isinstance(item, list):
            yield from items_of(item)
        else:
            yield item


def refilled(array: list[Any], items: Iterator[Any]) -> list[Any]:
    """Gives `array` in the same shape, with the next of `items` in each place."""
    return [refilled(item, items) if isinstance(item, list) else next(items) for item in array]


def spell_array(array: list[Any], delimiter: str, spell: Callable[[Any], str], *, nested: bool) -> str:
    """Spells an array. Unless `nested`, a list inside is one item rather than another dimension."""

    def item_text(item: Any) -> str:
        if item is None:
            return "NULL"
        if nested and isinstance(item, list):
            return spell_array(item, delimiter, spell, nested=True)
        return '"' + spell(item).replace("\\", "\\\\").replace('"', '\\"') + '"'

    return "{" + delimiter.join(map(item_text, array)) + "}"
