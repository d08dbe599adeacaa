"""Checks a backfill that is bounded by a source's bookmark rather than by time."""

import json
import math

from faucet_tui.backfill.plan.request import Request
from faucet_tui.config.loader import Config
from faucet_tui.connectors.sql.ordering import is_above
from faucet_tui.core.errors import FaucetError
from faucet_tui.core.numbers import number_in_range
from faucet_tui.data.configs import Bookmarks

BOOKMARK_UNIT = "bookmark"


def check_bookmarks(config: Config, request: Request) -> Bookmarks:
    source = config.sample_pipeline().source
    if source.bookmark_field is None:
        raise FaucetError(
            f"the source ({source.describe()}) has no bookmark, as a SQL source with `incremental` has; "
            "use --from and --to instead"
        )
    if request.fill_gaps or (request.start, request.end, request.window) != (None, None, None):
        raise FaucetError("a range of bookmarks is one window; drop --from, --to, --window and --fill-gaps")
    if request.bookmark_field is not None and request.to_bookmark is None:
        raise FaucetError("--bookmark-field names the field that --to-bookmark bounds; pass that too")
    for token in sorted(config.source_tokens | config.sink_tokens):
        if token.startswith("backfill.") and token != "backfill.unit":
            raise FaucetError(f"${{{token}}} has no value in a range of bookmarks; use --from and --to")
    bookmarks = read_bookmarks(request, source.bookmark_field)
    after, through, field = bookmarks
    if through is not None and field == source.bookmark_field and is_above(through, after) is False:
        raise FaucetError(f"no bookmark is above {after!r} and at most {through!r}; raise --to-bookmark")
    return bookmarks


def read_bookmarks(request: Request, default_field: str = "") -> Bookmarks:
    if request.from_bookmark is None:
        raise FaucetError("pass --from-bookmark, the value after which to start")
    through = None if request.to_bookmark is None else _value("to-bookmark", request.to_bookmark)
    after = _value("from-bookmark", request.from_bookmark)
    return Bookmarks(after, through, request.bookmark_field or default_field)


def are_disjoint(one: Request, other: Request) -> bool:
    """Tells whether two ranges are sure to share no record."""
    if not (one.by_bookmark and other.by_bookmark):
        return False
    first, second = read_bookmarks(one), read_bookmarks(other)
    return any(
        low.through is not None and not low.field and is_above(low.through, high.after) is False
        for low, high in ((first, second), (second, first))
    )


def _value(name: str, text: str) -> int | float | str:
    try:
        value = json.loads(text, parse_float=_number)
    except (ValueError, RecursionError):
        value = text
    is_number = type(value) is int or (type(value) is float and math.isfinite(value))
    if not (is_number or (isinstance(value, str) and value.strip())):
        raise FaucetError(f"{name}: {text!r} is not a bookmark; give a number, a time or text")
    bookmark: int | float | str = value
    return bookmark


def _number(text: str) -> float | str:
    """Parses a float, or keeps the text if a float would round it. Sources compare such text by value."""
    if (number := number_in_range(text)) is None:
        return math.nan
    return number if isinstance(number, float) else text
