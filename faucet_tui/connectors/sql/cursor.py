"""Tracks where an incremental read has got to, and where the next one starts.

A position holds only the greatest value read. The next read includes that value, so rows that tie
on it are never lost, however many they are.
"""

import math
import re
from datetime import UTC, date, datetime, timedelta
from decimal import MAX_PREC, Context, Decimal
from typing import Any

from faucet_tui.connectors.sql.config import Incremental, Shard
from faucet_tui.connectors.sql.ordering import instant
from faucet_tui.core.errors import FaucetError
from faucet_tui.core.text import shorten
from faucet_tui.data import schema as types
from faucet_tui.data.coerce import finite_number
from faucet_tui.data.schema import Column
from faucet_tui.data.source import Position
from faucet_tui.data.values import cell_text

Value = int | float | str

_EARLIEST = datetime(1, 1, 3, tzinfo=UTC)
_ENDLESS = ("infinity", "Infinity", "NaN")
_EXACT = Context(MAX_PREC)


class Cursor:
    """The greatest value of the incremental column that one partition has read. The database orders them."""

    def __init__(
        self, incremental: Incremental, shard: Shard | None, column: Column, position: Position | None
    ) -> None:
        self._name = incremental.column
        self._lookback = incremental.lookback
        self._type = column.declared_type
        self._check_type(column)
        # A value saved for another column, or another split of the rows, says nothing about these.
        self._scope: dict[str, Any] = {"column": incremental.column}
        if shard and shard.count > 1:
            self._scope["shard"] = [shard.key, shard.count]
        self.value: Value | None = None
        if position and position == {**self._scope, "value": position.get("value")}:
            self.value = self._resumed(position["value"], column)

    @property
    def position(self) -> Position:
        return {**self._scope, "value": self.value}

    @property
    def in_text(self) -> bool:
        """Whether the saved value is that of a text column, rather than a number or time saved as text."""
        return isinstance(self.value, str) and isinstance(self._type, types.String | types.Variant)

    def advance(self, value: object) -> None:
        """Moves on to a value that was read. Rows within the lookback lie behind, and do not move it."""
        checked = self.check(value)
        if not self._is_behind(checked):
            self.value = checked

    def check(self, value: object) -> Value:
        """Gives a value as it is saved, if later runs can go on from it."""
        if value is None:
            raise self.error(
                "is NULL in some rows, which later runs would miss; fill it in, or use coalesce()"
            )
        shown = shorten(repr(value), 60)
        if isinstance(value, datetime):
            value = value.isoformat(timespec="microseconds")
        elif isinstance(value, Decimal | date) or not (self._is_number(value) or self._may_be_text):
            value = cell_text(value)
        if not isinstance(value, Value):
            raise self.error(f"holds {shown}; it must hold numbers, times or text")
        if cell_text(value) in _ENDLESS and (self._is_number(value) or self._holds_times):
            raise self.error(
                f"holds {cell_text(value)}, which no later row could pass; leave such rows out of the query"
            )
        if self._may_be_text:
            self._check_text(value, shown)
        return value

    def start(self) -> Decimal | datetime | str | None:
        """Gives the least value to read, or None for all."""
        saved = self.value
        if saved is None:
            return None
        if self._is_number(saved):
            number = finite_number(str(saved))
            return None if number is None else _EXACT.subtract(number, self._reach(number))
        if (time := instant(saved)) and (self._holds_times or self.in_text):
            lookback = self._lookback if isinstance(self._lookback, timedelta) else timedelta()
            return time - min(lookback, time - _EARLIEST)
        return str(saved)

    def error(self, reason: str) -> FaucetError:
        return FaucetError(f"the incremental column {self._name!r} {reason}")

    @property
    def _holds_times(self) -> bool:
        return isinstance(self._type, types.Date | types.Timestamp)

    @property
    def _may_be_text(self) -> bool:
        return isinstance(self._type, types.String | types.Variant)

    def _is_number(self, value: object) -> bool:
        if isinstance(self._type, types.Variant):
            return isinstance(value, int | float)
        return isinstance(self._type, types.NUMBERS)

    def _check_type(self, column: Column) -> None:
        type_, named = self._type, column.native.name if column.native else column.type
        if isinstance(type_, (*types.NESTED, types.Binary)):
            raise self.error(f"is {named}; it must hold numbers, times or text")
        if self._lookback and not (
            isinstance(type_, types.NUMBERS) or self._holds_times or self._may_be_text
        ):
            raise self.error(f"is {named}, but `lookback` needs numbers or times; CAST it in the query")
        if self._lookback and self._holds_times and not isinstance(self._lookback, timedelta):
            raise self.error("holds times, so `lookback` must be a duration such as 5m")

    def _check_text(self, value: Value, shown: str) -> None:
        if self.value is not None and isinstance(value, str) != isinstance(self.value, str):
            raise self.error(f"mixes numbers and text ({self.value!r}, {shown}); CAST it in the query")
        if isinstance(value, str) and self._lookback:
            if not isinstance(self._lookback, timedelta):
                raise self.error(f"holds text ({shown}), so `lookback` must be a duration such as 5m")
            if instant(value) is None:
                raise self.error(f"holds {shown}; `lookback` needs a time such as 2026-06-01 12:30:00")

    def _resumed(self, saved: Value, column: Column) -> Value:
        if isinstance(self._type, types.NUMBERS):
            fits = finite_number(str(saved)) is not None or saved == "-Infinity"
        else:
            fits = isinstance(saved, str) or isinstance(self._type, types.Variant)
            fits = fits and not (self._holds_times and not re.match(r"[0-9]{4,}-|-infinity", str(saved)))
        if not fits:
            named = column.native.name if column.native else column.type
            raise self.error(f"is now {named}, and the saved value is {saved!r}; run with --restart")
        return self.check(saved)

    def _is_behind(self, value: Value) -> bool:
        """Says whether a value lies before the saved one. Only numbers and times are ever read again."""
        saved = self.value
        if saved is None:
            return False
        if self._is_number(saved):
            return Decimal(str(value)) < Decimal(str(saved))
        time, saved_time = instant(value), instant(saved)
        if not (time and saved_time):
            return False
        return time < saved_time if self._holds_times else str(value) < str(saved)

    def _reach(self, saved: Decimal) -> Decimal:
        """Gives the lookback in the units of a numeric column."""
        if isinstance(self._lookback, timedelta):
            # Unix time. Each unit's values for the years 1973 to 5138 lie in a range of their own.
            per_second: int = 1000 ** sum(abs(saved) >= limit for limit in (10**11, 10**14, 10**17))
            return Decimal(math.ceil(self._lookback.total_seconds() * per_second))
        return Decimal(str(self._lookback))


def earlier_position(target: str, watermark: Position | None) -> Position | None:
    """Gives the position that an operator names for a rewind."""
    if target == "start":
        return None
    saved = watermark.get("value") if watermark else None
    wanted, limit = _comparable(target), _comparable(str(saved))
    if watermark and saved is not None and type(wanted) is type(limit) and wanted <= limit:
        number = int if isinstance(wanted, Decimal) and wanted == wanted.to_integral_value() else float
        return {**watermark, "value": target if isinstance(saved, str) else number(wanted)}
    most = "" if saved is None else f", or a value up to {saved}"
    raise FaucetError(f"cannot rewind to {target!r}; write start{most}")


def _comparable(text: str) -> Any:
    is_number = re.fullmatch(r"-?[0-9]+(\.[0-9]+)?(e[+-]?[0-9]{1,3})?", text)
    return Decimal(text) if is_number else instant(text) or text
