"""Parses and formats durations, which are held as seconds."""

import re

from faucet_tui.core.text import TypoError, nearest

_UNITS = {
    name: seconds
    for names, seconds in (
        ("ns nsec nanos", 1e-9),
        ("us usec µs", 1e-6),
        ("ms msec millis", 1e-3),
        ("s sec secs second seconds", 1.0),
        ("m min mins minute minutes", 60.0),
        ("h hr hrs hour hours", 3600.0),
        ("d day days", 86400.0),
        ("w week weeks", 604800.0),
    )
    for name in names.split()
}
_PART = re.compile(r"\s*([0-9]{1,15}(?:\.[0-9]{1,9})?)\s*([^\W\d_]+)\s*")


def parse_duration(text: str) -> float:
    """Parses `500ms`, `5s` or `1m 30s` as seconds. Raises ValueError."""
    if re.fullmatch(r"\s*[0-9]+(\.[0-9]+)?\s*", text):
        raise TypoError(f"{text.strip()} needs a unit; did you mean {text.strip()}s?", f"{text.strip()}s")
    seconds, at = 0.0, 0
    while at < len(text) or not at:
        part = _PART.match(text, at)
        if part is None:
            raise ValueError(
                f"{text!r} is not a duration; write a number and a unit, such as 500ms, 5s or 2m"
            )
        if part[2] not in _UNITS:
            raise _unknown_unit(text, part)
        seconds += float(part[1]) * _UNITS[part[2]]
        at = part.end()
    return seconds


def _unknown_unit(text: str, part: re.Match[str]) -> TypoError:
    unit = None if part[2] == "M" else nearest(part[2], _UNITS, 0.8)  # M could be months.
    meant = unit and text[: part.start(2)] + unit + text[part.end(2) :]
    hint = f"did you mean {meant}?" if meant else "use ms, s, m, h, d or w"
    return TypoError(f"{part[2]!r} is not a unit of time; {hint}", meant)


def format_duration(seconds: float) -> str:
    """Formats a duration in at most two units: `250ms`, `4.2s`, `12m04s`, `3h`."""
    if 0 < seconds < 0.9995:
        return f"{seconds * 1000:.0f}ms"
    if seconds < 9.95:
        return f"{round(seconds, 1):g}s"
    whole = round(seconds)
    for size, unit, part, part_unit in ((86400, "d", 3600, "h"), (3600, "h", 60, "m"), (60, "m", 1, "s")):
        if whole >= size:
            rest = whole % size // part
            return f"{whole // size}{unit}" + (f"{rest:02}{part_unit}" if rest else "")
    return f"{whole}s"


def format_timer(seconds: float) -> str:
    """Formats a duration as a stopwatch shows it: `0:47`, `1:02:05`."""
    minutes, second = divmod(max(0, int(seconds)), 60)
    hours, minute = divmod(minutes, 60)
    return f"{hours}:{minute:02}:{second:02}" if hours else f"{minute}:{second:02}"
