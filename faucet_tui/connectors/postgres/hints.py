"""The types of fields whose values do not show them, as a date's do not once a transform has passed it on."""

from collections.abc import Set
from contextlib import suppress
from typing import Any

from faucet_tui.core.errors import RecordError
from faucet_tui.data.batch import Batch


class TypeHints:
    def __init__(self) -> None:
        self._declared: dict[str, str] = {}

    def learn(self, batch: Batch, fields: Set[str]) -> None:
        """From the first batch that has a field."""
        if new := fields - self._declared.keys():
            found = {}
            with suppress(RecordError):
                found = {field.name: _declared(field.type) for field in batch.table().schema}
            for name in new:
                self._declared.setdefault(name, found.get(name, "text"))

    def declared(self, name: str) -> str:
        """For a new column whose values are text, or all null."""
        return self._declared.get(name, "text")


def _declared(kind: Any) -> str:
    from pyarrow import types

    if types.is_decimal(kind):
        return "numeric"
    if types.is_date(kind):
        return "date"
    if types.is_timestamp(kind) and kind.unit != "ns":
        return "timestamptz" if kind.tz else "timestamp"
    return "text"
