"""Formats points in time for people, always with their zone."""

from datetime import UTC, datetime, tzinfo


def format_time(
    moment: float | datetime, *, date: bool = True, seconds: bool = True, zone: tzinfo | None = None
) -> str:
    """Formats a Unix time or an aware datetime as `2026-03-07 05:00:12 EST`, in the local zone by default."""
    local = (moment if isinstance(moment, datetime) else datetime.fromtimestamp(moment, UTC)).astimezone(zone)
    return local.strftime(f"{'%Y-%m-%d ' if date else ''}%H:%M{':%S' if seconds else ''} %Z")


def zone_name(moment: float) -> str:
    """Returns the local zone's name at that time, for the heading of a column or an axis of bare times."""
    return datetime.fromtimestamp(moment, UTC).astimezone().strftime("%Z")
