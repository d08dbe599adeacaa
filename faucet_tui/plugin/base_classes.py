"""Offers a source and a sink that each need only one method, for records as dicts."""

import json
import time
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Annotated, Any, Generic, TypeVar

from pydantic import Field

from faucet_tui.core.blocks import Duration, Mark
from faucet_tui.core.errors import FaucetError, RecordError, TransientError
from faucet_tui.core.text import shorten
from faucet_tui.data.batch import Batch, Record
from faucet_tui.data.configs import ConnectorConfig, SinkConfig, SourceConfig
from faucet_tui.data.schema import UNKNOWN, Schema
from faucet_tui.data.sink import Opening, Sink, Write
from faucet_tui.data.source import BadRecord, Feed, NoData, Poll, Position, Reader, Source
from faucet_tui.data.values import json_text
from faucet_tui.plugin.batches import batch_of

_DEFAULT_LIMIT = 1000


class PollingSourceConfig(SourceConfig):
    """Reads what is new since the last run."""

    batch_size: Annotated[int | None, Field(ge=0, le=1_000_000), Mark.TUNING] = None
    """The most rows to ask for at once. Unset or 0: 1,000."""

    follow: Annotated[bool, Mark.TUNING, Field(examples=[True])] = False
    """Never end: wait for new records."""

    poll_interval: Annotated[Duration, Mark.TUNING, Field(gt=0)] = 1.0
    """Under `follow`, how long to wait after finding nothing new."""

    @property
    def endless(self) -> bool:
        return self.follow

    @property
    def continues(self) -> bool:
        return True

    def describe(self) -> str:
        return self.type_name


Config = TypeVar("Config", bound=ConnectorConfig)
PollingConfig = TypeVar("PollingConfig", bound=PollingSourceConfig)
RecordSinkConfig = TypeVar("RecordSinkConfig", bound=SinkConfig)


class _Client(Generic[Config]):
    """Keeps a connector's config, and connects again after a transient error."""

    _is_connected = False

    def __init__(self, config: Config) -> None:
        self.config = config

    def connect(self) -> None:
        """Connects, when the run starts and again after a TransientError. Import a driver here."""

    def disconnect(self) -> None:
        """Releases what `connect` took. It is called once for each `connect` that succeeded."""

    def close(self) -> None:
        if self._is_connected:
            self._is_connected = False
            self.disconnect()

    def _ensure_connected(self) -> None:
        if not self._is_connected:
            self.connect()
            self._is_connected = True

    @contextmanager
    def _connection(self) -> Iterator[None]:
        self._ensure_connected()
        try:
            yield
        except TransientError:
            with suppress(Exception):  # A connection that is lost may not close cleanly either.
                self.close()
            raise


class PollingSource(_Client[PollingConfig], Source):
    """Reads one partition, by asking `fetch` again and again for what follows its last position."""

    schema: Schema = UNKNOWN
    """The records' columns, set on the class or in `connect`. Without it they are JSON."""

    @abstractmethod
    def fetch(self, position: Position | None, limit: int) -> tuple[Sequence[Record], Position] | NoData:
        """Gives at most `limit` records that follow `position`, and the position after them.

        `position` is None at the start. No records, or IDLE, means that there is nothing new: the run ends,
        or under `follow` waits. END ends it either way.
        """

    def open(self, feed: Feed) -> None:
        self._ensure_connected()
        feed.assign([self.config.type_name], last=True)

    def reader(self, partition: str, position: Position | None) -> Reader:
        return _PollingReader(self, position)

    def label(self, position: Position) -> str:
        return shorten(position if isinstance(position, str) and position else json.dumps(position), 40)


class _PollingReader(Reader):
    def __init__(self, source: PollingSource[Any], position: Position | None) -> None:
        self._source = source
        self._config: PollingSourceConfig = source.config
        # As text, so that `fetch` sees it as a resumed run would, and cannot change one that is pending.
        self._position = json.dumps(position)
        self._due = 0.0
        self._ended = False

    def poll(self) -> Poll | NoData:
        if not self._ended and time.monotonic() >= self._due and (poll := self._fetch()):
            return poll
        return NoData.END if self._ended else NoData.IDLE

    def _fetch(self) -> Poll | None:
        with self._source._connection():
            fetched = self._source.fetch(
                json.loads(self._position), self._config.batch_size or _DEFAULT_LIMIT
            )
        if not isinstance(fetched, NoData) and not (isinstance(fetched, tuple) and len(fetched) == 2):
            raise self._fault(f"gave a {type(fetched).__name__}; return a pair: records, position")
        records, position = ([], None) if isinstance(fetched, NoData) else (list(fetched[0]), fetched[1])
        try:
            text = json.dumps(position, allow_nan=False)
        except (TypeError, ValueError) as error:
            raise self._fault(f"gave a position that cannot be saved: {error}; use plain JSON") from None
        moved = position is not None and json.loads(text) != json.loads(self._position)
        if records and not moved:
            raise self._fault(
                f"gave records with the position {shorten(text, 60)}, from which they would be read again; "
                "give the position after the last record"
            )
        if not records:
            self._ended = fetched is NoData.END or not self._config.endless
            self._due = time.monotonic() + self._config.poll_interval
        if not moved:
            return None
        batch, bad = self._batch(records) if records else (None, [])
        self._position = text
        return Poll(batch, json.loads(text), bad)

    def _batch(self, records: list[Record]) -> tuple[Batch, list[BadRecord]]:
        """Leaves out each record that does not match the schema, so that it alone can be a dead letter."""
        for kind in set(map(type, records)):
            if not issubclass(kind, dict):
                raise self._fault(f"gave a {kind.__name__} as a record; make each record a dict")
        schema = self._source.schema
        with suppress(RecordError):
            return batch_of(records, schema), []
        start = json.loads(self._position)
        after = "" if start is None else f" after position {self._source.label(start)}"
        good, bad = [], []
        for number, record in enumerate(records, start=1):
            try:
                batch_of([record], schema)
                good.append(record)
            except RecordError as error:
                bad.append(BadRecord(f"record {number:,}{after}", str(error), _dead_letter_text(record)))
        return batch_of(good, schema), bad

    def _fault(self, words: str) -> FaucetError:
        return FaucetError(f"{type(self._source).__name__}.fetch {words}")


def _dead_letter_text(record: Record) -> str:
    """Spells a record as JSON, unless a replay would read that as other values, as it would base64."""
    with suppress(RecordError, RecursionError):
        if not _holds_bytes(record):
            return json_text(record)
    return ascii(record)


def _holds_bytes(value: Any) -> bool:
    if isinstance(value, dict | list | tuple):
        return any(map(_holds_bytes, value.values() if isinstance(value, dict) else value))
    return isinstance(value, bytes | bytearray | memoryview)


class RecordSink(_Client[RecordSinkConfig], Sink[Batch]):
    """Hands each write to `write_records` as dicts, one write at a time and in order."""

    @abstractmethod
    def write_records(self, records: list[Record]) -> None:
        """Stores all of the records durably, or raises and leaves none."""

    def open(self, opening: Opening) -> None:
        if opening.replacing:
            raise FaucetError(
                f"{type(self).__name__} is a RecordSink, which only appends, but its config has `replaces`; "
                "subclass Sink to replace output"
            )
        self._ensure_connected()

    def prepare(self, batch: Batch) -> Batch:
        """Keeps the batch in its own form, so that a retry gets new dicts."""
        return batch

    def write(self, write: Write[Batch]) -> None:
        records = [record for batch in write.parcels for record in batch.records()]
        with self._connection():
            self.write_records(records)
