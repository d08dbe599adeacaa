"""Sends records to Kafka."""

import logging
import threading

from faucet_tui.connectors.kafka.messages import Composer, Message, Messages
from faucet_tui.connectors.kafka.producing import Sender
from faucet_tui.connectors.kafka.sink_config import FixedTopic, KafkaSinkConfig
from faucet_tui.core.text import counted
from faucet_tui.data.batch import Batch
from faucet_tui.data.sink import Opening, Sink, Write

log = logging.getLogger(__name__)


class KafkaSink(Sink[Messages]):
    """Kafka cannot take back part of a write, so a retry may repeat messages. It never loses one."""

    def __init__(self, config: KafkaSinkConfig) -> None:
        self._config = config
        self._interrupted = threading.Event()
        self._sender: Sender | None = None
        self._composer: Composer | None = None

    def open(self, opening: Opening) -> None:
        self._may_create = opening.may_create
        topic = self._config.topic.name if isinstance(self._config.topic, FixedTopic) else None
        max_bytes = int(self._config.client_settings()["message.max.bytes"])
        self._composer = self._composer or Composer(self._config, max_bytes)
        # The producer outlives a failed check, so that a slow connection is there for the next try.
        self._connected().check(topic)
        if topic:
            self._composer.prefixes(topic)

    def prepare(self, batch: Batch) -> Messages:
        assert self._composer
        return self._composer.compose(batch)

    def write(self, write: Write[Messages]) -> None:
        self._interrupted.clear()
        if messages := self._with_prefixes([each for parcel in write.parcels for each in parcel.messages]):
            try:
                self._connected().send(messages)
            except BaseException:
                self._drop_sender()
                raise
        if skipped := sum(parcel.skipped for parcel in write.parcels):
            log.warning(
                "left out %s with no key or partition, as on_key_error says", counted(skipped, "record")
            )

    def interrupt(self, lane: int) -> None:
        self._interrupted.set()

    def close(self) -> None:
        self._drop_sender()
        if self._composer:
            self._composer.close()

    def _with_prefixes(self, messages: list[Message]) -> list[Message]:
        assert self._composer
        prefixes = {topic: self._composer.prefixes(topic) for topic in {message[0] for message in messages}}
        if not any(map(any, prefixes.values())):
            return messages
        return [
            (topic, prefixes[topic][0] + value, None if key is None else prefixes[topic][1] + key, partition)
            for topic, value, key, partition in messages
        ]

    def _connected(self) -> Sender:
        self._sender = self._sender or Sender(self._config, self._interrupted, may_create=self._may_create)
        return self._sender

    def _drop_sender(self) -> None:
        sender, self._sender = self._sender, None
        if sender:
            sender.close()
