"""The form's values, and the requests that they stand for."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from faucet_tui.config.loading import Loaded
from faucet_tui.core.errors import FaucetError
from faucet_tui.planning.request import Request

Fields = Mapping[str, str]
"""By the names of Request's fields. A switch is on unless it is empty."""

BLANK: Fields = {name: "" for name in asdict(Request()) if name != "allow_changed"} | {"order": "oldest"}


def block_fields(loaded: Loaded) -> Fields:
    block = loaded.backfill
    return {
        "window": str(block.window or ""),
        "concurrency": str(block.concurrency),
        "timezone": block.timezone.key,
    }


def fields_of(request: Request) -> Fields:
    return {name: str(getattr(request, name) or blank) for name, blank in BLANK.items()}


def request_of(fields: Fields) -> Request:
    values: dict[str, Any] = {name: value or None for name, value in fields.items()}
    try:
        values["concurrency"] = int(fields["concurrency"]) if fields["concurrency"] else None
    except ValueError:
        raise FaucetError(f"concurrency: {fields['concurrency']!r} is not a whole number") from None
    if Request(**values).by_bookmark:
        # The form fills this in by itself, and a range of bookmarks is not cut.
        values["window"] = None
    values["fill_gaps"] = bool(fields["fill_gaps"])
    return Request(**values)
