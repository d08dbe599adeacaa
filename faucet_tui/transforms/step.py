"""What the transforms share: each says what it does to one record, and to whole columns."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import date, time
from typing import Any, Generic, TypeVar

import pyarrow as pa

from faucet_tui.core.errors import RecordError
from faucet_tui.core.text import shorten
from faucet_tui.data.batch import Batch, Record
from faucet_tui.data.json_batch import JsonBatch
from faucet_tui.data.values import cell_text, json_text
from faucet_tui.transforms.columns import ColumnBatch, RecordList
from faucet_tui.transforms.config import TransformConfig

MISSING: Any = object()
"""What a path finds where there is no field, which is not null."""

_TEXT_IN_JSON = (date, time, bytes)

Config = TypeVar("Config", bound=TransformConfig)
Value = TypeVar("Value")


def as_json_has_it(value: Any) -> Any:
    """Dates and bytes as their text, so that a config means the same behind every source."""
    return cell_text(value) if isinstance(value, _TEXT_IN_JSON) else value


def follow(value: Any, keys: Sequence[str]) -> Any:
    for key in keys:
        if not isinstance(value, dict):
            return MISSING
        value = value.get(key, MISSING)
    return value


class Step(ABC, Generic[Config]):
    """Both ways give the same records. Neither changes what it is given."""

    def __init__(self, config: Config) -> None:
        self.config = config

    @abstractmethod
    def on_record(self, record: Record) -> Iterable[Record]:
        """What the record becomes: none, one or several."""

    @abstractmethod
    def on_columns(self, batch: ColumnBatch) -> ColumnBatch | None:
        """None if the records that come out would differ in their fields."""

    def __call__(self, batch: Batch) -> Batch:
        if isinstance(batch, JsonBatch):
            batch = RecordList(batch.records())
        with suppress(RecordError, RecursionError, pa.ArrowException):
            if (columns := ColumnBatch.of(batch)) and (changed := self.on_columns(columns)):
                return changed.settled()
        return self.record_by_record(batch)

    def record_by_record(self, batch: Batch) -> RecordList:
        """Slower, but it finds the record at fault, and takes the types that no kernel does."""
        made: list[Record] = []
        for record in batch.held if isinstance(batch, RecordList) else batch.records():
            try:
                made += self.on_record(record)
            except RecordError as error:
                raise RecordError(f"{self.config.type_name}: {error}", _spelled(record)) from None
            except RecursionError:
                raise RecordError(f"{self.config.type_name}: a record is nested too deeply") from None
        return RecordList(made)


def shown(value: Any) -> str:
    """A value as an error quotes it."""
    return shorten(_spelled(value), 80)


def distinct(fields: Iterable[tuple[str, Value]], advice: str) -> dict[str, Value]:
    """The fields by name. Two of one name are an error, as one would be lost."""
    found: dict[str, Value] = {}
    for name, value in fields:
        if name in found:
            raise RecordError(f"two fields would be named {name!r}; {advice}")
        found[name] = value
    return found


def _spelled(value: Any) -> str:
    try:
        return json_text(value)
    except RecordError:
        return ascii(value)
