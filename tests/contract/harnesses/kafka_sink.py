from tests.contract.harness import SinkHarness
from tests.contract.harnesses.jsonl import parse
from tests.support.mock_kafka import MockCluster


class KafkaSink(SinkHarness):
    type_name = "kafka"

    def __init__(self, request):
        super().__init__(request)
        self.cluster = MockCluster()
        request.addfinalizer(self.cluster.stop)

    def keys(self):
        # Order holds within a partition, and this partitioner sends all messages without a key to one.
        one_partition = {"partitioner": "consistent", "sticky.partitioning.linger.ms": 0}
        return {
            "brokers": self.cluster.brokers,
            "topic": {"type": "fixed", "name": "notes"},
            "extra_client_config": one_partition,
        }

    def read(self):
        return parse(b"\n".join(message.value() for message in self.cluster.messages("notes")))
