"""One producer: sends messages, counts their delivery reports, and sorts their errors (rule 4)."""

import logging
import threading
import time
from collections.abc import Sequence
from typing import Any

from confluent_kafka import KafkaError, KafkaException, Producer

from faucet_tui.connectors.kafka.messages import ANY_PARTITION, Message, excerpt
from faucet_tui.connectors.kafka.sink_config import KafkaSinkConfig
from faucet_tui.core.errors import FaucetError, RecordError, TransientError
from faucet_tui.core.text import counted

log = logging.getLogger(__name__)

_STEP = 0.1
"""Seconds between looks at whether a wait was interrupted."""
_CONNECT_WITHIN = 3.0

_LOGIN = (KafkaError._AUTHENTICATION, KafkaError.SASL_AUTHENTICATION_FAILED)
_NO_TOPIC = (KafkaError.UNKNOWN_TOPIC_OR_PART, KafkaError._UNKNOWN_TOPIC)
_TOO_LARGE = (KafkaError.MSG_SIZE_TOO_LARGE, KafkaError.RECORD_LIST_TOO_LARGE)
_PASSING = (
    KafkaError._MSG_TIMED_OUT,
    KafkaError._TIMED_OUT,
    KafkaError._TIMED_OUT_QUEUE,
    KafkaError._TRANSPORT,
    KafkaError._ALL_BROKERS_DOWN,
    KafkaError._RESOLVE,
    KafkaError.BROKER_NOT_AVAILABLE,
    KafkaError.KAFKA_STORAGE_ERROR,
    KafkaError.LEADER_NOT_AVAILABLE,
    KafkaError.NETWORK_EXCEPTION,
    KafkaError.NOT_ENOUGH_REPLICAS,
    KafkaError.NOT_ENOUGH_REPLICAS_AFTER_APPEND,
    KafkaError.NOT_LEADER_FOR_PARTITION,
    KafkaError.REQUEST_TIMED_OUT,
    KafkaError.THROTTLING_QUOTA_EXCEEDED,
    # The producer's own state is lost. The next try has a new producer.
    KafkaError._FATAL,
    KafkaError.OUT_OF_ORDER_SEQUENCE_NUMBER,
    KafkaError.UNKNOWN_PRODUCER_ID,
)
_ADVICE = {
    **dict.fromkeys(_LOGIN, "check auth"),
    **dict.fromkeys(_NO_TOPIC, "create the topic, or mend its name"),
    **dict.fromkeys(
        _TOO_LARGE, "raise the topic's max.message.bytes, or lower batch.size in extra_client_config"
    ),
    KafkaError.TOPIC_AUTHORIZATION_FAILED: "allow this user to write to the topic",
    KafkaError.CLUSTER_AUTHORIZATION_FAILED: "allow this user idempotent writes, or set idempotent: false",
    KafkaError._UNKNOWN_PARTITION: "the topic has no such partition; check partition_path",
    KafkaError.INVALID_RECORD: "if the topic is compacted, set key_path",
    KafkaError._SSL: "check the certificates in auth",
}


class _Reports:
    """What the client has called back with. It holds no client, so that one can be freed at once."""

    def __init__(self) -> None:
        self.delivered = 0
        self.failed: list[tuple[KafkaError, Message]] = []
        self.trouble: KafkaError | None = None

    def on_delivery(self, error: KafkaError | None, sent: Any) -> None:
        if error is None:
            self.delivered += 1
        else:
            self.failed.append((error, (sent.topic(), sent.value() or b"", None, sent.partition())))

    def on_error(self, error: KafkaError) -> None:
        if error.code() != KafkaError._ALL_BROKERS_DOWN:  # That one follows the errors that say why.
            self.trouble = error


