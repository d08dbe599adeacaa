"""Records as the messages that the sink sends."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from pydantic import TypeAdapter, ValidationError

from faucet_tui.connectors.kafka import formats
from faucet_tui.connectors.kafka.client_config import TopicName
from faucet_tui.connectors.kafka.format_config import RawStringFormat
from faucet_tui.connectors.kafka.sink_config import FixedTopic, KafkaSinkConfig
from faucet_tui.core.errors import RecordError
from faucet_tui.core.jsonpath import JsonPath
from faucet_tui.core.text import shorten
from faucet_tui.data.batch import Batch, Record
from faucet_tui.data.values import json_text

ANY_PARTITION = -1

_TOPIC_NAME = TypeAdapter[str](TopicName)
_FRAMING = 56
"""The most that the client and two Avro prefixes add to a message."""

Message = tuple[str, bytes, bytes | None, int]
"""Topic, value, key and partition, in the order that the client takes them."""


class Messages(NamedTuple):
    """A batch's messages, without any Avro prefix."""

    messages: list[Message]
    skipped: int = 0


class _NotFoundError(RecordError):
    """What `on_key_error` decides on."""


class Composer:
    """Reads any schema file when it is made."""

    def __init__(self, config: KafkaSinkConfig, max_bytes: int) -> None:
        self._config = config
        self._max_bytes = max_bytes
        self._topic = (
            config.topic.name if isinstance(config.topic, FixedTopic) else JsonPath(config.topic.path)
        )
        self._key_path = JsonPath(config.key_path) if config.key_path else None
        self._partition_path = JsonPath(config.partition_path) if config.partition_path else None
        self._values = formats.encoder(config.value_format, config.value_schema, "value_schema")
        self._keys = formats.encoder(config.key_format or RawStringFormat(), config.key_schema, "key_schema")
        # A whole record as a raw string is its JSON too.
        self._as_json = config.value_format.type in ("json", "raw_string")

    def compose(self, batch: Batch) -> Messages:
        lines = bytes(batch.json_lines()).split(b"\n")[:-1] if self._as_json else None
        messages: list[Message]
        if lines and isinstance(self._topic, str) and not (self._key_path or self._partition_path):
            messages = [(self._topic, line, None, ANY_PARTITION) for line in lines]
        else:
            messages = list(self._each(batch.records(), lines))
        for message in messages:
            self._require_room(message)
        return Messages(messages, batch.rows - len(messages))

    def prefixes(self, topic: str) -> tuple[bytes, bytes]:
        """What goes before the topic's values, and before its keys. This may ask a registry."""
        return self._values.prefix(f"{topic}-value"), self._keys.prefix(
            f"{topic}-key"
        ) if self._key_path else b""

    def close(self) -> None:
        self._values.close()
        self._keys.close()

    def _each(self, records: list[Record], lines: list[bytes] | None) -> Iterator[Message]:
        for index, record in enumerate(records):
            try:
                key, partition = self._key(record), self._partition(record)
                value = lines[index] if lines else self._values.encode(record)
                yield self._topic_of(record), value, key, partition
            except RecordError as error:
                if not (isinstance(error, _NotFoundError) and self._config.on_key_error == "skip"):
                    raise RecordError(str(error), _shown(record)) from None

    def _found(self, key: str, path: JsonPath | None, record: Record) -> Any:
        value = _only(key, path, record) if path else None
        if path and value is None and self._config.on_key_error != "round_robin":
            raise _NotFoundError(f"{key} {path.text} finds nothing in a record; mend it, or set on_key_error")
        return value

    def _key(self, record: Record) -> bytes | None:
        key = self._found("key_path", self._key_path, record)
        try:
            return None if key is None else self._keys.encode(key)
        except RecordError as error:
            raise RecordError(f"the key at {self._config.key_path}: {error}") from None

    def _partition(self, record: Record) -> int:
        number = self._found("partition_path", self._partition_path, record)
        if number is None:
            return ANY_PARTITION
        # Text is taken too, since every cell of a CSV file is.
        text = str(number)
        if not (text.isascii() and text.isdigit() and len(text) < 10):
            path = self._config.partition_path
            raise RecordError(f"partition_path {path} finds {shorten(text, 40)!r}, not a partition's number")
        return int(text)

    def _topic_of(self, record: Record) -> str:
        if isinstance(self._topic, str):
            return self._topic
        name = _only("the topic's path", self._topic, record)
        try:
            return _TOPIC_NAME.validate_python(name, strict=True)
        except ValidationError:
            found = "nothing" if name is None else shorten(repr(name), 60)
            raise RecordError(
                f"the topic's path {self._topic.text} finds {found}, not a topic's name"
            ) from None

    def _require_room(self, message: Message) -> None:
        topic, value, key, _ = message
        size = len(value) + len(key or b"") + _FRAMING
        if size > self._max_bytes:
            raise RecordError(
                f"a message for topic {topic} takes {size:,} bytes, and the limit is {self._max_bytes:,}; "
                "raise message.max.bytes in extra_client_config, and the topic's max.message.bytes",
                excerpt(value),
            )


def excerpt(value: bytes) -> str:
    return value[:4096].decode(errors="backslashreplace")


def _only(key: str, path: JsonPath, record: Record) -> Any:
    found = path.find(record)
    if len(found) > 1:
        raise RecordError(f"{key} {path.text} finds {len(found):,} values in a record, and must find one")
    return found[0] if found else None


def _shown(record: Record) -> str:
    try:
        return json_text(record)
    except RecordError:
        return repr(record)
