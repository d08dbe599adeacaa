"""Values as the transforms see them, whichever source they came from."""

from collections.abc import Sequence
from datetime import date, time
from typing import Any

from faucet_tui.data.values import cell_text

MISSING: Any = object()
"""What a path finds where there is no field, which is not null."""

_TEXT_IN_JSON = (date, time, bytes)


def as_json_has_it(value: Any) -> Any:
    """Dates and bytes as their text, so that a config means the same behind every source."""
    return cell_text(value) if isinstance(value, _TEXT_IN_JSON) else value


def follow(value: Any, keys: Sequence[str]) -> Any:
    for key in keys:
        if not isinstance(value, dict):
            return MISSING
        value = value.get(key, MISSING)
    return value
