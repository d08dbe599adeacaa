"""DuckDB's types, and how the values of each leave it exactly (rule 9)."""

from contextlib import suppress
from typing import Any, TypeAlias

import pyarrow as pa

from faucet_tui.data.arrow_types import Array, plain

Kind: TypeAlias = Any
"""A DuckDB type. Its class is in another module from one release to the next."""

_SMALL_INTEGERS = {sign + size for sign in ("", "u") for size in ("tinyint", "smallint", "integer", "bigint")}
HUGE_INTEGERS = {"hugeint", "uhugeint", "bignum", "varint"}
INTEGERS = _SMALL_INTEGERS | HUGE_INTEGERS
NUMBERS = INTEGERS | {"float", "double", "decimal"}
MOMENTS = {"date", "timestamp", "timestamp_s", "timestamp_ms", "timestamp_ns", "timestamp with time zone"}
_NESTED = {"list", "array", "struct", "map"}
_AS_THEY_ARE = (NUMBERS - HUGE_INTEGERS) | MOMENTS | {"boolean", "varchar", "blob", "uuid", "time", "null"}


def is_json(kind: Kind) -> bool:
    return str(kind).strip('"').upper() == "JSON"


def parts_of(kind: Kind) -> dict[str, Kind]:
    """The types within a list, a struct or a map."""
    children = kind.children[:1] if kind.id == "array" else kind.children
    return dict(children)


def selected(column: str, kind: Kind) -> str:
    """SQL for the column in a form that Arrow carries exactly."""
    if _travels(kind):
        return column
    return f"CAST(to_json({column}) AS VARCHAR)" if _as_json(kind) else f"CAST({column} AS VARCHAR)"


def received(column: Array, kind: Kind) -> Array:
    """What `selected` gave, as the values that it stands for."""
    if kind.id in HUGE_INTEGERS:
        for number in (pa.int64(), pa.decimal256(76, 0)):
            with suppress(pa.ArrowInvalid):
                return column.cast(number)
    elif _travels(kind) or not _as_json(kind):
        return column
    return pa.ExtensionArray.from_storage(pa.json_(), plain(column))


def _travels(kind: Kind) -> bool:
    if kind.id in _NESTED:
        parts = kind.children[:1] if kind.id == "array" else kind.children
        return all(name and (part.id == "enum" or _travels(part)) for name, part in parts)
    return kind.id in _AS_THEY_ARE and not is_json(kind)


def _as_json(kind: Kind) -> bool:
    return is_json(kind) or kind.id in _NESTED or kind.id in ("union", "variant", "tuple")
