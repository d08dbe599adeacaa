"""Values as a column must be given them to keep them exactly (rule 9).

DuckDB's casts round without a word: 1.5 becomes 2, and a timestamp loses its zone. So each value goes as
text that has been checked. What DuckDB cannot read at all, it refuses by itself.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from datetime import date
from functools import partial
from types import NoneType
from typing import Any

import pyarrow as pa

from faucet_tui.connectors.duckdb.connection import fold
from faucet_tui.connectors.duckdb.kinds import INTEGERS, NUMBERS, Kind, is_json, parts_of
from faucet_tui.connectors.sql import exactness
from faucet_tui.connectors.sql.numerals import AS_A_NUMBER, first_decorated, is_decorated
from faucet_tui.core.errors import RecordError
from faucet_tui.data.arrow_types import Array, Type
from faucet_tui.data.to_arrow import array_of
from faucet_tui.data.values import DECODER, UNREADABLE, cell_text, json_text

Fit = Callable[[Any], Any]

_CHECKS: Mapping[str, exactness.Check] = {
    "float": exactness.check_real,
    "double": exactness.check_double,
    "interval": partial(exactness.check_interval, 6),
    "date": partial(exactness.check_moment, "date", 6),
    "time": partial(exactness.check_moment, "time", 6),
    "time_ns": partial(exactness.check_moment, "time", 9),
    "time with time zone": partial(exactness.check_moment, "timetz", 6),
    "timestamp_s": partial(exactness.check_moment, "timestamp", 0),
    "timestamp_ms": partial(exactness.check_moment, "timestamp", 3),
    "timestamp": partial(exactness.check_moment, "timestamp", 6),
    "timestamp_ns": partial(exactness.check_moment, "timestamp", 9),
    "timestamp with time zone": partial(exactness.check_moment, "timestamptz", 6),
}
_SAME: Mapping[str, type] = {
    **dict.fromkeys(INTEGERS, int),
    "varchar": str,
    "double": float,
    "boolean": bool,
    "blob": bytes,
    "date": date,
}
_DECLARED: Mapping[Type, str] = {
    pa.bool_(): "BOOLEAN",
    pa.int64(): "BIGINT",
    pa.float64(): "DOUBLE",
    pa.binary(): "BLOB",
    pa.date32(): "DATE",
    pa.time64("us"): "TIME",
    pa.timestamp("us"): "TIMESTAMP",
    pa.timestamp("us", "UTC"): "TIMESTAMPTZ",
}


class InexactError(Exception):
    """The column would not keep the value. The message goes on from "the column ..."."""

    row = 0


def declared_type(values: Sequence[Any]) -> str:
    """For a new column. JSON holds every later shape of a nested value, which a STRUCT would not."""
    kinds = set(map(type, values))
    if kinds & {list, dict}:
        return "JSON"
    try:
        kind = array_of("", values).type
    except RecordError:
        return "VARCHAR"
    if pa.types.is_decimal128(kind):
        return "HUGEINT" if kinds <= {int, NoneType} else f"DECIMAL(38, {kind.scale})"
    return _DECLARED.get(kind, "VARCHAR")


def fit(values: Sequence[Any], kind: Kind) -> Array:
    """An array that CAST turns into `kind` with no change of meaning."""
    if set(map(type, values)) <= {_SAME.get(kind.id), NoneType} and not is_json(kind):
        with suppress(OverflowError, UnicodeError):
            return pa.array(values)
    if kind.id in NUMBERS and (row := first_decorated(values)) is not None:
        refusal = InexactError(AS_A_NUMBER)
        refusal.row = row
        raise refusal
    carrier, fit_one = _carrier(kind)
    fitted: list[Any] = []
    try:
        for value in values:
            fitted.append(fit_one(value))
    except (InexactError, RecordError, UnicodeError) as error:
        refusal = error if isinstance(error, InexactError) else InexactError(f"cannot hold it: {error}")
        refusal.row = len(fitted)
        raise refusal from None
    return pa.array(fitted, carrier)


def _carrier(kind: Kind) -> tuple[Type, Fit]:
    """The Arrow type in which values travel, and what makes one ready."""
    carrier, fit_one = _nested(kind) if kind.id in ("list", "array", "struct", "map") else _single(kind)
    # An empty cell is how a CSV file spells null.
    empty = None if kind.id in ("varchar", "blob", "enum") else ""
    return carrier, lambda value: None if value is None or value == empty else fit_one(value)


def _single(kind: Kind) -> tuple[Type, Fit]:
    if kind.id == "blob":
        return pa.binary(), lambda value: value if isinstance(value, bytes) else cell_text(value).encode()
    if is_json(kind):
        return pa.string(), _json
    if kind.id in INTEGERS or kind.id == "decimal":
        return pa.string(), partial(_fixed, dict(kind.children)["scale"] if kind.id == "decimal" else 0)
    if kind.id in ("union", "variant"):
        return pa.string(), _only_text
    return pa.string(), partial(_checked, _CHECKS.get(kind.id))


def _nested(kind: Kind) -> tuple[Type, Fit]:
    parts = {name: _inner(part) for name, part in parts_of(kind).items()}
    if kind.id == "struct":
        fits = {fold(name): (name, fit_one) for name, (_, fit_one) in parts.items()}
        return pa.struct({name: carrier for name, (carrier, _) in parts.items()}), partial(_struct, fits)
    if kind.id == "map":
        (keys, fit_key), (items, fit_item) = parts.values()
        return pa.map_(keys, items), partial(_map, fit_key, fit_item)
    ((items, fit_item),) = parts.values()
    return pa.list_(items), lambda value: list(map(fit_item, _shaped(value, list)))


def _inner(kind: Kind) -> tuple[Type, Fit]:
    """As `_carrier`, within a nested value, where `fit` does not look at the spelling of numbers."""
    carrier, fit_one = _carrier(kind)
    return carrier, partial(_undecorated, fit_one) if kind.id in NUMBERS else fit_one


def _undecorated(fit_one: Fit, value: Any) -> Any:
    if isinstance(value, str) and is_decorated(value):
        raise InexactError(AS_A_NUMBER)
    return fit_one(value)


def _shaped(value: Any, *shapes: type) -> Any:
    if isinstance(value, str):
        with suppress(*UNREADABLE):
            value = DECODER.decode(value)
    if not isinstance(value, shapes):
        raise InexactError(f"takes only {'a list' if shapes[0] is list else 'an object'}")
    return value


def _struct(fits: Mapping[str, tuple[str, Fit]], value: Any) -> dict[str, Any]:
    fitted = {}
    for key, item in _shaped(value, dict).items():
        if fold(key) not in fits or fits[fold(key)][0] in fitted:
            raise InexactError(f"has no place for its key {key!r}")
        name, fit_one = fits[fold(key)]
        fitted[name] = fit_one(item)
    return fitted


def _map(fit_key: Fit, fit_item: Fit, value: Any) -> list[tuple[Any, Any]]:
    """From an object, or from the list of `{key, value}` that stands for a map whose keys are not text."""
    value = _shaped(value, dict, list)
    if isinstance(value, dict):
        value = [{"key": key, "value": item} for key, item in value.items()]
    if not all(isinstance(pair, dict) and pair.keys() == {"key", "value"} for pair in value):
        raise InexactError("takes only an object")
    pairs = [(fit_key(pair["key"]), fit_item(pair["value"])) for pair in value]
    if any(key is None for key, _ in pairs):
        raise InexactError("cannot hold an empty key")
    return pairs


def _json(value: Any) -> str:
    """Text that spells an object or a list is taken for one."""
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        with suppress(*UNREADABLE):
            DECODER.decode(value)
            return value
    return json_text(value)


def _fixed(scale: int, value: Any) -> str:
    text = cell_text(value)
    if (number := exactness.finite_number(text)) is None:
        raise InexactError("takes only a number")
    _checked(partial(exactness.check_scale, scale), text)
    return f"{number:.{scale}f}" if number.adjusted() < 4000 else text


def _only_text(value: Any) -> str:
    if not isinstance(value, str):
        raise InexactError("would store it as text; use a JSON column")
    return _checked(None, value)


def _checked(check: exactness.Check | None, value: Any) -> str:
    text = cell_text(value)
    if not text.isascii():
        text.encode()  # Half a surrogate pair fails here, where its row is known.
    if check and (reason := check(text)):
        raise InexactError(reason)
    return text
