"""Parses the length of a backfill's window, and the time zone that it is measured in."""

import re
import zoneinfo
from dataclasses import dataclass
from functools import cache

from faucet_tui.core.text import TypoError, nearest

_ELAPSED = {"s": 1, "m": 60, "h": 3600}
_NOMINAL = {**_ELAPSED, "d": 86400, "w": 7 * 86400, "mo": 30 * 86400}

_SPELLED = {
    name: unit
    for unit, names in (
        ("s", "sec second"),
        ("m", "min minute"),
        ("h", "hr hour"),
        ("d", "day"),
        ("w", "wk week"),
        ("mo", "mon month"),
    )
    for name in (unit, *names.split(), *(f"{each}s" for each in names.split()))
}


@dataclass(frozen=True, slots=True)
class Window:
    """Holds a window's length. `s`, `m` and `h` are elapsed time; `d`, `w` and `mo` are calendar steps."""

    count: int
    unit: str

    @property
    def calendar(self) -> bool:
        return self.unit not in _ELAPSED

    @property
    def nominal_seconds(self) -> int:
        """Gives the length in seconds: exact for elapsed time, and typical for a calendar step."""
        return self.count * _NOMINAL[self.unit]

    def __str__(self) -> str:
        return f"{self.count}{self.unit}"


def parse_window(text: str) -> Window:
    """Parses `6h`, `1d` or `1mo`; a bare number is seconds. Raises ValueError."""
    found = re.fullmatch(r"\s*([0-9]{1,9})\s*+([A-Za-z]*)\s*", text)
    if found is None or int(found[1]) == 0:
        raise ValueError(f"{text!r} is not a window; write a whole number above 0 and s, m, h, d, w or mo")
    count, unit = int(found[1]), found[2] or "s"
    if unit == "M":
        raise ValueError(f"{text!r} could be minutes or months; write {count}m or {count}mo")
    if unit not in _NOMINAL:
        spelled = nearest(unit, _SPELLED, 0.8)
        meant = spelled and f"{count}{_SPELLED[spelled]}"
        hint = f"did you mean {meant}?" if meant else "use s, m, h, d, w or mo"
        raise TypoError(f"{unit!r} is not a unit of a window; {hint}", meant)
    return Window(count, unit)


def parse_zone(name: str) -> zoneinfo.ZoneInfo:
    """Parses an IANA time zone's name. Raises ValueError."""
    try:
        return zoneinfo.ZoneInfo(name)
    except (zoneinfo.ZoneInfoNotFoundError, ValueError, OSError):
        meant = _suggest_zone(name)
        hint = f"did you mean {meant}?" if meant else "use an IANA name such as UTC or America/New_York"
        raise TypoError(f"unknown time zone {name!r}; {hint}", meant) from None


@cache
def zone_names() -> list[str]:
    return sorted(zoneinfo.available_timezones())


def _suggest_zone(name: str) -> str | None:
    """Suggests a zone only on a close match: America/Boston looks like America/Creston, two hours away."""
    name = name.strip().replace(" ", "_")
    if re.search(r"[-+][0-9]", name):  # Etc/GMT+2 lies west of Greenwich, so UTC+2 is not a typo for it.
        return None
    cities = [zone for zone in zone_names() if zone.casefold().endswith(f"/{name.casefold()}")]
    return nearest(name, zone_names(), 0.9) or (cities[0] if len(cities) == 1 else None)
