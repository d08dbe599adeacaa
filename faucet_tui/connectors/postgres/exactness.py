"""What Postgres would round, cut or reinterpret without a word (rule 9). The rest it refuses by itself."""

import re
from collections.abc import Sequence
from functools import partial

from faucet_tui.connectors.postgres.arrays import items_of, parse_array
from faucet_tui.connectors.postgres.kinds import Kind
from faucet_tui.connectors.postgres.names import NAME_BYTES
from faucet_tui.connectors.sql.exactness import (
    Check,
    check_double,
    check_interval,
    check_moment,
    check_real,
    check_scale,
)
from faucet_tui.connectors.sql.numerals import first_decorated, may_be_decorated

_HEADER = 4
"""What the catalog adds to a length or a precision."""
_BETWEEN_ITEMS = str.maketrans('{},"', "\0" * 4)
_GAP = re.compile(r"\s*([{},])\s*")


def check_for(kind: Kind) -> Check | None:
    """None if the column keeps every value that it accepts."""
    check = _single_check(kind)
    return partial(_each_item, check, kind.delimiter) if check and kind.delimiter else check


def decorated_row(texts: Sequence[str | None], kind: Kind) -> int | None:
    """For a numeric column: the first text that is more than a number, or an array with such an item."""
    if not kind.delimiter:
        return first_decorated(texts)
    if not may_be_decorated("".join(filter(None, texts)).translate(_BETWEEN_ITEMS)):
        return None
    for row, text in enumerate(texts):
        # The space of `{1, 2}` is the array's own.
        items = items_of(parse_array(_GAP.sub(r"\1", (text or "").strip()), kind.delimiter))
        if first_decorated(list(items)) is not None:
            return row
    return None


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
