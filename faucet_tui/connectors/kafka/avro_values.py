"""Converts between record values and the values of an Avro schema, exactly or not at all (rule 9)."""

import base64
import re
import struct
from collections.abc import Callable
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import partial
from typing import Any
from uuid import UUID

from fastavro.read import LOGICAL_READERS

from faucet_tui.core.errors import RecordError
from faucet_tui.core.text import shorten
from faucet_tui.data.values import cell_text, field_error

EPOCH = datetime(1970, 1, 1)

_FLOAT = struct.Struct("<f")

_BITS = {"int": 31, "long": 63}
_NANOS = {"millis": 1_000_000, "micros": 1000, "nanos": 1}
_CLOCK = re.compile(r"(.*\d\d:\d\d(?::\d\d)?)(?:(?<=:\d\d:\d\d)\.(\d{1,9})0*)?(Z|[+-]\d\d(?::?\d\d)?)?")
_LAST_RESORTS = {"double": 1, "float": 2, "bytes": 3, "fixed": 3}
"""In a union these come last, since they also take whole numbers, or text as base64."""


# Makes fastavro give exact values (rule 9).
# Its own readers round a decimal in a context that all threads share, take a month for a fixed number of
# days, and leave nanosecond timestamps as numbers.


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


def _nanoseconds_text(zone: str, count: int, *_: Any) -> str:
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
        "long-timestamp-nanos": partial(_nanoseconds_text, "Z"),
        "long-local-timestamp-nanos": partial(_nanoseconds_text, ""),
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


# Record values as the plain values of an Avro schema, exactly or not at all (rule 9).
# fastavro alone would drop a field that the schema lacks, round, and take a zoneless time for a local one.


class _MisfitError(Exception):
    def __init__(self, reason: str, *place: str) -> None:
        self.reason = reason
        self.place = place


class Fitter:
    def __init__(self, schema: Any, named: dict[str, Any]) -> None:
        self._schema = schema
        self._named = named

    def fit(self, value: Any) -> Any:
        try:
            return self._fit(value, self._schema)
        except _MisfitError as misfit:
            if misfit.place:
                raise field_error(".".join(misfit.place), misfit.reason) from None
            raise RecordError(misfit.reason) from None
        except RecursionError:
            raise RecordError("it is nested too deeply") from None

    def _resolved(self, schema: Any) -> Any:
        return (self._named.get(schema) or {"type": schema}) if isinstance(schema, str) else schema

    def _fit(self, value: Any, schema: Any) -> Any:
        if isinstance(schema, list):
            return self._union(value, schema)
        schema = self._resolved(schema)
        kind = schema["type"]
        if kind in ("record", "error") and isinstance(value, dict):
            return self._record(value, schema)
        if kind == "map" and isinstance(value, dict):
            return {key: self._within(key, item, schema["values"]) for key, item in value.items()}
        if kind == "array" and isinstance(value, list):
            return [self._within(str(at), item, schema["items"]) for at, item in enumerate(value)]
        try:
            return _single(value, schema)
        except (ValueError, TypeError, ArithmeticError, struct.error):
            raise _misfit(value, _words(schema)) from None

    def _within(self, name: str, value: Any, schema: Any) -> Any:
        try:
            return self._fit(value, schema)
        except _MisfitError as misfit:
            raise _MisfitError(misfit.reason, name, *misfit.place) from None

    def _record(self, record: dict[str, Any], schema: Any) -> dict[str, Any]:
        fitted = {}
        for field in schema["fields"]:
            name, kind = field["name"], field["type"]
            if name in record:
                fitted[name] = self._within(name, record[name], kind)
            elif "default" in field:
                fitted[name] = self._default(field["default"], kind)
            elif isinstance(kind, list) and "null" in kind:
                fitted[name] = None
            else:
                raise _MisfitError("it is missing, and the Avro schema has no default for it", name)
        if record.keys() - fitted.keys():
            unknown = next(name for name in record if name not in fitted)
            raise _MisfitError("the Avro schema has no such field; add it there", unknown)
        return fitted

    def _default(self, value: Any, schema: Any) -> Any:
        """A schema spells bytes as text, a character for each, and fastavro does not write that."""
        schema = self._resolved(schema[0] if isinstance(schema, list) else schema)
        kind = schema["type"]
        if kind in ("bytes", "fixed") and isinstance(value, str):
            return value.encode("latin-1")
        if kind == "array" and value:
            return [self._default(item, schema["items"]) for item in value]
        if kind == "map" and value:
            return {key: self._default(item, schema["values"]) for key, item in value.items()}
        if kind == "record" and isinstance(value, dict):
            return {
                field["name"]: self._default(value.get(field["name"], field.get("default")), field["type"])
                for field in schema["fields"]
            }
        return value

    def _union(self, value: Any, union: list[Any]) -> Any:
        if value is None and "null" in union:
            return None
        branches = [self._resolved(branch) for branch in union if branch != "null"]
        misfits = []
        for branch in sorted(branches, key=lambda branch: _LAST_RESORTS.get(branch["type"], 0)):
            try:
                return branch.get("name", branch["type"]), self._fit(value, branch)
            except _MisfitError as misfit:
                misfits.append(misfit)
        inner = [misfit for misfit in misfits if misfit.place]
        raise inner[0] if inner else _misfit(value, " or ".join(map(_words, branches)) or "null")


