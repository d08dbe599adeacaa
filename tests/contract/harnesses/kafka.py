from tests.contract.harness import SourceHarness
from tests.support.kafka import running_broker


class KafkaBetweenTimes(SourceHarness):
    def __init__(self, request):
        super().__init__(request)
        self.kafka = running_broker(request)
        self.topic = self.kafka.name("contract")

    def keys(self):
        return {
            "brokers": self.kafka.brokers,
            "topics": [self.topic],
            "unwrap": True,
            "start_time": "2020-01-01T00:00:00Z",
            "poll_timeout": "5ms",
        }

    def stock(self, records):
        self.kafka.topic(2, name=self.topic)
        self.kafka.produce(self.topic, records, partitions=2)
        return records
