"""What Postgres would round, cut or reinterpret without a word (rule 9). The rest it refuses by itself."""

import math
import re
import struct
from collections.abc import Callable
from decimal import Decimal, InvalidOperation
from functools import partial

from faucet_tui.connectors.postgres.arrays import items_of, parse_array
from faucet_tui.connectors.postgres.kinds import Kind

Check = Callable[[str], str | None]
"""Says what a column would do to a value, if it would change it."""

NAME_BYTES = 63
_HEADER = 4
"""What the catalog adds to a length or a precision."""

_CLOCK = (
    r"(?P<clock>\d\d?:\d\d(?::(?P<second>\d\d)(?:\.(?P<fraction>\d+))?)?)"
    r" ?(?P<zone>Z|UTC|[+-]\d\d(?::?\d\d){0,2})?"
)
_TIME = re.compile(_CLOCK, re.IGNORECASE)
_MOMENT = re.compile(rf"\d{{4,}}-\d\d-\d\d(?:[T ]{_CLOCK})?(?: BC)?", re.IGNORECASE)
_FRACTION = re.compile(r"\.(\d+)")


def check_for(kind: Kind) -> Check | None:
    """None if the column keeps every value that it accepts."""
    check = _single_check(kind)
    return partial(_each_item, check, kind.delimiter) if check and kind.delimiter else check


def numeric_limits(kind: Kind) -> tuple[int, int]:
    """Precision and scale. The scale is a signed number of 11 bits."""
    code = kind.modifier - _HEADER
    return code >> 16, ((code & 0x7FF) ^ 0x400) - 0x400


def _single_check(kind: Kind) -> Check | None:
    base, limited = kind.base, kind.modifier >= 0
    if base == "numeric" and limited:
        return partial(_scale, numeric_limits(kind)[1])
    if base in ("varchar", "bpchar") and limited:
        return partial(_length, kind.modifier - _HEADER)
    if base in ("date", "timestamp", "timestamptz", "time", "timetz"):
        return partial(_moment, base, kind.modifier if limited else 6)
    if base == "interval":
        return partial(_interval, min(6, kind.modifier & 0xFFFF))
    others: dict[str, Check] = {
        "money": partial(_scale, 2),
        "float4": _real,
        "float8": _double,
        "name": partial(_size, NAME_BYTES),
        "char": partial(_size, 1),
    }
    return others.get(base)


def _each_item(check: Check, delimiter: str, text: str) -> str | None:
    items = filter(None, items_of(parse_array(text, delimiter)))
    return next(filter(None, map(check, items)), None)


def _number(text: str) -> Decimal | None:
    try:
        number = Decimal(text)
    except InvalidOperation:
        return None
    return number if number.is_finite() else None


def _scale(scale: int, text: str) -> str | None:
    whole, _, fraction = text.partition(".")
    if len(fraction) <= scale and (whole + fraction).isdecimal():
        return None
    if not (number := _number(text)):
        return None
    _, digits, exponent = number.as_tuple()
    excess = -int(exponent) - scale
    return f"would round it to {scale} decimal places" if excess > 0 and any(digits[-excess:]) else None


def _double(text: str) -> str | None:
    if len(text) <= 15 or (number := _number(text)) is None:
        return None
    near = float(number)
    # 17 digits are how many programs print a float in full.
    if repr(near) == text or number in (Decimal(repr(near)), Decimal(f"{near:.17g}")):
        return None
    return f"would round it to {near!r}"


def _real(text: str) -> str | None:
    if (number := _number(text)) is None or not math.isfinite(near := _narrowed(float(number))):
        return None
    spellings = (f"{near:.{digits}g}" for digits in range(6, 10))
    shortest = next(spelling for spelling in spellings if _narrowed(float(spelling)) == near)
    return None if number in (Decimal(shortest), Decimal(repr(near))) else f"would round it to {shortest}"


def _narrowed(number: float) -> float:
    try:
        return float(struct.unpack("<f", struct.pack("<f", number))[0])
    except OverflowError:
        return math.inf


def _length(most: int, text: str) -> str | None:
    return f"holds at most {most} characters" if len(text) > most else None


def _size(most: int, text: str) -> str | None:
    return f"would cut it after byte {most}" if len(text.encode(errors="replace")) > most else None


def _interval(digits: int, text: str) -> str | None:
    return _fraction(digits, found[1]) if (found := _FRACTION.search(text)) else None


def _fraction(digits: int, fraction: str | None) -> str | None:
    if fraction and len(fraction.rstrip("0")) > digits:
        return f"would round its seconds to {digits} decimal places"
    return None


def _moment(base: str, digits: int, text: str) -> str | None:
    clock_only = base in ("time", "timetz")
    found = (_TIME if clock_only else _MOMENT).fullmatch(text.strip())
    if found is None:
        example = "12:30:00" if clock_only else "2026-06-01" if base == "date" else "2026-06-01 12:30:00"
        return None if text in ("infinity", "-infinity") else f"takes only ISO text, such as {example}"
    if base == "date" and (found["clock"] or "").strip("0:."):
        return "would drop its time of day"
    if found["zone"] and not base.endswith("tz"):
        return "would drop its time zone; use a column with a time zone, or convert the value in the source"
    if not found["zone"] and base.endswith("tz"):
        return "would have to guess its time zone; use a column without one, or add the zone in the source"
    if found["second"] == "60":
        return "would move a leap second into the next minute"
    return _fraction(digits, found["fraction"])
