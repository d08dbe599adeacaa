"""Writes a column's type as JSON and reads it back, for dead letters and Parquet files."""

import re
from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from faucet_tui.data import schema as types
from faucet_tui.data.schema import Column, DataType, Native

_DATA_TYPES = {
    name.lower(): kind
    for name, kind in vars(types).items()
    if isinstance(kind, type) and issubclass(kind, DataType)
}
"""By the names that are stored, which must stay readable, as must those of their parameters."""

_NAME = r'(?:\w+|"[^"\\\0]+")'
_WORDS = r"(?: (?:varying|precision|with|without|time|zone|unsigned|year|month|day|hour|minute|second|to))*"
_ARGUMENT = r"(?:-?[0-9]+|\w+|'(?:[^'\\\0]|'')*')"
_TYPE_NAME = re.compile(
    rf"{_NAME}(?:\.{_NAME})?{_WORDS}(?:\({_ARGUMENT}(?:, ?{_ARGUMENT})*\))?{_WORDS}(?:\[[0-9]*\])*",
    re.IGNORECASE,
)
"""A native type goes into CREATE TABLE, and a file may come from anyone, so it may only name a type."""


def column_to_json(column: Column) -> dict[str, Any]:
    return _type_to_json(column.type) | ({"native": list(column.native)} if column.native else {})


def column_from_json(name: str, entry: Any) -> Column:
    """Rebuilds a column, or raises ValueError. A native type that is more than a type's name is left out."""
    try:
        native = Native(*entry["native"]) if entry.get("native") else None
        is_name = native and isinstance(native.dialect, str) and _TYPE_NAME.fullmatch(native.name)
        return Column(name, _type_from_json(entry), native=native if is_name else None)
    except (AttributeError, LookupError, TypeError, RecursionError) as error:
        raise ValueError(error) from None


def _type_to_json(type_: DataType) -> dict[str, Any]:
    entry: dict[str, Any] = {"type": type(type_).__name__.lower()}
    for parameter in fields(type_):
        if (value := getattr(type_, parameter.name)) == parameter.default:
            continue
        if isinstance(value, DataType):
            value = _type_to_json(value)
        elif isinstance(type_, types.Struct):
            value = {name: _type_to_json(inner) for name, inner in value}
        elif isinstance(value, tuple):
            value = list(map(_type_to_json, value))
        entry[parameter.name] = value
    return entry


def _type_from_json(entry: Mapping[str, Any]) -> DataType:
    kind, arguments = _DATA_TYPES[entry["type"]], {}
    for parameter in fields(kind):
        if (value := entry.get(parameter.name)) is None:
            continue
        if kind is types.Struct:
            value = tuple((name, _type_from_json(inner)) for name, inner in value.items())
        elif parameter.type is DataType:
            value = _type_from_json(value)
        elif isinstance(parameter.default, tuple):
            value = tuple(map(_type_from_json, value))
        elif not isinstance(value, int):
            raise TypeError(parameter.name)
        arguments[parameter.name] = value
    built: DataType = kind(**arguments)
    return built
