"""Fits a column's values to its ClickHouse type, where ClickHouse would wrap, round or default (rule 9)."""

import re
from collections.abc import Callable
from datetime import UTC, date, datetime, tzinfo
from functools import partial
from ipaddress import IPv4Address, IPv6Address
from itertools import chain, islice
from typing import Any
from uuid import UUID

from faucet_tui.connectors.clickhouse import scalars
from faucet_tui.data.values import DECODER

Fit = Callable[[list[Any]], list[Any]]
"""Gives the values as the driver writes them unchanged. Raises ValueError or ArithmeticError."""

_INTEGER = re.compile(r"(U?)Int([0-9]+)")
_YEARS = (1900, 2300)
"""The span of Date32 and DateTime64."""


def fit_for(kind: Any, zone: tzinfo) -> Fit:
    """`kind` is one of the driver's types. `zone` is the server's."""
    base = type(kind).__name__
    if base == "SimpleAggregateFunction":
        return fit_for(kind.element_type, zone)
    fit = _nested(base, kind, zone) or _plain(base, kind, zone)
    if kind.nullable:
        return partial(_or_null, fit, base != "String")
    return partial(_never_null, fit)


def _or_null(fit: Fit, empty_is_null: bool, values: list[Any]) -> list[Any]:
    if empty_is_null and "" in values:
        values = [None if value == "" else value for value in values]
    if None not in values:
        return fit(values)
    fitted = iter(fit([value for value in values if value is not None]))
    return [None if value is None else next(fitted) for value in values]


def _never_null(fit: Fit, values: list[Any]) -> list[Any]:
    if None in values:
        raise ValueError("only a Nullable type holds null")
    return fit(values)


def _plain(base: str, kind: Any, zone: tzinfo) -> Fit:
    if found := _INTEGER.fullmatch(base):
        span = 2 ** int(found[2])
        low = 0 if found[1] else -span // 2
        return partial(_integers, low, low + span - 1)
    if base == "String":
        return _strings
    one = _moment(base, kind, zone) or _scalar(base, kind)
    return lambda values: list(map(one, values))


def _integers(low: int, high: int, values: list[Any]) -> list[Any]:
    if set(map(type, values)) == {int} and low <= min(values) and max(values) <= high:
        return values
    return [scalars.whole(value, low, high) for value in values]


def _strings(values: list[Any]) -> list[Any]:
    return list(map(str.encode if set(map(type, values)) == {str} else scalars.text, values))


def _scalar(base: str, kind: Any) -> Callable[[Any], Any]:
    if "Decimal" in base:
        return lambda value: scalars.decimal(value, kind.prec, kind.scale)
    if base.startswith("Enum"):
        numbers = dict(zip(kind.type_def.keys, kind.type_def.values, strict=True))
        return lambda value: scalars.member(value, numbers)
    others: dict[str, Callable[[Any], Any]] = {
        "Float64": scalars.float64,
        "Float32": scalars.float32,
        "Bool": scalars.truth,
        "FixedString": lambda value: scalars.fixed_text(value, kind.byte_size),
        "UUID": lambda value: UUID(str(value)),
        "IPv4": lambda value: IPv4Address(str(value)),
        "IPv6": lambda value: IPv6Address(value if ":" in str(value) else f"::ffff:{value}"),
    }
    return others.get(base, _unwritable)


def _unwritable(value: Any) -> Any:
    raise ValueError("this sink does not write that type; fill the column from a String one with DEFAULT")


def _moment(base: str, kind: Any, zone: tzinfo) -> Callable[[Any], Any] | None:
    if base == "Date":
        return lambda value: scalars.days(value, 0, 2**16 - 1)
    if base == "Date32":
        first, after = ((date(year, 1, 1) - scalars.EPOCH.date()).days for year in _YEARS)
        return lambda value: scalars.days(value, first, after - 1)
    if base not in ("DateTime", "DateTime64"):
        return None
    scale, low, high = 0, 0, 2**32 - 1
    if base == "DateTime64":
        scale = kind.scale
        low, after = (int(datetime(year, 1, 1, tzinfo=UTC).timestamp()) * 10**scale for year in _YEARS)
        high = min(after, 2**63) - 1
    zone = kind.tzinfo or zone
    return lambda value: scalars.ticks(value, scale, zone, low, high)


def _nested(base: str, kind: Any, zone: tzinfo) -> Fit | None:
    if base == "Array":
        return partial(_arrays, fit_for(kind.element_type, zone))
    if base == "Map":
        return partial(_maps, fit_for(kind.key_type, zone), fit_for(kind.value_type, zone))
    if base == "Tuple" and kind.element_types:
        return partial(_tuples, kind.element_names, [fit_for(one, zone) for one in kind.element_types])
    return None


def _shaped(value: Any, shape: type, name: str) -> Any:
    """A nested value, which a CSV cell or a SQL column holds as JSON text."""
    if isinstance(value, str):
        value = DECODER.decode(value)
    if not isinstance(value, shape):
        raise ValueError(f"it is not {name}")
    return value


def _arrays(fit: Fit, values: list[Any]) -> list[Any]:
    lists = [_shaped(value, list, "a list") for value in values]
    items = iter(fit(list(chain.from_iterable(lists))))
    return [list(islice(items, len(one))) for one in lists]


def _maps(fit_keys: Fit, fit_values: Fit, values: list[Any]) -> list[Any]:
    maps = [_shaped(value, dict, "an object") for value in values]
    keys = _arrays(fit_keys, [list(one) for one in maps])
    items = _arrays(fit_values, [list(one.values()) for one in maps])
    fitted = [dict(zip(*pair, strict=True)) for pair in zip(keys, items, strict=True)]
    if sum(map(len, fitted)) < sum(map(len, maps)):
        raise ValueError("two of its keys would become one")
    return fitted


def _tuples(names: tuple[str, ...], fits: list[Fit], values: list[Any]) -> list[Any]:
    if names:
        objects = [_shaped(value, dict, "an object") for value in values]
        if extra := set().union(*objects).difference(names):
            raise ValueError(f"it has no element {min(extra)!r}")
        rows = [list(map(one.get, names)) for one in objects]
    else:
        rows = [_shaped(value, list, "a list") for value in values]
        if any(len(row) != len(fits) for row in rows):
            raise ValueError(f"it is not a list of {len(fits)}")
    return list(zip(*(fit([row[at] for row in rows]) for at, fit in enumerate(fits)), strict=True))
