from collections.abc import Iterator, Mapping
from datetime import UTC, date, datetime
from typing import Annotated, ClassVar, Literal

from pydantic import BeforeValidator, Field

from faucet_tui.connectors.kafka.client_config import KafkaConnection, Settings, TopicName
from faucet_tui.connectors.kafka.format_config import Format, JsonFormat
from faucet_tui.connectors.kafka.sink_config import KafkaSinkConfig
from faucet_tui.core.blocks import Mark, Problem, Seconds, Text
from faucet_tui.data.configs import SourceConfig

__all__ = ["KafkaSinkConfig", "KafkaSourceConfig"]

_LONGEST_FETCH = 0.1
"""A partition that is resumed has to wait out the fetch that is open for the others."""

_COMMITS = "an offset is committed only once its message is written; checkpoint.interval says how often"
_REBALANCES = "a partition is drained before it moves, which needs the classic, cooperative-sticky protocol"


def _moment(value: object) -> datetime:
    text = value.isoformat() if isinstance(value, date) else str(value)
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        moment = None
    if moment is None or moment.tzinfo is None:
        raise ValueError("must be a time with its zone, such as 2026-06-01T00:00:00Z or ${backfill.start}")
    if moment < datetime.fromtimestamp(0, UTC):
        raise ValueError("must not be before 1970, where Kafka's timestamps begin")
    return moment


Moment = Annotated[datetime, BeforeValidator(_moment, json_schema_input_type=str)]


class KafkaSourceConfig(KafkaConnection, SourceConfig):
    """Reads topics as a member of a consumer group, or between two times."""

    type_name = "kafka"
    implementation = "faucet_tui.connectors.kafka.source:KafkaSource"
    reserved: ClassVar[Mapping[str, str]] = {
        "enable.auto.commit": _COMMITS,
        "auto.commit.enable": _COMMITS,
        "auto.commit.interval.ms": _COMMITS,
        "enable.auto.offset.store": _COMMITS,
        "auto.offset.reset": "it would skip deleted messages unseen; use the key auto_offset_reset",
        "enable.partition.eof": "it is how a partition is known to be read to its end",
        "group.id": "use the key group_id",
        "group.protocol": _REBALANCES,
        "partition.assignment.strategy": _REBALANCES,
    }

    topics: Annotated[list[TopicName], Field(min_length=1, examples=[["orders"]])]
    """The topics to read."""

    group_id: Annotated[Text | None, Field(examples=["orders-reader"])] = None
    """The consumer group, which holds the offsets. Not used with `start_time` or `end_time`."""

    value_format: Format = JsonFormat()
    """How values are encoded."""

    key_format: Format | None = None
    """How keys are encoded. Unset: as text."""

    unwrap: Annotated[bool, Field(examples=[True])] = False
    """Emit each value alone, without its key, topic, partition, offset, timestamp and headers."""

    auto_offset_reset: Annotated[Literal["latest", "earliest"], Mark.TUNING, Field(examples=["earliest"])] = (
        "latest"
    )
    """Where to start in a partition for which the group has no offset."""

    start_time: Moment | None = None
    """Read from the first message at or after this time, outside any group, and end."""

    end_time: Moment | None = None
    """Read up to the first message at or after this time, outside any group, and end."""

    max_messages: Annotated[int | None, Field(ge=1), Mark.TUNING] = None
    """End the run after this many messages."""

    idle_timeout: Annotated[Annotated[Seconds, Field(gt=0)] | None, Mark.TUNING] = None
    """End the run once everything is read and no message has come for this long."""

    startup_timeout: Annotated[Seconds, Mark.TUNING] = 30.0
    """Fail if no broker has answered after this long. 0: for as long as retries go on."""

    poll_timeout: Annotated[Seconds, Field(ge=0.001), Mark.TUNING] = 1.0
    """The longest that a broker holds a fetch while it has no messages. Above 0.1, it counts as 0.1."""

    session_timeout: Annotated[Seconds, Field(ge=1, le=3600), Mark.TUNING] = 30.0
    """How long after a member dies the group gives its partitions to the others."""

    on_decode_error: Annotated[Literal["fail", "skip"], Mark.TUNING] = "fail"
    """What a message that cannot be decoded does: stall its partition, or get logged and left out."""

    on_missing_offsets: Annotated[Literal["fail", "skip"], Mark.TUNING] = "fail"
    """What to do when unread messages were deleted: end the run, or go on from the earliest that is left."""

    @property
    def by_time(self) -> bool:
        return self.start_time is not None or self.end_time is not None

    @property
    def endless(self) -> bool:
        return not self.by_time and self.max_messages is None and self.idle_timeout is None

    @property
    def continues(self) -> bool:
        return not self.by_time

    @property
    def shared(self) -> bool:
        return not self.by_time

    def describe(self) -> str:
        return f"kafka {','.join(self.topics)}"

    def own_settings(self) -> Settings:
        session_ms = round(self.session_timeout * 1000)
        return {
            # The client wants a group's name even where it joins none.
            "group.id": self.group_id or "faucet-tui",
            "group.protocol": "classic",
            "partition.assignment.strategy": "cooperative-sticky",
            "enable.auto.commit": "false",
            "enable.auto.offset.store": "false",
            "auto.offset.reset": "error",
            "enable.partition.eof": "true",
            "allow.auto.create.topics": "false",
            "isolation.level": "read_committed",
            # A broker serves its files unchecked, so only the client can see that one has been damaged.
            "check.crcs": "true",
            "session.timeout.ms": str(session_ms),
            "heartbeat.interval.ms": str(min(1000, session_ms // 4)),
            "max.poll.interval.ms": str(max(300_000, session_ms)),
            "fetch.wait.max.ms": str(round(min(self.poll_timeout, _LONGEST_FETCH) * 1000)),
            "fetch.queue.backoff.ms": "10",
            # Half of this is also the pause between the first connections. It doubles with each failure.
            "reconnect.backoff.ms": "20",
            "queued.max.messages.kbytes": "2048",
            "queued.min.messages": "10000",
            "topic.metadata.refresh.interval.ms": "30000",
        }

    def problems(self) -> Iterator[Problem]:
        yield from super().problems()
        if not self.by_time and self.group_id is None:
            message = "group_id is needed, unless start_time or end_time bounds the read"
            yield Problem(("group_id",), message, code="missing-key")
        if self.start_time and self.end_time and self.start_time >= self.end_time:
            yield Problem(("end_time",), "end_time must be after start_time")
        for key in ("max_messages", "idle_timeout"):
            if self.by_time and getattr(self, key) is not None:
                message = f"{key} is ignored, as a read between times ends when all of it is read"
                yield Problem((key,), message, "warning")
        if self.unwrap and self.value_format.type in ("raw_string", "bytes"):
            yield Problem(("unwrap",), f"unwrap needs values that are objects, not {self.value_format.type}")
        for index, topic in enumerate(self.topics):
            if topic in self.topics[:index]:
                yield Problem(("topics", index), f"{topic} is listed twice")
