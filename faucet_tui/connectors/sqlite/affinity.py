"""Values as a column must be given them to keep them exactly (rule 9).

SQLite converts a value to its column's affinity without a word: `007` becomes 7, a long decimal is
rounded, NaN becomes NULL, and a float in a TEXT column keeps 15 digits.
"""

import math
import operator
import re
from collections.abc import Collection, Sequence
from datetime import date, time
from decimal import Decimal, InvalidOperation
from enum import Enum
from types import NoneType
from typing import Any

from faucet_tui.connectors.sql.numerals import is_decorated
from faucet_tui.data.values import cell_text

_LOOKS_NUMERIC = r"[ \t-\r]*+[+-]?(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE][+-]?[0-9]++)?[ \t-\r]*+"
_NUMBER = re.compile(_LOOKS_NUMERIC)

# These take a whole column at once, each cell between NULs. A float holds any 15 digits.
_ANY_NUMBER = re.compile(rf"\0{_LOOKS_NUMERIC}\0")
_SHORT_INTEGERS = re.compile(r"\0(?>(?:(?:-?[1-9][0-9]{0,14}|0)?\0)*)")
_SHORT_DECIMALS = re.compile(r"\0(?>(?:(?:-?(?:[1-9][0-9]*+|0)(?:\.[0-9]++)?)?\0)*)")

_INT64 = range(-(2**63), 2**63)
_FLOAT_INTEGERS = range(-(2**53), 2**53 + 1)


class Affinity(Enum):
    NONE = "none"
    TEXT = "text"
    NUMERIC = "numeric"
    """Also INTEGER, which stores values in the same way."""
    REAL = "real"

    @classmethod
    def of(cls, declared: str) -> "Affinity":
        """By the rules of "Datatypes In SQLite", section 3.1, in their order."""
        for pattern, affinity in (
            ("INT", cls.NUMERIC),
            ("CHAR|CLOB|TEXT", cls.TEXT),
            ("BLOB|^$", cls.NONE),
            ("REAL|FLOA|DOUB", cls.REAL),
        ):
            if re.search(pattern, declared.upper()):
                return affinity
        return cls.NUMERIC


class InexactError(Exception):
    """The column would not keep the value. The message goes on from "the column ..."."""

    row = 0


def declared_type(values: Collection[Any]) -> str:
    """For a new column. Numbers get no type, as every numeric type would alter some later value."""
    kinds = set(map(type, values)) - {NoneType}
    if kinds and all(issubclass(kind, str | date | time | list | dict) for kind in kinds):
        return "TEXT"
    return "BLOB" if kinds == {bytes} else ""


def fit(values: Sequence[Any], affinity: Affinity) -> Sequence[Any]:
    """What to bind for one column: `values` itself where nothing needs to change."""
    kinds = set(map(type, values))
    present = [value for value in values if value is not None] if NoneType in kinds else values
    kinds.discard(NoneType)
    if kinds == {str} and affinity in (Affinity.NUMERIC, Affinity.REAL):
        cells = "\0" + "\0".join(present) + "\0"
        if cells.count("\0") == len(present) + 1:
            if _SHORT_INTEGERS.fullmatch(cells) or not _ANY_NUMBER.search(cells):
                return values
            if _SHORT_DECIMALS.fullmatch(cells) and max(map(len, present)) <= 15:
                return [float(value) if value else value for value in values]
    elif _kept_as_they_are(present, kinds, affinity):
        return values
    fitted: list[Any] = []
    try:
        for value in values:
            fitted.append(_fit_one(value, affinity))
    except InexactError as error:
        error.row = len(fitted)
        raise
    return fitted


def _kept_as_they_are(values: Sequence[Any], kinds: set[type], affinity: Affinity) -> bool:
    if kinds <= {str, bytes, bool}:
        return str not in kinds or affinity in (Affinity.NONE, Affinity.TEXT)
    if kinds == {int}:
        exact = _FLOAT_INTEGERS if affinity is Affinity.REAL else _INT64
        return min(values) in exact and max(values) in exact
    return kinds == {float} and affinity is not Affinity.TEXT and not any(map(operator.ne, values, values))


def _fit_one(value: Any, affinity: Affinity) -> Any:
    if value is None or isinstance(value, bytes | bool):
        return value
    if isinstance(value, float):
        if affinity is Affinity.TEXT:
            return "NaN" if math.isnan(value) else repr(value)
        if math.isnan(value):
            raise InexactError("would store NaN as NULL")
        return value
    if isinstance(value, int) and value in (_FLOAT_INTEGERS if affinity is Affinity.REAL else _INT64):
        return value
    text = value if isinstance(value, str) else cell_text(value)
    if affinity in (Affinity.NONE, Affinity.TEXT) or not _NUMBER.fullmatch(text):
        return text
    return _number(text, affinity)


def _number(text: str, affinity: Affinity) -> int | float:
    # Python converts the text, as SQLite's own conversion can be off in the last digit.
    near = float(text)
    if is_decorated(text):
        raise InexactError(f"would store {text[:60]!r} as the number {near:.15g}")
    rounded = InexactError(f"would round {text[:60]} to {near!r}")
    try:
        exact = Decimal(text)
    except InvalidOperation:
        raise rounded from None
    if affinity is Affinity.NUMERIC and exact == exact.to_integral_value():
        if _INT64.start <= exact < _INT64.stop:
            return int(exact)
        if text.lstrip("-").isdecimal():
            raise InexactError(f"cannot hold {text[:60]}, which is past 64 bits")
    # 17 digits are how many programs print a float in full.
    if exact != Decimal(repr(near)) and exact != Decimal(f"{near:.17g}"):
        raise rounded
    return near
