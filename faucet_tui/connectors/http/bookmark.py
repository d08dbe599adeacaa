"""Decides which records of an incremental read are new, and where the next read starts."""

from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Any

from faucet_tui.connectors.http.config import BOOKMARK, Bind, RestSourceConfig
from faucet_tui.connectors.sql.ordering import instant, is_above
from faucet_tui.core.errors import FaucetError, RecordError
from faucet_tui.core.jsonpath import JsonPath
from faucet_tui.core.text import shorten
from faucet_tui.data.batch import Record
from faucet_tui.data.values import cell_text, json_text

Value = int | float | str

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class Bookmark:
    """Tracks the greatest value read. Pages come in any order, so `saved` moves only after the last."""

    def __init__(self, config: RestSourceConfig, saved: Value | None) -> None:
        self.saved = self._reached = saved
        self._key = config.bookmark_field
        self._range = config.bookmarks
        self.bind = config.replication_bind if config.continues else None
        self._start = self._range.after if self._range else config.start_replication_value
        self._told_at = JsonPath(self.bind.advance_from) if self.bind and self.bind.advance_from else None

    @property
    def bound(self) -> str | None:
        """Gives what the request carries, if anything."""
        value = self._start if self.saved is None else self.saved
        if self.bind is None or value is None:
            return None
        return self.bind.template.replace(BOOKMARK, _formatted(value, self.bind))

    def admits(self, record: Record) -> bool:
        """Raises RecordError for a record that cannot be placed."""
        # A bookmark that the server hands out need not be comparable with any field.
        if self._key is None or (self._told_at and not self._range):
            return True
        key, value = self._key, _value(record, self._key)
        if self._start is not None and not _above(key, value, self._start):
            return False
        if self._range and self._range.through is not None:
            field = self._range.field
            if _above(field, _value(record, field), self._range.through):
                return False
        if self._told_at:
            return True
        if self.saved is not None and _above(key, self.saved, value):
            return False
        if self._reached is None or _above(key, value, self._reached):
            self._reached = value
        return True

    def note_page(self, body: Any) -> None:
        for found in self._told_at.find(body)[:1] if self._told_at else ():
            if found not in (None, ""):
                self._reached = _value({"advance_from": found}, "advance_from")

    def advance(self) -> None:
        self.saved = self._reached


def _value(record: Record, field: str) -> Value:
    value = record.get(field)
    if value is None:
        raise RecordError(f"it has no {field!r}, so nothing says if it is new; check `replication_key`")
    if isinstance(value, Decimal):
        return cell_text(value)
    if isinstance(value, bool) or not isinstance(value, Value):
        raise RecordError(f"{field!r} is {shorten(json_text(value), 60)}, not a number, a time or text")
    return value


def _above(field: str, value: Value, bound: Value) -> bool:
    if (above := is_above(value, bound)) is None:
        both = " and ".join(shorten(repr(one), 60) for one in (value, bound))
        raise RecordError(f"{field!r} mixes numbers and text: {both} cannot be compared")
    return above


def _formatted(value: Value, bind: Bind) -> str:
    """Always rounded down, so that the server leaves out nothing new."""
    if bind.format == "raw":
        return cell_text(value)
    try:
        time = instant(value)
        if time is None and bind.format in ("epoch_s", "epoch_ms"):
            return str(int(Decimal(value)))
        time = (time or _EPOCH + timedelta(seconds=int(Decimal(value)))).astimezone(UTC)
    except (ArithmeticError, ValueError):
        raise FaucetError(
            f"the bookmark {shorten(repr(value), 60)} is neither an ISO time nor Unix seconds, so it cannot "
            f"be sent as {bind.format}; set `replication_bind.format` to raw"
        ) from None
    return {
        "iso8601": time.isoformat(timespec="seconds").replace("+00:00", "Z"),
        "date": time.date().isoformat(),
        "epoch_s": str((time - _EPOCH) // timedelta(seconds=1)),
        "epoch_ms": str((time - _EPOCH) // timedelta(milliseconds=1)),
    }[bind.format]
