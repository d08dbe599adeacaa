"""Turns messages into records: in faucet-stream's envelope, or their values alone."""

from base64 import b64encode
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import repeat
from typing import TYPE_CHECKING, Any

import msgspec

from faucet_tui.connectors.kafka import formats
from faucet_tui.connectors.kafka.cluster import Place
from faucet_tui.connectors.kafka.config import KafkaSourceConfig
from faucet_tui.connectors.kafka.fetcher import Headers, Received, Unreadable
from faucet_tui.connectors.kafka.format_config import RawStringFormat
from faucet_tui.core.errors import RecordError
from faucet_tui.data.json_batch import JsonBatch
from faucet_tui.data.schema import UNKNOWN, Column, DataType, List, Map, Schema, Struct, Variant, shared_type
from faucet_tui.data.source import BadRecord
from faucet_tui.data.values import ENCODER, escaped, unescaped

if TYPE_CHECKING:
    import pyarrow as pa

_NULL = b"null"
_ENVELOPE_BYTES = 120


class _Envelope(msgspec.Struct, gc=False):
    key: msgspec.Raw | str | None
    value: msgspec.Raw
    topic: str | None
    partition: int | None
    offset: int | None
    timestamp: int
    headers: dict[str, str | None]


class _Undecoded(msgspec.Struct):
    """Holds the envelope of a message that is at fault, with its key and value as escaped text."""

    key: str | None
    value: str | None
    topic: str | None
    partition: int | None
    offset: int | None
    timestamp: int
    headers: dict[str, Any] | None


class _Envelopes(JsonBatch):
    """Holds enveloped messages.

    Their lines are written on demand, as a table needs only the values parsed.
    """

    def __init__(
        self,
        place: Place,
        run: Received,
        keys: Sequence[msgspec.Raw | str | None],
        values: bytes,
        *,
        objects: bool,
    ) -> None:
        """Takes a line of JSON for each message. `objects` says that all are known to be objects."""
        super().__init__(b"", len(run))
        self._place, self._offsets, self._keys = place, run.offsets, keys
        self._values, self._objects = values, objects
        self._timestamps = (
            run.timestamps if min(run.timestamps) >= 0 else [max(0, at) for at in run.timestamps]
        )
        self._headers = list(map(_as_object, run.headers)) if any(run.headers) else None
        self._nbytes = max(run.nbytes, len(values) + len(run) * _ENVELOPE_BYTES)

    @property
    def nbytes(self) -> int:
        return self._nbytes

    def json_lines(self) -> bytes:
        envelopes = map(
            _Envelope,
            self._keys,
            map(msgspec.Raw, self._values.split(b"\n")),
            repeat(self._place.topic),
            repeat(self._place.number),
            self._offsets,
            self._timestamps,
            self._headers or repeat({}),
        )
        return ENCODER.encode_lines(envelopes)

    def table(self) -> "pa.Table":
        if self._objects:
            # An error is raised again below, where it names the field as it stands in the envelope.
            with suppress(RecordError):
                return self._table_around(JsonBatch(self._values, self.rows).table())
        return super().table()

    def _table_around(self, values: "pa.Table") -> "pa.Table":
        import pyarrow as pa

        from faucet_tui.data.to_arrow import array_of

        empty = pa.repeat(pa.scalar({}, pa.struct([])), self.rows)
        columns: dict[str, Any] = {
            "key": array_of("key", self._keys),
            "value": values.to_struct_array() if values.num_columns else empty,
            "topic": pa.repeat(pa.scalar(self._place.topic, pa.string()), self.rows),
            "partition": pa.repeat(pa.scalar(self._place.number, pa.int64()), self.rows),
            "offset": pa.array(self._offsets, pa.int64()),
            "timestamp": pa.array(self._timestamps, pa.int64()),
            "headers": array_of("headers", self._headers) if self._headers else empty,
        }
        return pa.table(columns)


