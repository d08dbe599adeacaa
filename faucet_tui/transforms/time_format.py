"""Parses dates and times by a format of `%` codes.

It replaces strptime, which guesses how to divide a short run of digits, and ignores parts that disagree.
"""

import re
from datetime import datetime, timedelta, timezone

_MONTHS = "january february march april may june july august september october november december"
_DAYS = "monday tuesday wednesday thursday friday saturday sunday"


def _numbered(names: str, length: int | None = None) -> dict[str, int]:
    return {name[:length]: number for number, name in enumerate(names.split(), 1)}


_NAMES = {
    "b": _numbered(_MONTHS, 3),
    "B": _numbered(_MONTHS),
    "a": _numbered(_DAYS, 3),
    "A": _numbered(_DAYS),
    "p": {"am": 0, "pm": 12},
}
_WIDTHS = {"Y": 4, "y": 2, "j": 3, "f": 6} | dict.fromkeys("mdHIMS", 2)
_OFFSET = r"(?-i:Z)|[-+]\d\d:[0-5]\d(?::[0-5]\d)?|[-+]\d\d[0-5]\d(?:[0-5]\d)?"
_PIECE = re.compile(r"%.?|\s+|.", re.DOTALL)

CODES = frozenset((*_NAMES, *_WIDTHS, "z"))


class TimeFormat:
    """Parses text by a format that uses only CODES, each at most once, and gives a whole date or none."""

    def __init__(self, text: str) -> None:
        self._text = text
        pieces = ["", *_PIECE.findall(text), ""]
        around = list(zip(pieces, pieces[1:], pieces[2:], strict=False))
        self._pattern = re.compile("".join(_pattern(*each) for each in around), re.ASCII | re.IGNORECASE)
        loose = "".join(_pattern("", piece, "") for piece in pieces[1:-1])
        self._unpadded = re.compile(loose, re.ASCII | re.IGNORECASE)

    def parse(self, text: str) -> datetime:
        """Parses the text, or raises ValueError with words that follow the value in a message."""
        what = "date" if self._pattern.groupindex.keys() & set("Yy") else "time"
        message = f"is not a {what} in the format {self._text}"
        if not (found := self._pattern.fullmatch(text)):
            if self._unpadded.fullmatch(text):
                message += ": numbers with nothing between them need their leading zeros"
            raise ValueError(message)
        written = found.groupdict()
        offset, fraction = written.pop("z", None), written.pop("f", "")
        parts = {
            code: _NAMES[code][part.lower()] if code in _NAMES else int(part)
            for code, part in written.items()
        }
        try:
            moment = _moment(parts, int(fraction.ljust(6, "0")), _zone(offset) if offset else None)
        except (ValueError, OverflowError):
            raise ValueError(message) from None
        if "j" in parts and parts["j"] != _part(moment, "j"):
            raise ValueError(f"{message}: its year has no day {parts['j']}")
        for code, number in parts.items():
            if number != _part(moment, code):
                raise ValueError(f"{message}: {written[code]} for %{code} does not fit the rest of it")
        return moment


def _pattern(before: str, piece: str, after: str) -> str:
    code = piece[1:] if piece.startswith("%") else ""
    if code in _WIDTHS:
        # Only what is around a number can show where it ends. A fraction is padded at its end.
        fixed = code in "Yy" or _is_number(after) or (code != "f" and (_is_number(before) or before == "%z"))
        pattern = rf"\d{{{_WIDTHS[code] if fixed else 1},{_WIDTHS[code]}}}" + r"| \d" * (code == "d")
    elif code in _NAMES:
        pattern = "|".join(_NAMES[code])
    elif code == "z":
        pattern = _OFFSET
    else:
        return r"(?u:\s+)" if piece.isspace() else f"(?u:{re.escape(piece[-1])})"
    return f"(?P<{code}>{pattern})"


def _is_number(piece: str) -> bool:
    return piece.isdigit() or (piece.startswith("%") and piece[1:] in _WIDTHS)


def _moment(parts: dict[str, int], microsecond: int, zone: timezone | None) -> datetime:
    hour = parts["I"] % 12 + parts["p"] if "I" in parts else parts.get("H", 0)
    clock = hour, parts.get("M", 0), parts.get("S", 0), microsecond, zone
    if "Y" not in parts and "y" not in parts:
        return datetime(1970, 1, 1, *clock)
    year = parts["Y"] if "Y" in parts else parts["y"] + (2000 if parts["y"] < 69 else 1900)
    if "j" in parts:
        return datetime(year, 1, 1, *clock) + timedelta(parts["j"] - 1)
    return datetime(year, next(parts[code] for code in "mbB" if code in parts), parts["d"], *clock)


def _part(moment: datetime, code: str) -> int:
    match code:
        case "Y":
            return moment.year
        case "m" | "b" | "B":
            return moment.month
        case "d":
            return moment.day
        case "H":
            return moment.hour
        case "M":
            return moment.minute
        case "S":
            return moment.second
        case "y":
            return moment.year % 100
        case "j":
            return moment.timetuple().tm_yday
        case "I":
            return moment.hour % 12 or 12
        case "p":
            return moment.hour // 12 * 12
    return moment.isoweekday()


def _zone(offset: str) -> timezone:
    digits = offset[1:].replace(":", "").ljust(6, "0")
    span = timedelta(hours=int(digits[:2]), minutes=int(digits[2:4]), seconds=int(digits[4:]))
    return timezone(-span if offset[0] == "-" else span)
