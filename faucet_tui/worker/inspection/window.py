"""The time that a config is rendered for when it is only looked at."""

from datetime import UTC, datetime, timedelta

from faucet_tui.config.clock import Clock
from faucet_tui.config.loaded import Loaded
from faucet_tui.core.errors import FaucetError
from faucet_tui.core.windows import Window, parse_window, parse_zone
from faucet_tui.planning.moments import format_moment, parse_moment
from faucet_tui.planning.request import parsed
from faucet_tui.planning.units import clock_of, cut


def chosen_clock(
    loaded: Loaded, start: str | None = None, window: str | None = None, timezone: str | None = None
) -> tuple[Clock, str]:
    """The clock and, if it is a window's, words for that. By default the window starts yesterday."""
    chosen = (start, window, timezone) != (None, None, None)
    if not chosen and not loaded.needs_backfill:
        return Clock(datetime.now(UTC)), ""
    if chosen and not loaded.source_tokens:
        raise FaucetError(
            "the source has no ${backfill.*} or ${now.*} token, so every window would show the same rows; "
            "choose none"
        )
    defaults = loaded.backfill
    zone = defaults.timezone if timezone is None else parsed("timezone", parse_zone, timezone)
    length = (defaults.window or Window(1, "d")) if window is None else parsed("window", parse_window, window)
    yesterday = (datetime.now(zone).date() - timedelta(days=1)).isoformat()
    first = parsed("from", lambda text: parse_moment(text, zone), yesterday if start is None else start)
    try:
        # Far enough that no long day or month is clipped.
        unit = cut(first, first + timedelta(seconds=2 * length.nominal_seconds), length, zone)[0]
    except OverflowError:
        raise FaucetError(f"window: {length} would end after the year 9999; use a shorter one") from None
    words = f"window {format_moment(unit.start, zone)} to {format_moment(unit.end, zone)} ({zone.key})"
    return clock_of(unit), words
