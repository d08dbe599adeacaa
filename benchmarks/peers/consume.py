"""Takes COUNT messages' values from Kafka and does nothing with them. Prints how many there were."""

import sys
from contextlib import closing

from confluent_kafka import Consumer

brokers, topic, group, count = sys.argv[1:]
settings = {
    "bootstrap.servers": brokers,
    "group.id": group,
    "auto.offset.reset": "earliest",
    "enable.metrics.push": False,
    # By default, fetching rests for a second whenever the queue is full, and leaving waits for a fetch.
    "fetch.queue.backoff.ms": 10,
    "fetch.wait.max.ms": 100,
}
taken = 0
with closing(Consumer(settings)) as consumer:
    consumer.subscribe([topic])
    while (left := int(count) - taken) and (messages := consumer.consume(min(left, 10_000), 60)):
        taken += len([message.value() for message in messages])
print(taken)
