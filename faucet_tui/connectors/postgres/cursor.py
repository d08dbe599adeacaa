"""Where an incremental read of Postgres has got to. The server does the ordering."""

import math
from datetime import timedelta
from decimal import Decimal

from faucet_tui.connectors.postgres.kinds import FLOATS, INTEGERS, MOMENTS, Kind
from faucet_tui.connectors.sql.config import Incremental, Shard
from faucet_tui.connectors.sql.incremental import Cursor, Value
from faucet_tui.connectors.sql.ordering import instant
from faucet_tui.data.source import Position

_NUMBERS = (*INTEGERS, *FLOATS, "numeric")
_ENDLESS = ("infinity", "Infinity", "NaN")


class TypedCursor(Cursor):
    """Holds an integer, or else the value as Postgres spells it."""

    def __init__(
        self, incremental: Incremental, shard: Shard | None, position: Position | None, kind: Kind
    ) -> None:
        self._base = "" if kind.delimiter else kind.base
        super().__init__(incremental, shard, position)
        if self._lookback and self._base not in (*_NUMBERS, *MOMENTS):
            raise self.refusal(
                f"is {kind.declared}, but `lookback` needs numbers or times; CAST it in the query"
            )
        if self._lookback and self._base in MOMENTS and not isinstance(self._lookback, timedelta):
            raise self.refusal("holds times, so `lookback` must be a duration such as 5m")

    def check(self, value: object) -> Value:
        if value is None:
            return super().check(value)
        if value in _ENDLESS and self._base in (*_NUMBERS, *MOMENTS):
            raise self.refusal(
                f"holds {value}, which no later row could pass; leave such rows out of the query"
            )
        return int(str(value)) if self._base in INTEGERS else str(value)

    def advance(self, value: object) -> None:
        checked = self.check(value)
        if not self._is_behind(checked):
            self.value = checked

    def start(self) -> Value | None:
        """The least value to read."""
        if self.value is None or not self._lookback:
            return self.value
        if self._base in MOMENTS:
            saved = instant(self.value)
            return self.start_time(saved).isoformat() if saved else self.value
        reach = self.reach(float(self.value))
        if isinstance(self.value, int):
            return self.value - math.ceil(reach)
        return str(Decimal(self.value) - Decimal(str(reach)))

    def _is_behind(self, value: Value) -> bool:
        """Only a lookback reads rows that lie before the saved value."""
        if self.value is None or not self._lookback:
            return False
        if self._base in MOMENTS:
            time, saved = instant(value), instant(self.value)
            return bool(time and saved and time < saved)
        return Decimal(value) < Decimal(self.value)
