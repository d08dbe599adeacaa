"""What Postgres would round, cut or reinterpret without a word (rule 9). The rest it refuses by itself."""

from functools import partial

from faucet_tui.connectors.postgres.arrays import items_of, parse_array
from faucet_tui.connectors.postgres.kinds import Kind
from faucet_tui.connectors.sql.exactness import (
    Check,
    check_double,
    check_interval,
    check_moment,
    check_real,
    check_scale,
)

NAME_BYTES = 63
_HEADER = 4
"""What the catalog adds to a length or a precision."""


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
        return partial(check_scale, numeric_limits(kind)[1])
    if base in ("varchar", "bpchar") and limited:
        return partial(_length, kind.modifier - _HEADER)
    if base in ("date", "timestamp", "timestamptz", "time", "timetz"):
        return partial(check_moment, base, kind.modifier if limited else 6)
    if base == "interval":
        return partial(check_interval, min(6, kind.modifier & 0xFFFF))
    others: dict[str, Check] = {
        "money": partial(check_scale, 2),
        "float4": check_real,
        "float8": check_double,
        "name": partial(_size, NAME_BYTES),
        "char": partial(_size, 1),
    }
    return others.get(base)


def _each_item(check: Check, delimiter: str, text: str) -> str | None:
    items = filter(None, items_of(parse_array(text, delimiter)))
    return next(filter(None, map(check, items)), None)


def _length(most: int, text: str) -> str | None:
    return f"holds at most {most} characters" if len(text) > most else None


def _size(most: int, text: str) -> str | None:
    return f"would cut it after byte {most}" if len(text.encode(errors="replace")) > most else None
