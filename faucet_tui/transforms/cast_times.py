"""Text as an RFC 3339 timestamp, with no guess at the order of its parts or at its zone."""

import re
from datetime import UTC, datetime, timedelta
from functools import cache
from typing import Any

from faucet_tui.core.windows import parse_zone
from faucet_tui.data.values import cell_text
from faucet_tui.transforms.cast_config import Target
from faucet_tui.transforms.time_format import TimeFormat

_RFC_3339 = re.compile(
    r"(\d{4}-\d\d-\d\d)[Tt ](\d\d:\d\d):(\d\d)(?:\.(\d+))?([Zz]|[-+]\d\d:[0-5]\d)?", re.ASCII
)
_SECONDS = slice(17, 19)
_time_format = cache(TimeFormat)


def to_timestamp(value: Any, target: Target) -> str | datetime:
    """Raises ValueError with what to say after the value."""
    if isinstance(value, datetime) and value.tzinfo:
        return value
    text = cell_text(value).strip()
    if target.format is None or isinstance(value, datetime):
        return _from_rfc_3339(text, target)
    moment = _time_format(target.format).read(text)
    return _written(_zoned(moment, target), f"{moment.microsecond:06}")


def _from_rfc_3339(text: str, target: Target) -> str:
    found = _RFC_3339.fullmatch(text)
    if not found:
        raise ValueError(
            "is not an RFC 3339 timestamp; say how it is written with format, "
            'as in {type: timestamp, format: "%d/%m/%Y"} for day first or "%m/%d/%Y" for month first'
        )
    day, minute, second, fraction, offset = found.groups("")
    if not offset and not target.timezone:
        raise ValueError(
            "has no offset; say where it is with timezone, as in {type: timestamp, timezone: UTC}"
        )
    try:
        # Python has no leap second, so it is put back afterwards.
        moment = datetime.fromisoformat(
            f"{day}T{minute}:{'59' if second == '60' else second}{offset.upper()}"
        )
    except ValueError as error:
        raise ValueError(f"is not a timestamp: {error}") from None
    written = _written(_zoned(moment, target), fraction)
    return written[: _SECONDS.start] + "60" + written[_SECONDS.stop :] if second == "60" else written


def _zoned(moment: datetime, target: Target) -> datetime:
    if moment.tzinfo or not target.timezone:
        return moment
    zoned = moment.replace(tzinfo=parse_zone(target.timezone))
    if zoned.utcoffset() != zoned.replace(fold=1).utcoffset():
        raise ValueError(
            f"is skipped or repeated when the clocks change in {target.timezone}; it needs an offset"
        )
    return zoned


def _written(moment: datetime, fraction: str) -> str:
    """With the fraction in threes, and UTC as Z."""
    if (moment.utcoffset() or timedelta()) % timedelta(minutes=1):
        # RFC 3339 cannot write the seconds of an offset from before standard time.
        try:
            return _written(moment.astimezone(UTC), fraction)
        except OverflowError:
            raise ValueError("is outside the years 1 to 9999") from None
    text = moment.isoformat(timespec="seconds")
    fraction = fraction.rstrip("0")
    fraction = fraction and "." + fraction + "0" * (-len(fraction) % 3)
    return text[: _SECONDS.stop] + fraction + text[_SECONDS.stop :].replace("+00:00", "Z")
