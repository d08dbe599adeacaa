"""What a typed column would round, cut or reinterpret without a word (rule 9)."""

import math
import re
import struct
from collections.abc import Callable
from decimal import Decimal, InvalidOperation

Check = Callable[[str], str | None]
"""Says what a column would do to a value, if it would change it."""

_CLOCK = (
    r"(?P<clock>\d\d?:\d\d(?::(?P<second>\d\d)(?:\.(?P<fraction>\d+))?)?)"
    r" ?(?P<zone>Z|UTC|[+-]\d\d(?::?\d\d){0,2})?"
)
_TIME = re.compile(_CLOCK, re.IGNORECASE)
_MOMENT = re.compile(rf"\d{{4,}}-\d\d-\d\d(?:[T ]{_CLOCK})?(?: BC)?", re.IGNORECASE)
_FRACTION = re.compile(r"\.(\d+)")


def finite_number(text: str) -> Decimal | None:
    try:
        number = Decimal(text)
    except InvalidOperation:
        return None
    return number if number.is_finite() else None


def check_scale(scale: int, text: str) -> str | None:
    whole, _, fraction = text.partition(".")
    if len(fraction) <= scale and (whole + fraction).isdecimal():
        return None
    if not (number := finite_number(text)):
        return None
    _, digits, exponent = number.as_tuple()
    excess = -int(exponent) - scale
    return f"would round it to {scale} decimal places" if excess > 0 and any(digits[-excess:]) else None


def check_double(text: str) -> str | None:
    if (len(text) <= 15 and "e" not in text.lower()) or (number := finite_number(text)) is None:
        return None
    near = float(number)
    # 17 digits are how many programs print a float in full.
    if repr(near) == text or number in (Decimal(repr(near)), Decimal(f"{near:.17g}")):
        return None
    return f"would round it to {near!r}"


def check_real(text: str) -> str | None:
    if (number := finite_number(text)) is None:
        return None
    near = _narrowed(float(number))
    spellings = (f"{near:.{digits}g}" for digits in range(6, 10))
    shortest = next(spelling for spelling in spellings if _narrowed(float(spelling)) == near)
    return None if number in (Decimal(shortest), Decimal(repr(near))) else f"would round it to {shortest}"


def _narrowed(number: float) -> float:
    try:
        return float(struct.unpack("<f", struct.pack("<f", number))[0])
    except OverflowError:
        return math.inf


def check_interval(digits: int, text: str) -> str | None:
    return _fraction(digits, found[1]) if (found := _FRACTION.search(text)) else None


def _fraction(digits: int, fraction: str | None) -> str | None:
    if fraction and len(fraction.rstrip("0")) > digits:
        return f"would round its seconds to {digits} decimal places"
    return None


def check_moment(base: str, digits: int, text: str) -> str | None:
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
