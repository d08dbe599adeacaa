"""Where an incremental read has got to, and where the next one starts.

A position holds only the greatest value read. The next read includes that value, so rows that tie
on it are never lost, however many they are.
"""

import math
from datetime import UTC, datetime, timedelta
from typing import Any

from faucet_tui.connectors.sql.config import Incremental, Shard
from faucet_tui.connectors.sql.ordering import instant
from faucet_tui.core.errors import FaucetError
from faucet_tui.core.text import shorten
from faucet_tui.data.source import Position

Value = int | float | str

_EARLIEST = datetime(1, 1, 3, tzinfo=UTC)


class Cursor:
    """The greatest value of the incremental column that one partition has read."""

    def __init__(self, incremental: Incremental, shard: Shard | None, position: Position | None) -> None:
        self._column = incremental.column
        self._lookback = incremental.lookback
        # A value saved for another column, or another split of the rows, says nothing about these.
        self._scope: dict[str, Any] = {"column": incremental.column}
        if shard and shard.count > 1:
            self._scope["shard"] = [shard.key, shard.count]
        self.value: Value | None = None
        if position and position == {**self._scope, "value": position.get("value")}:
            self.value = self.check(position["value"])

    @property
    def position(self) -> Position:
        return {**self._scope, "value": self.value}

    def advance(self, value: object) -> None:
        """Rows within the lookback lie behind the saved value, and do not move it."""
        checked: Any = self.check(value)
        self.value = checked if self.value is None else max(self.value, checked)

    def check(self, value: object) -> Value:
        """`value`, if later runs can go on from it."""
        if value is None:
            raise self.refusal(
                "is NULL in some rows, which later runs would miss; fill it in, or use coalesce()"
            )
        shown = shorten(repr(value), 60)
        if not isinstance(value, Value) or value in (math.inf, -math.inf):
            raise self.refusal(f"holds {shown}; it must hold numbers, times or text")
        if self.value is not None and isinstance(value, str) != isinstance(self.value, str):
            raise self.refusal(f"mixes numbers and text ({self.value!r}, {shown}); CAST it in the query")
        if isinstance(value, str) and self._lookback:
            if not isinstance(self._lookback, timedelta):
                raise self.refusal(f"holds text ({shown}), so `lookback` must be a duration such as 5m")
            if instant(value) is None:
                raise self.refusal(f"holds {shown}; `lookback` needs a time such as 2026-06-01 12:30:00")
        return value

    def reach(self, saved: float) -> float:
        """The lookback, in the units of a numeric column."""
        lookback = self._lookback
        if isinstance(lookback, timedelta):
            # Unix time. Each unit's values for the years 1973 to 5138 lie in a range of their own.
            per_second: int = 1000 ** sum(abs(saved) >= limit for limit in (1e11, 1e14, 1e17))
            return math.ceil(lookback.total_seconds() * per_second)
        return lookback

    def start_number(self, saved: float) -> float:
        start = saved - self.reach(saved)
        return start if start > -(2**63) else -math.inf

    def start_time(self, saved: datetime) -> datetime:
        lookback = self._lookback if isinstance(self._lookback, timedelta) else timedelta()
        return saved - min(lookback, saved - _EARLIEST)

    def refusal(self, reason: str) -> FaucetError:
        return FaucetError(f"the incremental column {self._column!r} {reason}")

    def numbers_as_text(self) -> FaucetError:
        return self.refusal(
            "holds numbers as text, where 10 sorts before 9; "
            "CAST it AS INTEGER in the query, and run with --restart"
        )
