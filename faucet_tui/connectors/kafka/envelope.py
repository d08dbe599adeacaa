"""Messages as records: in faucet-stream's envelope, or their values alone."""

from collections.abc import Iterable, Sequence
from itertools import repeat
from typing import Any

import msgspec
from confluent_kafka import Message

from faucet_tui.connectors.kafka import formats
from faucet_tui.connectors.kafka.config import KafkaSourceConfig
from faucet_tui.connectors.kafka.format_config import RawStringFormat
from faucet_tui.core.errors import RecordError
from faucet_tui.data.escaping import escaped, unescaped
from faucet_tui.data.json_batch import JsonBatch
from faucet_tui.data.source import BadRecord
from faucet_tui.data.values import ENCODER

_NULL = b"null"


class _Envelope(msgspec.Struct, gc=False):
    key: msgspec.Raw | str | None
    value: msgspec.Raw
    topic: str | None
    partition: int | None
    offset: int | None
    timestamp: int
    headers: dict[str, str | bytes | None]


class _Undecoded(msgspec.Struct):
    """The envelope of a message that is at fault, with its key and value as escaped text."""

    key: str | None
    value: str | None
    topic: str | None
    partition: int | None
    offset: int | None
    timestamp: int
    headers: dict[str, Any] | None


class Unpacker:
    def __init__(self, config: KafkaSourceConfig) -> None:
        self._unwrap = config.unwrap
        self._values_are_json = config.value_format.type == "json"
        self._keys_are_text = config.key_format is None
        self._values = formats.decoder(config.value_format)
        self._keys = formats.decoder(config.key_format or RawStringFormat())

    def unpack(self, messages: list[Message]) -> tuple[JsonBatch, list[BadRecord]]:
        """`messages` are of one partition. Raises TransientError if a schema registry is away."""
        try:
            return self._batch(messages), []
        except RecordError:
            pass
        lines, bad = [], []
        for message in messages:
            try:
                lines.append(self._batch([message]).json_lines())
            except RecordError as error:
                text = escaped(message.value() or b"") if self._unwrap else _undecoded(message)
                bad.append(BadRecord(f"offset {message.offset()}", str(error), text))
        return JsonBatch(b"".join(lines), len(lines)), bad

    def unpack_text(self, text: str) -> JsonBatch:
        """The record of a BadRecord's text. Raises RecordError if it still cannot be decoded."""
        if self._unwrap:
            return JsonBatch(self._object(unescaped(text)) + b"\n", 1)
        try:
            kept = msgspec.json.decode(text, type=_Undecoded)
        except msgspec.DecodeError as error:
            raise RecordError(f"it is not a message with a key and a value: {error}") from None
        if kept.headers is None:
            raise RecordError("its headers could not be read; write {} for them to do without")
        key, value = (None if part is None else unescaped(part) for part in (kept.key, kept.value))
        decoded = {"key": self._keys_of([key])[0], "value": msgspec.Raw(self._value(value))}
        return JsonBatch(ENCODER.encode_lines([msgspec.structs.asdict(kept) | decoded]), 1)

    def close(self) -> None:
        self._values.close()
        self._keys.close()

    def _batch(self, messages: list[Message]) -> JsonBatch:
        payloads = list(map(Message.value, messages))
        objects = _as_objects(payloads) if self._values_are_json else None
        if self._unwrap:
            return objects or JsonBatch(b"\n".join(map(self._object, payloads)) + b"\n", len(messages))
        values = objects.json_lines().split(b"\n") if objects else map(self._value, payloads)
        envelopes = map(
            _Envelope,
            self._keys_of(map(Message.key, messages)),
            map(msgspec.Raw, values),
            repeat(messages[0].topic()),
            repeat(messages[0].partition()),
            map(Message.offset, messages),
            [stamp if stamp > 0 else 0 for _, stamp in map(Message.timestamp, messages)],
            _headers_of(messages),
        )
        return JsonBatch(ENCODER.encode_lines(envelopes), len(messages))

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


def _undecoded(message: Message) -> str:
    key, value = (None if part is None else escaped(part) for part in (message.key(), message.value()))
    try:
        headers = _headers_of([message])[0]
    except RecordError:
        headers = None
    place = (message.topic(), message.partition(), message.offset())
    return ENCODER.encode(_Undecoded(key, value, *place, max(0, message.timestamp()[1]), headers)).decode()


def _as_objects(payloads: list[Any]) -> JsonBatch | None:
    """The usual case, checked in one pass: each payload is one JSON object on one line."""
    if None in payloads:
        return None
    block = b"\n".join(payloads)
    if not block.startswith(b"{") or block.count(b"\n") != len(payloads) - 1:
        return None
    batch, _ = JsonBatch.from_block(block)
    return batch if batch.rows == len(payloads) else None


def _headers_of(messages: list[Message]) -> list[dict[str, str | bytes | None]]:
    try:
        return [
            {name: _text(value) for name, value in dict(headers).items()} if headers else {}
            for headers in map(Message.headers, messages)
        ]
    except (UnicodeError, SystemError):
        raise RecordError("the name of one of its headers is not UTF-8 text") from None


def _text(value: str | bytes | None) -> str | bytes | None:
    """What is not text stays bytes, which JSON holds as base64."""
    try:
        return value.decode() if isinstance(value, bytes) else value
    except UnicodeError:
        return value
