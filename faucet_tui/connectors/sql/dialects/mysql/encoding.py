"""Encodes values as the literals that MySQL's columns keep exactly."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal
from functools import partial
from typing import Any

import pyarrow as pa

from faucet_tui.connectors.sql.dialects.mysql.columns import STRING
from faucet_tui.connectors.sql.load import Load
from faucet_tui.connectors.sql.table import Table, TableColumn
from faucet_tui.core.numbers import exact_number
from faucet_tui.data import schema as types
from faucet_tui.data.coerce import Values, as_list, coerce
from faucet_tui.data.schema import DataType
from faucet_tui.data.values import CoercionError

_DURATION = re.compile(r"-?[0-9]{2,3}:[0-5][0-9]:[0-5][0-9](?:\.[0-9]+)?")
_MOMENT = re.compile(r"(?!0000)[0-9]{4}-[0-9]{2}-[0-9]{2}(?:[T ](?!24)[0-9:.]+)?")
_SURROGATE = re.compile("[\\ud800-\\udfff]")
_LONG_NUMBER = re.compile(r"[0-9.]{16}|[0-9][eE]")


def coerced(values: Values, have: DataType, column: TableColumn) -> Values:
    """Coerces values, with what MySQL's columns hold beyond their types, or short of them."""
    kind, want = column.sql_type, column.type
    if kind in ("tinyint(1)", "bit(1)"):
        with suppress(CoercionError):
            values = coerce(values, have, types.Boolean())
        return coerce([int(one) if type(one) is bool else one for one in as_list(values)], have, want)
    if isinstance(want, types.Time):  # It may be negative, or longer than a day.
        spans = [isinstance(one, str) and _DURATION.fullmatch(one) for one in as_list(values)]
        times = coerce(
            [None if span else one for one, span in zip(as_list(values), spans, strict=True)], have, want
        )
        mixed = [span[0] if span else one for one, span in zip(times, spans, strict=True)]
        return coerce(mixed, have, types.Interval(want.digits))
    if isinstance(want, types.Float) and "," in kind:  # FLOAT(7,2) rounds without a warning.
        coerce(values, have, types.Numeric(*map(int, re.findall("[0-9]+", kind))))
    return coerce(values, have, want)


def as_texts(values: Values, type_: DataType) -> Sequence[Any]:
    """Spells coerced values, other than integers and bytes. A zoned time is spelled in UTC, with no zone."""
    if not isinstance(values, Sequence) and isinstance(type_, types.Numeric | types.Date | types.Timestamp):
        naive = values.cast(pa.timestamp("us")) if pa.types.is_timestamp(values.type) else values
        return list(naive.cast(pa.string()).to_pylist())
    values = as_list(values)
    if isinstance(type_, types.Timestamp):
        return [one and _naive(one) for one in values]
    if isinstance(type_, types.Integer | types.Binary | types.String | types.Json):
        return list(values)
    return [None if one is None else str(one) for one in values]


def _naive(time: datetime | str) -> str:
    with suppress(OverflowError):
        if isinstance(time, datetime) and time.tzinfo:
            time = time.astimezone(UTC).replace(tzinfo=None)
    return str(time)


def fault_finder(column: TableColumn, *, exact_json: bool) -> Any:
    """Gives a function that says why a column would not keep a value of its type, if any may not."""
    kind, type_ = column.sql_type, column.type
    if kind.startswith(("enum(", "set(")):  # They ignore case, and read digits as a label's place.
        labels = [_unescaped(one) for one in re.findall(STRING, kind, re.DOTALL)]
        if kind.startswith("enum"):
            return lambda text: text not in labels and "takes only one of its labels"
        return lambda text: (
            text != ",".join(one for one in labels if one in text.split(","))
            and "takes only its labels, in their order"
        )
    if kind.startswith("year"):
        return lambda year: year and not 1901 <= year <= 2155 and "holds only the years 1901 to 2155"
    if isinstance(type_, types.Float | types.Numeric):
        return lambda text: text[-1].isalpha() and "holds only finite numbers"
    if isinstance(type_, types.Date | types.Timestamp):
        return lambda text: not _MOMENT.fullmatch(text) and "holds only the years 1 to 9999"
    if type_ == types.Json() and kind == "json" and not exact_json:
        return lambda text: _LONG_NUMBER.search(text) and _rounded_number(text)
    return isinstance(type_, types.String | types.Opaque) and partial(_text_fault, kind.startswith("char("))


def _text_fault(padded: bool, text: str) -> str | None:
    if padded and text.endswith(" "):
        return "would drop its trailing spaces"
    return None if text.isascii() or not _SURROGATE.search(text) else "takes no half of a surrogate pair"


def _unescaped(string: str) -> str:
    controls = {"n": "\n", "r": "\r", "0": "\0"}
    return re.sub(r"['\\](.)", lambda found: controls.get(found[1], found[1]), string[1:-1], flags=re.DOTALL)


def _rounded_number(document: str) -> str | None:
    """Finds a number that MySQL's JSON, which has only 64-bit integers and doubles, would change."""
    numbers: list[str] = []
    with suppress(RecursionError):  # The server refuses what is nested so deeply.
        json.loads(document, parse_int=numbers.append, parse_float=numbers.append)
    for text in numbers:
        whole = len(text) <= 20 and text.lstrip("-").isdecimal() and -(2**63) <= int(text) < 2**64
        if not whole and isinstance(exact_number(text), Decimal):
            return f"would round the number {text[:40]}; use a text column"
    return None


def refuse_null_timestamps(table: Table, load: Load) -> None:
    """Rejects a null for a TIMESTAMP that is NOT NULL, which MariaDB would replace with the present time."""
    for name in load.names:
        if table[name].sql_type.startswith("timestamp") and not table[name].nullable:
            for row, value in enumerate(load.values[name]):
                if value is None and not (name in load.absent and load.absent[name][row]):
                    raise load.rejection(row, f"the column {name!r} of {table.place} cannot be null")


def literals(values: Sequence[Any], type_: DataType) -> list[str]:
    """Spells fitted values as SQL, under the sink's sql_mode."""
    if isinstance(type_, types.Integer):
        return ["NULL" if one is None else f"{one:d}" for one in values]
    if isinstance(type_, types.Binary):
        return ["NULL" if one is None else f"X'{one.hex()}'" for one in values]
    return [
        "NULL" if one is None else "'" + one.replace("\\", "\\\\").replace("'", "''") + "'" for one in values
    ]
