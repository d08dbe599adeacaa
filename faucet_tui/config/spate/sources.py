"""spate's sources and deserializers."""

from collections.abc import Iterator, Mapping
from typing import Annotated, ClassVar, Literal

from pydantic import Field

from faucet_tui.config.spate.blocks import Name, OneOf, lacking, refused
from faucet_tui.connectors.datagen.config import DatagenSourceConfig
from faucet_tui.connectors.kafka.format_config import AvroSchema
from faucet_tui.core.blocks import Block, Duration, Mark, Problem, Severity

_OWNED = {
    "bootstrap.servers metadata.broker.list": "use brokers",
    "group.id": "use group_id",
    "statistics.interval.ms": "use statistics_interval",
    "enable.auto.commit auto.commit.enable auto.commit.interval.ms enable.auto.offset.store": (
        "offsets are committed as watermarks advance, so remove it"
    ),
    "enable.partition.eof group.protocol": "the source decides it, so remove it",
}
OFFSET_RESETS = {
    **dict.fromkeys(("earliest", "smallest", "beginning"), "earliest"),
    **dict.fromkeys(("latest", "largest", "end"), "latest"),
}
# For each mode, the key that it needs and those that it refuses.
_AVRO_KEYS = {
    "confluent": ("registry", ("schema",)),
    "raw": ("schema", ("registry", "prewarm_subjects")),
    "single_object": ("schema", ("registry", "prewarm_subjects", "reader_schema")),
}


class KafkaSource(Block):
    """Reads a topic as a member of a consumer group."""

    brokers: Name
    """Where to find the cluster: `host:port`, with commas between several."""

    topic: Name
    """The topic to read."""

    group_id: Name
    """The consumer group, which keeps the offsets."""

    commit_interval: Duration = 5.0
    """Has no effect here: offsets are committed every `checkpoint.interval`."""

    startup_timeout: Duration = 30.0
    """How long the cluster may take to answer at the start. `0s`: no limit."""

    assignment_timeout: Duration = 300.0
    """Has no effect here: a member waits for partitions as long as it runs."""

    statistics_interval: Duration = 5.0
    """Has no effect here."""

    rdkafka: dict[str, str] = Field(default_factory=dict)
    """librdkafka's properties. A new group starts at the end unless `auto.offset.reset` is `earliest`."""

    @property
    def offset_reset(self) -> str:
        return self.rdkafka.get(self._reset_key, "latest").lower()

    @property
    def _reset_key(self) -> str:
        return "auto.offset.reset" if "auto.offset.reset" in self.rdkafka else "topic.auto.offset.reset"

    def problems(self) -> Iterator[Problem]:
        yield from refused("rdkafka", self.rdkafka, _OWNED)
        keys = ("rdkafka", self._reset_key)
        if self.offset_reset == "error":
            yield lacking(keys, f"{self._reset_key} error", "use earliest or latest")
        elif self.offset_reset not in OFFSET_RESETS:
            yield Problem(keys, f"{self._reset_key} must be earliest or latest", code="invalid-value")
        if "cooperative" in self.rdkafka.get(strategy := "partition.assignment.strategy", ""):
            yield Problem(("rdkafka", strategy), "spate refuses cooperative assignment; remove it")


class Source(OneOf):
    """What is read."""

    types = ("kafka", "datagen")
    unsupported: ClassVar[Mapping[str, Severity]] = dict.fromkeys(("s3", "memory"), "error")

    kafka: KafkaSource | None = None
    """A Kafka topic."""

    datagen: DatagenSourceConfig | None = None
    """A shop's made-up orders, payments and refunds."""


class Json(Block):
    """Each message holds JSON."""

    framing: Literal["single", "ndjson", "array"] = "single"
    """How records lie in a message. Only `single`, one record a message, is supported."""

    on_error: Literal["skip", "fail"] = "skip"
    """What a message that is not JSON does: it is logged and skipped, or it stalls its partition."""

    reject_duplicate_keys: bool = False
    """Whether an object with a key twice is an error. Only `false` is supported."""

    def problems(self) -> Iterator[Problem]:
        if self.framing != "single":
            yield lacking(("framing",), f"framing {self.framing}", "each message must hold one record")
        if self.reject_duplicate_keys:
            yield lacking(("reject_duplicate_keys",), "reject_duplicate_keys", "remove it to run without it")


class Registry(Block):
    """A Confluent schema registry."""

    url: Name
    """Its address."""

    username: str | None = None
    """For basic authentication."""

    password: Annotated[str | None, Mark.SECRET] = None
    """For basic authentication."""

    def problems(self) -> Iterator[Problem]:
        if self.password and not self.username:
            yield Problem(("password",), "password needs a username beside it")


class Avro(Block):
    """Each message holds an Avro record. One that cannot be decoded is logged and skipped."""

    mode: Literal["confluent", "raw", "single_object"] = "confluent"
    """How a message names its schema: by its id in a registry, not at all, or by its fingerprint."""

    registry: Registry | None = None
    """Where schemas are looked up."""

    prewarm_subjects: list[str] = Field(default_factory=list)
    """Has no effect here: a schema is fetched when a message first names it."""

    negative_cache_ttl: Duration = 30.0
    """Has no effect here."""

    writer_schema: AvroSchema | None = Field(default=None, alias="schema")
    """The schema of every message, for the modes that have no registry."""

    reader_schema: AvroSchema | None = None
    """A schema to convert each record to."""

    def problems(self) -> Iterator[Problem]:
        needed, unwanted = _AVRO_KEYS[self.mode]
        written = {
            "registry": self.registry,
            "prewarm_subjects": self.prewarm_subjects,
            "schema": self.writer_schema,
            "reader_schema": self.reader_schema,
        }
        if not written[needed]:
            yield Problem((), f"mode {self.mode} needs {needed!r}", code="missing-key")
        for key in filter(written.get, unwanted):
            yield Problem((key,), f"{key} does not go with mode {self.mode}; remove it")


class Deserializer(OneOf):
    """How a message becomes a row."""

    types = ("json", "avro")

    json_: Json | None = Field(default=None, alias="json")
    """Each message holds JSON."""

    avro: Avro | None = None
    """Each message holds an Avro record."""
