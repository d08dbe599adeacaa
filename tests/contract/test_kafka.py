import pytest

from faucet_tui.plugin.testing import SourceContract
from tests.support.kafka import running_broker


class TestKafkaBetweenTimes(SourceContract):
    type_name = "kafka"

    @pytest.fixture(autouse=True)
    def set_up(self, request):
        self.kafka = running_broker(request)
        self.topic = self.kafka.name("contract")

    def config(self):
        return {
            "brokers": self.kafka.brokers,
            "topics": [self.topic],
            "unwrap": True,
            "start_time": "2020-01-01T00:00:00Z",
            "poll_timeout": "5ms",
        }

    def seed(self, records):
        self.kafka.topic(2, name=self.topic)
        self.kafka.produce(self.topic, records, partitions=2)
        return records
