from collections.abc import Iterator, Mapping
from typing import Annotated, ClassVar, Literal

from pydantic import Field

from faucet_tui.connectors.kafka.client_config import KafkaConnection, Settings, TopicName
from faucet_tui.connectors.kafka.format_config import AvroFormat, ConfluentAvroFormat, Format, JsonFormat
from faucet_tui.core.blocks import Block, Mark, Problem, Seconds, Severity, Text
from faucet_tui.core.jsonpath import JsonPathText
from faucet_tui.data.configs import SinkConfig

_ACKS = "it decides when a message counts as written; use the key acks"
_ORDER = "it could change the order of messages; use the key max_in_flight"


class FixedTopic(Block):
    """One topic for every record."""

    type: Literal["fixed"] = "fixed"
    """`fixed`."""

    name: TopicName
    """The topic."""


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
    reserved: ClassVar[Mapping[str, str]] = {
        "acks": _ACKS,
        "request.required.acks": _ACKS,
        "delivery.report.only.error": "a batch counts as written only on all of its delivery reports",
        "enable.idempotence": "use the key idempotent",
        "max.in.flight": _ORDER,
        "max.in.flight.requests.per.connection": _ORDER,
        "queuing.strategy": "it would change the order of messages",
        "transactional.id": "transactions are not supported",
    }
    unsupported: ClassVar[Mapping[str, Severity]] = {
        "headers_path": "warning",
        "transactional_id_prefix": "error",
        "commit_token_topic": "error",
        "commit_token_topic_partitions": "error",
        "commit_token_topic_replication": "error",
    }

    topic: Annotated[
        FixedTopic | TopicFromPath,
        Field(discriminator="type", examples=[{"type": "fixed", "name": "orders-copy"}]),
    ]
    """Where messages go: `{type: fixed, name: orders}` or `{type: from_path, path: $.kind}`."""

    value_format: Format = JsonFormat()
    """How the record is written."""

    key_format: Format | None = None
    """How the key is written. Unset: text as it is, and anything else as JSON."""

    value_schema: Text | None = None
    """For `confluent_avro`: the schema's JSON, as text. It is registered as `<topic>-value`."""

    key_schema: Text | None = None
    """The same for keys, as `<topic>-key`."""

    key_path: Annotated[JsonPathText | None, Field(examples=["$.id"])] = None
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

    def own_settings(self) -> Settings:
        idempotent = self.acks == "all" and self.idempotent_producer is not False
        timeout_ms = round(self.message_timeout * 1000)
        return {
            "acks": "1" if self.acks == "leader" else "all",
            "enable.idempotence": str(idempotent).lower(),
            "max.in.flight": str(min(self.max_in_flight, 5 if idempotent else 1)),
            "compression.type": self.compression,
            "linger.ms": f"{self.linger * 1000:.3f}",
            "message.timeout.ms": str(timeout_ms),
            "message.max.bytes": "1000000",
            # Until this has passed the client hopes that a missing topic appears, and would report a timeout.
            "topic.metadata.propagation.max.ms": str(min(5000, timeout_ms // 4)),
        }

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
        if not self.client_settings()["message.max.bytes"].isdecimal():
            yield Problem(("extra_client_config", "message.max.bytes"), "write a whole number of bytes")
        if self.linger >= self.message_timeout:
            yield Problem(("linger",), "it must be shorter than message_timeout; a bare number is seconds")


def _format_problems(part: str, format: Format | None, schema: str | None) -> Iterator[Problem]:
    if isinstance(format, ConfluentAvroFormat) and schema is None:
        yield Problem((f"{part}_format",), f"confluent_avro needs `{part}_schema`", code="missing-key")
    if schema is not None and not (format and format.type.startswith("confluent_")):
        yield Problem((f"{part}_schema",), f"it is used only when {part}_format is confluent_avro")
    if isinstance(format, AvroFormat | ConfluentAvroFormat) and format.reader_schema:
        yield Problem((f"{part}_format", "reader_schema"), "only a source reads; remove it")
