import re
from collections.abc import Iterator, Mapping
from typing import Annotated, ClassVar, Literal

from pydantic import BeforeValidator, Field

from faucet_tui.connectors.kafka.client_config import KafkaConnection
from faucet_tui.connectors.kafka.format_config import AvroFormat, ConfluentAvroFormat, Format, JsonFormat
from faucet_tui.core.blocks import Block, Extra, Mark, Problem, Severity, Text
from faucet_tui.core.durations import parse_duration
from faucet_tui.core.jsonpath import JsonPathText
from faucet_tui.data.configs import SinkConfig

TOPIC_NAME = re.compile(r"(?!\.\.?\Z)[A-Za-z0-9._-]{1,249}")
TOPIC_RULE = "a topic's name is 1 to 249 letters, digits, dots, hyphens and underscores"

_USE_ACKS = (("all", "-1"), "it would let a message be lost after its batch is committed; use the key `acks`")
_GUARDED: Mapping[str, tuple[tuple[str, ...], str]] = {
    "acks": _USE_ACKS,
    "request.required.acks": _USE_ACKS,
    "delivery.report.only.error": (("false",), "a batch is committed only on all of its delivery reports"),
    "enable.idempotence": ((), "use the key `idempotent`"),
    "max.in.flight": ((), "it could change the order of messages; use the key `max_in_flight`"),
    "max.in.flight.requests.per.connection": (
        (),
        "it could change the order of messages; use the key `max_in_flight`",
    ),
    "queuing.strategy": (("fifo",), "it would change the order of messages"),
    "transactional.id": ((), "transactions are not supported"),
}
"""Client settings with the only values that they may be given, and why."""


def _seconds(value: object) -> object:
    return parse_duration(value) if isinstance(value, str) and value[-1:].isalpha() else value


Seconds = Annotated[float, BeforeValidator(_seconds, json_schema_input_type=str | float)]


class FixedTopic(Block):
    """One topic for every record."""

    type: Literal["fixed"] = "fixed"
    """`fixed`."""

    name: Text
    """The topic."""

    def problems(self) -> Iterator[Problem]:
        if not TOPIC_NAME.fullmatch(self.name):
            yield Problem(("name",), TOPIC_RULE, code="invalid-value")


class TopicFromPath(Block):
    """Each record names its own topic."""

    type: Literal["from_path"] = "from_path"
    """`from_path`."""

    path: JsonPathText
    """A JSONPath to the topic's name, such as `$.kind`."""


class KafkaSinkConfig(KafkaConnection, SinkConfig):
    """Sends each record to Kafka as the value of one message."""

    type_name = "kafka"
    implementation = "faucet_tui.connectors.kafka.sink:KafkaSink"
    extra = Extra("kafka", "confluent_kafka")
    unsupported: ClassVar[Mapping[str, Severity]] = {
        "headers_path": "warning",
        "transactional_id_prefix": "error",
        "commit_token_topic": "error",
        "commit_token_topic_partitions": "error",
        "commit_token_topic_replication": "error",
    }

    topic: Annotated[FixedTopic | TopicFromPath, Field(discriminator="type")]
    """Where messages go: `{type: fixed, name: orders}` or `{type: from_path, path: $.kind}`."""

    value_format: Format = JsonFormat()
    """How the record is written."""

    key_format: Format | None = None
    """How the key is written. Unset: text as it is, and anything else as JSON."""

    value_schema: Text | None = None
    """For `confluent_avro`: the schema's JSON, as text. It is registered as `<topic>-value`."""

    key_schema: Text | None = None
    """The same for keys, as `<topic>-key`."""

    key_path: JsonPathText | None = None
    """A JSONPath to the message's key, such as `$.id`. Unset: messages have no key."""

    partition_path: JsonPathText | None = None
    """A JSONPath to the number of the partition. Unset: the key chooses it."""

    on_key_error: Literal["fail", "skip", "round_robin"] = "fail"
    """For a record where one of those paths finds nothing: fail its batch, drop it, or send it without."""

    compression: Annotated[Literal["none", "gzip", "snappy", "lz4", "zstd"], Mark.TUNING] = "none"
    """How messages are compressed."""

    acks: Annotated[Literal["all", "leader", "none"], Mark.TUNING] = "all"
    """Which replicas must have a message before it counts as written. `none` is refused."""

    idempotent_producer: Annotated[bool | None, Field(alias="idempotent"), Mark.TUNING] = None
    """Whether the broker drops what the client sends twice. It needs `acks: all`, and is then on."""

    linger: Annotated[Seconds, Field(ge=0, le=900), Mark.TUNING] = 0.005
    """How long a message may wait for others to travel with: seconds, or such as `5ms`."""

    message_timeout: Annotated[Seconds, Field(ge=0.01, le=86_400), Mark.TUNING] = 30
    """How long a message may go undelivered before its batch is tried again."""

    max_in_flight: Annotated[int, Field(ge=1), Mark.TUNING] = 100
    """The most open requests to a broker. To keep order, 5 are used at most, or 1 if not `idempotent`."""

    queue_full_backoff: Annotated[Seconds, Field(ge=0, le=60), Mark.TUNING] = 0.1
    """How long to wait for room when the client's queue is full."""

    queue_full_max_retries: Annotated[int, Field(ge=0), Mark.TUNING] = 3
    """After this many such waits for one message, the whole queue is delivered first."""

    @property
    def deduplicates(self) -> bool:
        return self.acks == "all" and self.idempotent_producer is not False

    def describe(self) -> str:
        topic = self.topic.name if isinstance(self.topic, FixedTopic) else self.topic.path
        return f"kafka {self.brokers} {topic}"

    def problems(self) -> Iterator[Problem]:
        yield from super().problems()
        yield from self._delivery_problems()
        yield from _format_problems("value", self.value_format, self.value_schema)
        yield from _format_problems("key", self.key_format, self.key_schema)
        if self.value_format.type == "bytes":
            yield Problem(("value_format",), "the whole record is the value, and is not bytes; use json")
        if self.key_format and not self.key_path:
            yield Problem(("key_format",), "messages have no key without `key_path`", "warning")

    def _delivery_problems(self) -> Iterator[Problem]:
        if self.acks == "none":
            yield Problem(("acks",), "with none, a lost message would count as written; use all")
        elif self.acks == "leader" and self.idempotent_producer:
            yield Problem(("idempotent",), "it needs `acks: all`")
        elif self.acks == "leader":
            yield Problem(
                ("acks",), "with leader, messages are lost if that broker fails; use all", "warning"
            )
        if self.linger >= self.message_timeout:
            yield Problem(("linger",), "it must be shorter than message_timeout; a bare number is seconds")
        for name, value in self.extra_client_config.items():
            allowed, reason = _GUARDED.get(name.removeprefix("topic."), (None, ""))
            if allowed is not None and str(value).lower() not in allowed:
                yield Problem(("extra_client_config", name), f"it cannot be set here: {reason}")


def _format_problems(part: str, format: Format | None, schema: str | None) -> Iterator[Problem]:
    if isinstance(format, ConfluentAvroFormat) and schema is None:
        yield Problem((f"{part}_format",), f"confluent_avro needs `{part}_schema`", code="missing")
    if schema is not None and not (format and format.type.startswith("confluent_")):
        yield Problem((f"{part}_schema",), f"it is used only when {part}_format is confluent_avro")
    if isinstance(format, AvroFormat | ConfluentAvroFormat) and format.reader_schema:
        yield Problem((f"{part}_format", "reader_schema"), "only a source reads; remove it")
