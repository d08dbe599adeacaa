import pytest

from faucet_tui.plugin.testing import SinkContract
from tests.contract.test_jsonl import parse
from tests.support.mock_kafka import MockCluster


class TestKafkaSink(SinkContract):
    type_name = "kafka"

    @pytest.fixture(autouse=True)
    def set_up(self):
        self.cluster = MockCluster()
        yield
        self.cluster.stop()

    def config(self):
        # Order holds within a partition, and this partitioner sends all messages without a key to one.
        one_partition = {"partitioner": "consistent", "sticky.partitioning.linger.ms": 0}
        return {
            "brokers": self.cluster.brokers,
            "topic": {"type": "fixed", "name": "notes"},
            "extra_client_config": one_partition,
        }

    def read(self):
        return parse(b"\n".join(message.value() for message in self.cluster.messages("notes")))
