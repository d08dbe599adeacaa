"""Parses and formats sizes in bytes."""

import re
from decimal import Decimal

from faucet_tui.core.text import TypoError, counted

KIB = 1024
MIB = 1024 * KIB

_UNITS = {"": 1, "b": 1} | {
    prefix + ending: base**power
    for power, prefix in enumerate("kmgt", start=1)
    for ending, base in (("b", 1000), ("ib", 1024))
}


def parse_size(text: str) -> int:
    """Parses `256MiB` (binary), `10MB` (decimal) or a bare count as bytes. Raises ValueError."""
    found = re.fullmatch(r"\s*([0-9]{1,18}(?:\.[0-9]{1,9})?)\s*+([A-Za-z]*)\s*", text)
    if found and found[2].lower() in ("ki", "mi", "gi", "ti"):  # As Kubernetes writes it.
        meant = f"{found[1]}{found[2].title()}B"
        raise TypoError(f"{text!r} is not a size; did you mean {meant}?", meant)
    if found is None or found[2].lower() not in _UNITS:
        raise ValueError(f"{text!r} is not a size; write a number and a unit, such as 512KiB, 256MiB or 1GB")
    return int(Decimal(found[1]) * _UNITS[found[2].lower()])


def format_size(size: float) -> str:
    for unit in ("B", "KiB", "MiB", "GiB"):
        if size < 999.5:
            return f"{round(size, 1):g}{unit}" if size < 10 else f"{size:.0f}{unit}"
        size /= 1024
    return f"{size:.1f}TiB"


def describe_size(size: int) -> str:
    """Formats a size for display: as `format_size` does, but `106 bytes` rather than `106B`."""
    return counted(size, "byte") if size < 1000 else format_size(size)
