"""librdkafka's mock cluster: one broker on loopback, which makes topics of four partitions on demand.

Only its C interface can make it answer with an error.
"""

from ctypes import CDLL, byref, c_char_p, c_int, c_size_t, c_void_p, create_string_buffer

from confluent_kafka import Producer, cimpl

from tests.support.kafka import messages_in

OFFSET_FETCH = 9

_QUIET = {"enable.metrics.push": "false", "log_level": "0"}
_LIBRARY = CDLL(cimpl.__file__)


def _call(name, *arguments):
    function = getattr(_LIBRARY, f"rd_kafka_{name}")
    function.restype = c_void_p
    return c_void_p(function(*arguments))


class MockCluster:
    def __init__(self):
        settings, error = _call("conf_new"), (create_string_buffer(256), c_size_t(256))
        for key, value in _QUIET.items():
            _call("conf_set", settings, key.encode(), value.encode(), *error)
        self._owner = _call("new", 0, settings, *error)
        self._cluster = _call("mock_cluster_new", self._owner, 1)
        self.brokers = c_char_p(_call("mock_cluster_bootstraps", self._cluster).value).value.decode()
        self._settings = {**_QUIET, "bootstrap.servers": self.brokers}

    def stop(self):
        if self._owner:
            _call("mock_cluster_destroy", self._cluster)
            _call("destroy", self._owner)
        self._owner = None

    def refuse_next(self, request, code):
        _call("mock_push_request_errors_array", self._cluster, request, c_size_t(1), byref(c_int(code)))

    def produce(self, topic, payloads):
        producer = Producer(self._settings)
        for payload in payloads:
            producer.produce(topic, payload, partition=0)
        assert producer.flush(30) == 0

    def messages(self, topic):
        return messages_in({**self._settings, "allow.auto.create.topics": True}, topic)