class Unpacker:
    def __init__(self, config: KafkaSourceConfig) -> None:
        self._unwrap = config.unwrap
        self._values_are_json = config.value_format.type == "json"
        self._keys_are_text = config.key_format is None
        self._values = formats.decoder(config.value_format)
        self._keys = formats.decoder(config.key_format or RawStringFormat())

    def unpack(self, place: Place, run: Received) -> tuple[JsonBatch, list[BadRecord]]:
        """Raises TransientError if a schema registry is away."""
        with suppress(RecordError):
            return self._batch(place, run).with_schema(self.schema_of(run.keys, run.values)), []
        lines, bad, keys, values = [], [], [], []
        for index, offset in enumerate(run.offsets):
            one = run.slice(index, index + 1)
            try:
                lines.append(self._batch(place, one).json_lines())
                keys += one.keys
                values += one.values
            except RecordError as error:
                text = escaped(one.values[0] or b"") if self._unwrap else _undecoded(place, one)
                bad.append(BadRecord(f"offset {offset}", str(error), text))
        return JsonBatch(b"".join(lines), len(lines)).with_schema(self.schema_of(keys, values)), bad

    def schema_of(self, keys: Sequence[bytes | None], values: Sequence[bytes | None]) -> Schema:
        """Declares the types that the formats give these keys and values, as Avro does."""
        kinds = self._values.types_of(values)
        if not self._unwrap:
            parts = {"key": self._keys.types_of(keys), "value": kinds}
            columns = [_column(name, shared_type(each)) for name, each in parts.items() if each]
            return Schema(tuple(columns), open=True)
        if not isinstance(record := shared_type(kinds), Struct):
            return UNKNOWN
        names = {tuple(dict(kind.fields)) for kind in kinds if isinstance(kind, Struct)}
        return Schema(tuple(_column(*field) for field in record.fields), open=len(names) > 1)

    def unpack_text(self, text: str) -> JsonBatch:
        """Decodes a BadRecord's text. Raises RecordError if it still cannot be decoded."""
        if self._unwrap:
            payload = unescaped(text)
            return JsonBatch(self._object(payload) + b"\n", 1).with_schema(self.schema_of([], [payload]))
        try:
            kept = msgspec.json.decode(text, type=_Undecoded)
        except msgspec.DecodeError as error:
            raise RecordError(f"it is not a message with a key and a value: {error}") from None
        if kept.headers is None:
            raise RecordError("its headers could not be read; write {} for them to do without")
        key, value = (None if part is None else unescaped(part) for part in (kept.key, kept.value))
        decoded = {"key": self._keys_of([key])[0], "value": msgspec.Raw(self._value(value))}
        batch = JsonBatch(ENCODER.encode_lines([msgspec.structs.asdict(kept) | decoded]), 1)
        return batch.with_schema(self.schema_of([key], [value]))

    def close(self) -> None:
        self._values.close()
        self._keys.close()

    def _batch(self, place: Place, run: Received) -> JsonBatch:
        objects = JsonBatch.from_objects(run.values) if self._values_are_json else None
        if self._unwrap:
            return objects or JsonBatch(b"\n".join(map(self._object, run.values)) + b"\n", len(run))
        values = objects.json_lines() if objects else b"\n".join(map(self._value, run.values)) + b"\n"
        plain = objects is not None and self._keys_are_text
        return _Envelopes(place, run, self._keys_of(run.keys), values, objects=plain)

    def _value(self, payload: bytes | None) -> bytes:
        try:
            return _NULL if payload is None else self._values.to_json(payload)
        except RecordError as error:
            raise RecordError(f"its value cannot be decoded: {error}") from None

    def _object(self, payload: bytes | None) -> bytes:
        value = self._value(payload)
        if not value.startswith(b"{"):
            what = "it is a tombstone" if payload is None else "its value is not an object"
            raise RecordError(
                f"{what}, so unwrap has no record to give; "
                "remove unwrap to keep such messages, or set on_decode_error: skip to leave them out"
            )
        return value

    def _keys_of(self, keys: Iterable[bytes | None]) -> Sequence[msgspec.Raw | str | None]:
        try:
            if self._keys_are_text:
                return [None if key is None else key.decode() for key in keys]
            return [None if key is None else msgspec.Raw(self._keys.to_json(key)) for key in keys]
        except UnicodeError:
            raise RecordError("its key is not UTF-8 text; set key_format, for example to bytes") from None
        except RecordError as error:
            raise RecordError(f"its key cannot be decoded: {error}") from None


def _column(name: str, type_: DataType) -> Column:
    return Column(name, type_, inferred=_has_variant(type_))


def _has_variant(type_: DataType) -> bool:
    if isinstance(type_, Struct):
        return any(_has_variant(inner) for _, inner in type_.fields)
    if isinstance(type_, List | Map):
        return _has_variant(type_.item if isinstance(type_, List) else type_.value)
    return isinstance(type_, Variant)


def _undecoded(place: Place, one: Received) -> str:
    key, value = (None if part is None else escaped(part) for part in (one.keys[0], one.values[0]))
    headers = None if one.headers[0] is Unreadable.HEADERS else _as_object(one.headers[0])
    kept = _Undecoded(key, value, *place, one.offsets[0], max(0, one.timestamps[0]), headers)
    return ENCODER.encode(kept).decode()


def _as_object(headers: Headers) -> dict[str, str | None]:
    if headers is Unreadable.HEADERS:
        raise RecordError("the name of one of its headers is not UTF-8 text")
    return {name: None if value is None else _text(value) for name, value in headers or ()}


def _text(value: bytes) -> str:
    try:
        return value.decode()
    except UnicodeError:
        return b64encode(value).decode()