class Sender:
    """Close it when `send` fails, so that nothing of a failed write is sent behind its retry."""

    def __init__(self, config: KafkaSinkConfig, interrupted: threading.Event, *, may_create: bool) -> None:
        self._config = config
        self._interrupted = interrupted
        self._reports = _Reports()
        settings: dict[str, Any] = {
            "allow.auto.create.topics": may_create,
            # An outage is reported once, by the write that it fails, and not for each try to connect.
            "log_level": 2,
            **config.client_settings(),
            "on_delivery": self._reports.on_delivery,
            "error_cb": self._reports.on_error,
            "logger": log,
        }
        try:
            self._producer = Producer(settings)
        except (KafkaException, TypeError, ValueError) as error:
            reason = error.args[0].str() if isinstance(error, KafkaException) else error
            raise FaucetError(f"Kafka's client refuses auth or extra_client_config: {reason}") from None

    def check(self, topic: str | None) -> None:
        """Require a broker that lets us in, and the topic."""
        deadline = time.monotonic() + min(_CONNECT_WITHIN, self._config.message_timeout)
        while error := self._look_up(topic):
            # A topic that the broker creates on demand is unknown at first.
            if time.monotonic() >= deadline or self._cause(error).code() in _LOGIN:
                raise self._error(error, topic)
            self._interrupted.wait(_STEP)
            self._heed_interrupt(topic)

    def send(self, messages: Sequence[Message]) -> None:
        """Return only when the broker has confirmed every one (rule 1)."""
        reports, sent = self._reports, 0
        reports.delivered, reports.trouble = 0, None
        for message in messages:
            try:
                self._produce(message, sent)
            except KafkaException as error:
                reports.failed.append((error.args[0], message))
                raise self._failure() from None
            sent += 1
        self._await(sent, messages[0][0])

    def close(self) -> None:
        self._producer.purge(blocking=False)
        self._producer.poll(0)
        del self._producer

    def _look_up(self, topic: str | None) -> KafkaError | None:
        try:
            found = self._producer.list_topics(
                topic, timeout=min(_CONNECT_WITHIN, self._config.message_timeout)
            )
        except KafkaException as failure:
            error: KafkaError = failure.args[0]
            return error
        finally:
            self._producer.poll(0)
        self._reports.trouble = None
        return found.topics[topic].error if topic else None

    def _produce(self, message: Message, sent: int) -> None:
        waits = 0
        while True:
            try:
                return self._producer.produce(*message)
            except BufferError:
                if self._reports.delivered == sent:
                    raise RecordError(
                        f"a message for topic {message[0]} is larger than the client's whole queue; "
                        "raise queue.buffering.max.kbytes in extra_client_config",
                        excerpt(message[1]),
                    ) from None
            if waits < self._config.queue_full_max_retries:
                self._producer.poll(self._config.queue_full_backoff)
                self._heed(message[0])
            else:
                self._await(sent, message[0])
            waits += 1

    def _await(self, count: int, topic: str) -> None:
        while self._reports.delivered < count:
            self._heed(topic)
            self._producer.flush(_STEP)

    def _heed(self, topic: str) -> None:
        if self._reports.failed:
            raise self._failure()
        self._heed_interrupt(topic)

    def _heed_interrupt(self, topic: str | None) -> None:
        if self._interrupted.is_set():
            raise TransientError(f"{self._place(topic)}: interrupted while waiting{self._last_trouble()}")

    def _failure(self) -> FaucetError:
        """A lasting error comes first, since it often makes the messages behind it fail too."""
        failed = self._reports.failed
        error = next((error for error, _ in failed if error.code() not in _PASSING), failed[0][0])
        alike = [message for other, message in failed if other.code() == error.code()]
        topic, value, _, partition = max(alike, key=lambda message: len(message[1]))
        if error.code() == KafkaError._UNKNOWN_PARTITION and partition != ANY_PARTITION:
            return RecordError(str(self._error(error, f"{topic}, partition {partition}")), excerpt(value))
        if error.code() in _TOO_LARGE:
            # The broker judges a whole request, in which one message may or may not be to blame.
            said = (
                f"{self._error(error, topic)} (the largest value refused has {counted(len(value), 'byte')})"
            )
            return RecordError(said, excerpt(value)) if len(alike) == 1 else FaucetError(said)
        return self._error(error, topic)

    def _cause(self, error: KafkaError) -> KafkaError:
        """A refused login or certificate shows only as a timeout, and in the client's last complaint."""
        trouble = self._reports.trouble
        if error.code() in _PASSING and trouble is not None:
            untrusted = trouble.code() == KafkaError._SSL and "certificate" in trouble.str()
            if untrusted or trouble.code() in _LOGIN:
                return trouble
        return error

    def _error(self, error: KafkaError, topic: str | None) -> FaucetError:
        error = self._cause(error)
        said = f"{self._place(topic)}: {error.str().removeprefix('Local: ')}"
        if error.code() in _PASSING:
            return TransientError(said + self._last_trouble())
        return FaucetError(f"{said}; {_ADVICE[error.code()]}" if error.code() in _ADVICE else said)

    def _place(self, topic: str | None) -> str:
        return f"cannot write to {f'topic {topic}' if topic else 'Kafka'} at {self._config.brokers}"

    def _last_trouble(self) -> str:
        trouble = self._reports.trouble
        return "" if trouble is None else f"; the last error was: {trouble.str()}"