def _misfit(value: Any, wanted: str) -> _MisfitError:
    if isinstance(value, dict | list):
        shown = "an object" if isinstance(value, dict) else "a list"
    else:
        shown = (
            "null" if value is None else shorten(repr(value) if type(value) is str else cell_text(value), 60)
        )
    return _MisfitError(
        f"{shown} does not fit the Avro type {wanted} exactly; change the schema or the value"
    )


def _words(schema: Any) -> str:
    name: str = schema.get("logicalType", schema["type"])
    if name == "decimal":
        return f"decimal({schema.get('precision')}, {schema.get('scale', 0)})"
    if name == "enum":
        return f"enum ({shorten(', '.join(schema['symbols']), 80)})"
    if "timestamp-" in name:
        return f"{name} ({'without' if name.startswith('local') else 'with'} a zone)"
    return f"{name} (as base64)" if name in ("bytes", "fixed") else name


def _require(fits: object) -> None:
    if not fits:
        raise ValueError


def _single(value: Any, schema: Any) -> Any:
    kind, logical = schema["type"], schema.get("logicalType", "")
    if kind in _BITS:
        number = value if type(value) is int else _count(value, logical)
        _require(-(1 << _BITS[kind]) <= number < 1 << _BITS[kind])
        return number
    if kind in ("float", "double"):
        return _float(value, kind)
    if kind in ("bytes", "fixed"):
        data = _bytes(value, schema)
        _require(kind == "bytes" or len(data) == schema["size"])
        return data
    if kind == "string":
        _require(type(value) is str and (value.isascii() or value.encode()))
        _require(logical != "uuid" or UUID(value))
    elif kind == "enum":
        _require(value in schema["symbols"])
    else:
        _require((kind, type(value)) in (("boolean", bool), ("null", type(None))))
    return value


def _exact(value: Any) -> Decimal:
    _require(type(value) in (int, float, Decimal))
    return Decimal(str(value))


def _count(value: Any, logical: str) -> int:
    """A whole number, or a date or time as its count since the epoch."""
    if logical == "date":
        day = date.fromisoformat(value) if isinstance(value, str) else value
        _require(type(day) is date)
        return (day - EPOCH.date()).days
    kind, _, unit = logical.rpartition("-")
    if kind in ("time", "timestamp", "local-timestamp") and unit in _NANOS:
        count, rest = divmod(_nanoseconds(value, kind), _NANOS[unit])
        _require(not rest)
        return count
    return _scaled(value, 0, 19)


def _nanoseconds(value: Any, kind: str) -> int:
    wanted = time if kind == "time" else datetime
    nanos = 0
    if isinstance(value, str) and (parts := _CLOCK.fullmatch(value)):
        # Python would cut off the digits after the sixth.
        value, nanos = wanted.fromisoformat(parts[1] + (parts[3] or "")), int((parts[2] or "").ljust(9, "0"))
    _require(isinstance(value, wanted) and (value.tzinfo is not None) == (kind == "timestamp"))
    moment: datetime = datetime.combine(EPOCH, value) if kind == "time" else value
    elapsed = moment.replace(tzinfo=None) - EPOCH - (moment.utcoffset() or timedelta())
    return elapsed // timedelta(microseconds=1) * 1000 + nanos


def _scaled(value: Any, scale: int, precision: int) -> int:
    exact = _exact(value)
    _require(not exact or -scale <= exact.adjusted() < precision - scale)
    numerator, denominator = exact.as_integer_ratio()
    unscaled, rest = divmod(numerator * 10**scale, denominator)
    _require(not rest)
    return int(unscaled)


def _float(value: Any, kind: str) -> float:
    exact = _exact(value)
    number = float(exact)
    if exact.is_finite():
        _require(Decimal(repr(number)) == exact)
        if kind == "float":
            (held,) = struct.unpack("<f", struct.pack("<f", number))
            _require(number in (held, shortest_float(held)))
    return number


def _bytes(value: Any, schema: Any) -> bytes:
    logical = schema.get("logicalType")
    if logical == "decimal":
        unscaled = _scaled(value, schema.get("scale", 0), schema["precision"])
        return unscaled.to_bytes(schema.get("size", unscaled.bit_length() // 8 + 1), signed=True)
    if logical == "uuid" and isinstance(value, str):
        return UUID(value).bytes
    if logical == "duration" and isinstance(value, dict):
        _require(value.keys() == {"months", "days", "milliseconds"})
        return struct.pack("<III", value["months"], value["days"], value["milliseconds"])
    return value if isinstance(value, bytes) else base64.b64decode(value, validate=True)
