"""Converts a message's key or value to and from JSON."""

import base64
import codecs
from typing import Any

import msgspec

from faucet_tui.connectors.kafka.format_config import AvroFormat, ConfluentAvroFormat, Format
from faucet_tui.connectors.kafka.serde import Decoder, Encoder
from faucet_tui.core.errors import FaucetError, RecordError
from faucet_tui.data.values import ENCODER, UNREADABLE, cell_text, json_text, why_unreadable

_SYNTAX = msgspec.json.Decoder(msgspec.Raw)


class _Json(Decoder, Encoder):
    def to_json(self, payload: bytes) -> bytes:
        payload = payload.removeprefix(codecs.BOM_UTF8)
        try:
            if not payload.isascii():
                payload.decode()
            _SYNTAX.decode(payload)
        except UNREADABLE as error:
            raise RecordError(f"it is not JSON: {_why_not_json(payload, error)}") from None
        # In valid JSON a line end can only be white space.
        return payload.strip().replace(b"\n", b" ").replace(b"\r", b" ")

    def encode(self, value: Any) -> bytes:
        return json_text(value).encode()


def _why_not_json(payload: bytes, error: Exception) -> str:
    if payload.startswith(b"\0"):
        return "it starts with a zero byte, as the format confluent_avro does"
    if isinstance(error, UnicodeError):
        return "it is not UTF-8 text"
    return why_unreadable(error) if payload else "it is empty"


class _RawString(Decoder, Encoder):
    def to_json(self, payload: bytes) -> bytes:
        try:
            return ENCODER.encode(payload.decode())
        except UnicodeError:
            raise RecordError("it is not UTF-8 text; the format bytes takes anything") from None

    def encode(self, value: Any) -> bytes:
        try:
            return cell_text(value).encode()
        except UnicodeError:
            raise RecordError("it holds text that UTF-8 cannot spell") from None


class _Bytes(Decoder, Encoder):
    def to_json(self, payload: bytes) -> bytes:
        return ENCODER.encode(payload)

    def encode(self, value: Any) -> bytes:
        try:
            return value if isinstance(value, bytes) else base64.b64decode(value, validate=True)
        except (TypeError, ValueError):
            raise RecordError("the format bytes needs base64 text") from None


_PLAIN: dict[str, _Json | _RawString | _Bytes] = {
    "json": _Json(),
    "raw_string": _RawString(),
    "bytes": _Bytes(),
}


def decoder(format: Format) -> Decoder:
    """Reads any schema file, and raises FaucetError if a schema is wrong."""
    if isinstance(format, AvroFormat | ConfluentAvroFormat):
        from faucet_tui.connectors.kafka import avro

        return avro.decoder(format)
    return _plain(format)


def encoder(format: Format, schema: str | None = None, key: str = "the schema") -> Encoder:
    """Builds an encoder.

    `schema` is the text that `confluent_avro` registers, and `key` its name in errors.
    """
    if isinstance(format, AvroFormat | ConfluentAvroFormat):
        from faucet_tui.connectors.kafka import avro

        return avro.encoder(format, schema or "", key)
    return _plain(format)


def _plain(format: Format) -> _Json | _RawString | _Bytes:
    if format.type not in _PLAIN:
        raise FaucetError(f"the format {format.type} is not supported")
    return _PLAIN[format.type]
