"""spate's sinks."""

import re
from collections.abc import Iterator
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from faucet_tui.config.spate.blocks import Count, Name, OneOf, Period, lacking, refused
from faucet_tui.config.spate.delivery import Delivery, Queue
from faucet_tui.connectors.clickhouse.config import ServerUrl, Timeouts
from faucet_tui.core.blocks import Block, Duration, Mark, Problem, Size

_OWNED_PROPERTIES = {
    "bootstrap.servers metadata.broker.list": "use brokers",
    "statistics.interval.ms": "use statistics_interval",
    "delivery.timeout.ms message.timeout.ms": "use delivery_timeout",
    "message.max.bytes": "use max_message_bytes",
    "acks request.required.acks enable.idempotence delivery.report.only.error enable.gapless.guarantee": (
        "a message counts as written only once every replica has it, so remove it"
    ),
    "transactional.id": "the sink uses no transactions, so remove it",
}
_OWNED_SETTINGS = {
    "insert_deduplication_token insert_deduplicate wait_end_of_query": "the sink decides it, so remove it"
}


class KafkaSink(Delivery):
    """Writes each row as a message."""

    brokers: Name
    """Where to find the cluster: `host:port`, with commas between several."""

    topic: Name
    """The topic to write."""

    shards: Count = 1
    """Has no effect here."""

    delivery_timeout: Period = 30.0
    """How long a message may wait for its delivery report."""

    max_message_bytes: Annotated[Size, Field(ge=1000, le=1_000_000_000)] = 1_000_000
    """The largest message."""

    statistics_interval: Duration = 5.0
    """Has no effect here."""

    compression: Literal["none", "gzip", "snappy", "lz4", "zstd"] | None = None
    """How messages are compressed."""

    rdkafka: dict[str, str] = Field(default_factory=dict)
    """librdkafka's properties."""

    def problems(self) -> Iterator[Problem]:
        yield from refused("rdkafka", self.rdkafka, _OWNED_PROPERTIES)
        if self.compression:
            reasons = {"compression.codec compression.type": "compression is set too, so remove one"}
            yield from refused("rdkafka", self.rdkafka, reasons)


def _compression(text: str) -> str:
    if not re.fullmatch(r"lz4|off|none|zstd(:([1-9]|1[0-9]|2[0-2]))?", text):
        raise ValueError("must be lz4, off, none, zstd, or zstd:1 to zstd:22")
    return text


class Shard(Block):
    """Servers that hold the same rows."""

    replicas: Annotated[list[ServerUrl], Field(min_length=1)]
    """Their HTTP addresses. Each is tried in turn when one fails."""

    weight: Count = 1
    """Its share of the rows."""


class DistributedCheck(Block):
    """spate's check that it shards rows as a Distributed table does. Has no effect on one shard."""

    cluster: Name
    """The cluster's name."""

    table: Name
    """The Distributed table."""

    sharding_key: str | None = None
    """The column that it shards by."""

    sharding_expr: str | None = None
    """The expression that it shards by."""

    endpoint: ServerUrl | None = None
    """The server to ask."""

    def problems(self) -> Iterator[Problem]:
        if (self.sharding_key is None) == (self.sharding_expr is None):
            yield Problem((), "needs one of sharding_key and sharding_expr")


class ClickhouseSink(Delivery):
    """Inserts rows into a table."""

    table: Name
    """The table, or `database.table`. It must exist."""

    columns: Annotated[list[Name], Field(min_length=1)]
    """The columns to fill, each from the field of its name."""

    shards: Annotated[list[Shard], Field(min_length=1)]
    """The servers. Only one shard is supported."""

    database: str | None = None
    """The table's database. Unset: `default`."""

    user: str | None = None
    """Whom to sign in as."""

    password: Annotated[str | None, Mark.SECRET] = None
    """That user's password."""

    settings: dict[str, str] = Field(default_factory=dict)
    """ClickHouse settings for each insert."""

    timeouts: Timeouts | None = None
    """How long to wait for ClickHouse before an insert is tried again."""

    compression: Annotated[str, AfterValidator(_compression)] = "lz4"
    """How inserts are compressed: lz4, zstd, off or none. A level, as in `zstd:3`, has no effect here."""

    format: Literal["rowbinary", "native"] = "rowbinary"
    """Has no effect here."""

    validate_schema: Literal["off", "names", "full"] = "off"
    """Has no effect here."""

    distributed_check: DistributedCheck | None = None
    """Has no effect on one shard."""

    def problems(self) -> Iterator[Problem]:
        yield from refused("settings", self.settings, _OWNED_SETTINGS)
        seen = set()
        for at, column in enumerate(self.columns):
            if column in seen:
                yield Problem(("columns", at), f"{column!r} is listed twice; remove one")
            seen.add(column)
        if len(self.shards) > 1:
            yield lacking(("shards",), "writing to several shards", "name one, and a Distributed table on it")


class Sink(OneOf, Delivery):
    """What is written."""

    types = ("kafka", "clickhouse")

    kafka: KafkaSink | None = None
    """A Kafka topic."""

    clickhouse: ClickhouseSink | None = None
    """A ClickHouse table."""

    queue: Queue | None = None
    """What may wait for a sink in spate. Has no effect here."""

    def problems(self) -> Iterator[Problem]:
        yield from super().problems()
        for name in Delivery.model_fields:
            if getattr(self, name) and getattr(self.kafka or self.clickhouse, name, None):
                yield Problem((name,), f"{name} is also set inside the sink's type; remove one")
