"""Maps MySQL's types to the schema's and back, and reads a table's definition."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from pymysql.constants import FIELD_TYPE

from faucet_tui.connectors.sql.table import UNTYPED, TableColumn
from faucet_tui.connectors.sql.text import unquoted
from faucet_tui.data import schema as types
from faucet_tui.data.evolve import bounded
from faucet_tui.data.schema import DataType, Native, holds

UTC_COMMENT = "UTC"
"""The comment on a DATETIME that holds zoned times. A TIMESTAMP would end in 2038."""
COUNTED = "AUTO_INCREMENT"
MAX_PRECISION = 65
KEY_BYTES = 3072
_LONGEST_VARCHAR = 4000
_MOST_SCALE = 30
BINARY_CHARSET = 63
INTEGERS = {"tinyint": 8, "smallint": 16, "mediumint": 24, "int": 32, "bigint": 64}
_SIZES = {"tiny": 2**8 - 1, "": 2**16 - 1, "medium": 2**24 - 1, "long": None}
_SPATIAL = "geometry point linestring polygon multipoint multilinestring multipolygon geometrycollection"
_PLAIN: Mapping[str, DataType] = {
    **{f"{name}text": types.String(size=size) for name, size in _SIZES.items()},
    **{f"{name}blob": types.Binary(size) for name, size in _SIZES.items()},
    **dict.fromkeys((*_SPATIAL.split(), "geomcollection", "vector"), types.Binary()),
    **dict.fromkeys(("enum", "set"), types.String()),
    "float": types.Float(32),
    "double": types.Float(64),
    "year": types.Integer(16),
    "date": types.Date(),
    "json": types.Json(),
    "uuid": types.Uuid(),
    "null": types.Null(),
}
FIELD_NAMES = {
    FIELD_TYPE.TINY: "tinyint",
    FIELD_TYPE.SHORT: "smallint",
    FIELD_TYPE.INT24: "mediumint",
    FIELD_TYPE.LONG: "int",
    FIELD_TYPE.LONGLONG: "bigint",
    FIELD_TYPE.NEWDECIMAL: "decimal",
    **{getattr(FIELD_TYPE, name): name.lower() for name in ("FLOAT", "DOUBLE", "BIT", "JSON", "GEOMETRY")},
    **{getattr(FIELD_TYPE, name): name.lower() for name in ("YEAR", "DATE", "TIME", "DATETIME", "TIMESTAMP")},
    FIELD_TYPE.NULL: "null",
}
OWN_TYPES = re.compile(r"tinyint\(1\)|bit\([0-9]{1,2}\)|year|geometry")
"""Those that a new table takes over by name, as the schema has no type for them."""


def to_type(name: str, sizes: Sequence[int], *, signed: bool = True) -> DataType:
    size = sizes[0] if sizes else 0
    match name:
        case _ if name in INTEGERS:
            return types.Integer(INTEGERS[name], signed)
        case "bit":
            return types.Integer(size, signed=False)
        case "decimal":
            return types.Numeric(*sizes)
        case "char" | "varchar":
            return types.String(size)
        case "binary" | "varbinary":
            return types.Binary(size, fixed=name == "binary")
        case "time":
            return types.Time(size)
        case "datetime" | "timestamp":
            return types.Timestamp(size, zoned=name == "timestamp")
    return _PLAIN.get(name, types.Opaque())


def name_of(type_: DataType, key_bytes: int | None) -> str:
    """Defines the column that is nearest to a type. `key_bytes` is its share of a primary key."""
    match type_:
        case types.Boolean():
            return "tinyint(1)"
        case types.Integer():
            wide = (name for name, bits in INTEGERS.items() if holds(replace(type_, bits=bits), type_))
            return next(
                (name + " unsigned" * (not type_.signed) for name in wide), f"decimal({type_.digits},0)"
            )
        case types.Numeric():
            decimal = bounded(type_, MAX_PRECISION)
            return f"decimal({decimal.precision},{min(_MOST_SCALE, decimal.scale or 0)})"
        case types.Timestamp():
            return f"datetime({min(6, type_.digits)})" + f" COMMENT '{UTC_COMMENT}'" * type_.zoned
        case types.Time(zoned=False):
            return f"time({min(6, type_.digits)})"
        case types.Binary():
            size = min(type_.size or key_bytes, key_bytes) if key_bytes else type_.size
            return f"varbinary({size})" if size and size <= _LONGEST_VARCHAR else "longblob"
        case _ if isinstance(type_, types.NESTED) and not key_bytes:
            return "json"
    length = type_.length if isinstance(type_, types.String) else 36 if type_ == types.Uuid() else None
    length = min(length or key_bytes, key_bytes // 4) if key_bytes else length
    text = f"varchar({length})" if length and length <= _LONGEST_VARCHAR else "longtext"
    return {types.Float(32): "float", types.Float(64): "double", types.Date(): "date"}.get(type_, text)


QUOTED = r"`(?>(?:[^`]|``)*)`"
STRING = r"'(?>(?:[^'\\]|\\.|'')*)'"
_TYPE = re.compile(rf"(\w+)(?:\(((?:{STRING}|[^')])*)\))?( unsigned)?(?: zerofill)?", re.DOTALL)
_DEFINITION_LINE = re.compile(rf"(?:{QUOTED}|{STRING}|[^\n])+", re.DOTALL)


class _Layout(NamedTuple):
    """What a table's CREATE TABLE says."""

    definition: str
    columns: tuple[TableColumn, ...]
    unique_keys: list[set[str]]
    options: str
    engine: str
    charset: str


