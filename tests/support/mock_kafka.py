"""librdkafka's mock cluster: one broker on loopback, which makes topics of four partitions on demand."""

from contextlib import closing

from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition

_QUIET = {"enable.metrics.push": False, "log_level": 0}


class MockCluster:
    def __init__(self):
        self._owner = Producer({**_QUIET, "test.mock.num.brokers": 1})
        (broker,) = self._owner.list_topics(timeout=30).brokers.values()
        self.brokers = f"{broker.host}:{broker.port}"

    def stop(self):
        self._owner = None

    def messages(self, topic):
        """Every message in a topic now, by partition and offset."""
        settings = {"group.id": "unused", "enable.auto.commit": False, "enable.partition.eof": True}
        settings |= {**_QUIET, "bootstrap.servers": self.brokers, "fetch.wait.max.ms": 1}
        unread = set(self._owner.list_topics(topic, 30).topics[topic].partitions)
        found = []
        with closing(Consumer(settings)) as consumer:
            consumer.list_topics(topic, 30)
            consumer.assign([TopicPartition(topic, number, OFFSET_BEGINNING) for number in unread])
            while unread:
                message = consumer.poll(30)
                if message.error():
                    unread.discard(message.partition())
                else:
                    found.append(message)
        return sorted(found, key=lambda message: (message.partition(), message.offset()))
