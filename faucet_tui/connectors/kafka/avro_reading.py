"""Makes fastavro give exact values (rule 9).

Its own readers round a decimal in a context that all threads share, take a month for a fixed number of
days, and leave nanosecond timestamps as numbers.
"""

import struct
from collections.abc import Callable
from datetime import datetime, timedelta
from decimal import Decimal
from functools import partial
from typing import Any
from uuid import UUID

from fastavro.read import LOGICAL_READERS

EPOCH = datetime(1970, 1, 1)

_FLOAT = struct.Struct("<f")


def shortest_float(number: float) -> float:
    """The fewest digits that mean the same 32-bit float, so that 0.1 is not 0.10000000149011612."""
    packed = _FLOAT.pack(number)
    for digits in (6, 7, 8):
        short = float(f"{number:.{digits}g}")
        if _FLOAT.pack(short) == packed:
            return short
    return float(f"{number:.9g}")


def _decimal(data: bytes, schema: Any, _: Any) -> Decimal:
    return Decimal(f"{int.from_bytes(data, signed=True)}e-{schema.get('scale', 0)}")


def _nanoseconds(zone: str, count: int, *_: Any) -> str:
    micros, nanos = divmod(count, 1000)
    moment = EPOCH + timedelta(microseconds=micros)
    text = f"{moment.isoformat(timespec='microseconds')}{nanos:03}" if nanos else moment.isoformat()
    return text + zone


def _duration(data: bytes, *_: Any) -> dict[str, int]:
    return dict(zip(("months", "days", "milliseconds"), struct.unpack("<III", data), strict=True))


_READERS: dict[str, Callable[..., Any]] = LOGICAL_READERS
_READERS.update(
    {
        "bytes-decimal": _decimal,
        "fixed-decimal": _decimal,
        "fixed-duration": _duration,
        "fixed-uuid": lambda data, *_: str(UUID(bytes=data)),
        "string-uuid": lambda text, *_: text,
        "float-shortest": lambda number, *_: shortest_float(number),
        "long-timestamp-nanos": partial(_nanoseconds, "Z"),
        "long-local-timestamp-nanos": partial(_nanoseconds, ""),
    }
)


def prepare_for_reading(named: dict[str, Any]) -> None:
    """Change a parsed schema's named types so that floats and defaults pass through those readers too."""
    for schema in named.values():
        for field in schema.get("fields", ()):
            field["type"] = _with_short_floats(field["type"])
            if "default" in field:
                field["default"] = _logical_default(field["type"], field["default"], named)


def _with_short_floats(schema: Any) -> Any:
    if isinstance(schema, list):
        return [_with_short_floats(branch) for branch in schema]
    if schema in ("float", {"type": "float"}):
        return {"type": "float", "logicalType": "shortest"}
    if isinstance(schema, dict):
        for key in schema.keys() & {"items", "values"}:
            schema[key] = _with_short_floats(schema[key])
    return schema


def _logical_default(schema: Any, default: Any, named: dict[str, Any]) -> Any:
    schema = schema[0] if isinstance(schema, list) else schema
    schema = named.get(schema, {}) if isinstance(schema, str) else schema
    kind = schema.get("type")
    reader = _READERS.get(f"{kind}-{schema.get('logicalType')}")
    if reader is None or default is None or kind == "float":
        return default
    return reader(default.encode("latin-1") if kind in ("bytes", "fixed") else default, schema, None)