@lru_cache(maxsize=8)
def parse_layout(definition: str) -> _Layout:
    lines = [line.strip().removesuffix(",") for line in _DEFINITION_LINE.findall(definition)]
    options = next(line for line in lines if line.startswith(")"))
    columns, keys = [], []
    for line in lines[1 : lines.index(options)]:
        if found := re.match(QUOTED, line):
            column = table_column(unquoted(found[0]), line[found.end() + 1 :])
            is_json = (
                isinstance(column.type, types.String) and f"CHECK (json_valid({found[0]}))" in definition
            )
            columns.append(replace(column, type=types.Json()) if is_json else column)
        elif found := re.match(rf"(?:PRIMARY KEY|UNIQUE KEY {QUOTED}) \((`.*)", line, re.DOTALL):
            keys.append({unquoted(name).lower() for name in re.findall(QUOTED, found[1])})
    engine, charset = (re.search(one, options) for one in (r"ENGINE=(\w+)", r"CHARSET=\w+( COLLATE=\w+)?"))
    assert engine and charset  # noqa: PT018
    return _Layout(definition, tuple(columns), keys, options, engine[1], charset[0])


def table_column(name: str, definition: str) -> TableColumn:
    """Parses a column's definition. Its `detail` is all that follows the type."""
    found = _TYPE.match(definition)
    assert found
    rest = definition[found.end() :]
    words = bare_attributes(rest)
    sizes = [] if found[1] in ("enum", "set") else list(map(int, re.findall("[0-9]+", found[2] or "")))
    type_ = to_type(found[1], sizes, signed=not found[3])
    if isinstance(type_, types.Timestamp) and f" COMMENT '{UTC_COMMENT}'" in rest:
        type_ = replace(type_, zoned=True)
    if isinstance(type_, types.String) and f" COMMENT '{UNTYPED}'" in rest:
        type_ = types.Null()
    given = re.search(rf" DEFAULT (?!NULL)((?:{QUOTED}|\S)+)", rest) if " DEFAULT " in words else None
    default = COUNTED if f" {COUNTED}" in words else given and given[1]
    nullable, generated = " NOT NULL" not in words, " GENERATED ALWAYS" in words
    return TableColumn(name, type_, nullable, Native("mysql", found[0]), default, generated, detail=rest)


def bare_attributes(attributes: str) -> str:
    """Gives a column's attributes without the names, strings and expressions in them."""
    bare = re.sub(f"{QUOTED}|{STRING}", "", attributes, flags=re.DOTALL)
    return re.sub(r"\(.*\)", "", bare)
