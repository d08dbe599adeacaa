"""A real Kafka broker on loopback, as the `kafka` fixture. Mark its tests with `ON_BROKER`."""

import itertools
import json
import os
import shutil
import signal
import socket
import subprocess
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from tests.support.processes import wait_until
from tests.support.servers import free_port, missing

ON_BROKER = pytest.mark.xdist_group("kafka")
USER, PASSWORD = "reader", "correct-horse-battery"

_JARS = Path(__file__).parents[2] / ".servers" / "kafka"
_JAVA = (
    "java",
    "-Xmx384m",
    "-Xshare:auto",
    "-XX:+UseSerialGC",
    "-XX:TieredStopAtLevel=1",
    "-cp",
    f"{_JARS}/*",
)
# The shell's input closes however pytest ends, even by SIGKILL, and the broker goes with it.
_TIED_TO_INPUT = ("sh", "-c", '"$@" & echo $! > "$0"; read _; kill -9 $!; wait')
_LISTENERS = ("PLAINTEXT", "SASL_PLAINTEXT", "SSL", "SASL_SSL", "CONTROLLER")
_RUNNING = pytest.StashKey()
_LOGIN = "org.apache.kafka.common.security"


def messages_in(settings, topic):
    """Every message in a topic now, by partition and offset."""
    from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition

    reading = {"group.id": "unused", "enable.auto.commit": False, "enable.partition.eof": True}
    with closing(Consumer({**settings, **reading, "fetch.wait.max.ms": 5})) as consumer:
        unread = set(consumer.list_topics(topic, 30).topics[topic].partitions)
        consumer.assign([TopicPartition(topic, number, OFFSET_BEGINNING) for number in unread])
        found = []
        while unread:
            message = consumer.poll(30)
            if message.error():
                unread.discard(message.partition())
            else:
                found.append(message)
    return sorted(found, key=lambda message: (message.partition(), message.offset()))


class Broker:
    """One KRaft node. `brokers` needs no login; `addresses` has one for each security protocol.

    `certificate` and `key` are the broker's own, its authority's, and a client's that it accepts.
    """

    def __init__(self, folder):
        self._folder = folder
        self._numbers = itertools.count()
        self.addresses = {name: f"127.0.0.1:{free_port()}" for name in _LISTENERS}
        self.brokers = self.addresses["PLAINTEXT"]
        self.certificate, self.key = folder / "certificate.pem", folder / "key.pem"
        self.settings = {"bootstrap.servers": self.brokers, "enable.metrics.push": False, "log_level": 0}

    def start(self):
        properties = self._configure()
        scram = f"SCRAM-SHA-512=[name={USER},password={PASSWORD}]"
        storage = ["kafka.tools.StorageTool", "format", "-t", "A" * 21 + "g", "-c", properties, "-S", scram]
        subprocess.run([*_JAVA, *storage], check=True, capture_output=True)
        self.revive()

    def revive(self):
        """Start on the data that is there."""
        from confluent_kafka.admin import AdminClient

        with (self._folder / "broker.log").open("a") as log:
            server = [*_JAVA, "kafka.Kafka", self._folder / "server.properties"]
            command = [*_TIED_TO_INPUT, self._folder / "pid", *server]
            # A session of its own: a group with a stopped member is sent SIGHUP when its shell goes.
            self._process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=log, stderr=log, start_new_session=True
            )
        try:
            wait_until(self._listening, 120)
            self.admin = AdminClient(self.settings)
            wait_until(lambda: self.admin.list_topics(timeout=60).brokers)
            wait_until(self._coordinating)
        except BaseException:
            self.stop()
            raise

    def kill(self):
        self.admin = None
        if self._process.returncode is None:
            self._process.communicate()

    @contextmanager
    def down(self):
        self.kill()
        try:
            yield
        finally:
            self.revive()

    @contextmanager
    def frozen(self):
        """Connections stay open and new ones are accepted, but nothing is answered."""
        pid = int((self._folder / "pid").read_text())
        os.kill(pid, signal.SIGSTOP)
        try:
            yield
        finally:
            os.kill(pid, signal.SIGCONT)
            wait_until(self._coordinating, 120)

    def segment(self, topic):
        """The file that holds the messages of a topic's first partition."""
        return self._folder / "data" / f"{topic}-0" / f"{0:020}.log"

    def stop(self):
        self.kill()
        shutil.rmtree(self._folder / "data")

    def name(self, stem):
        """A name for a topic or a group that no other test has."""
        return f"{stem}-{next(self._numbers)}"

    def topic(self, partitions=1, config=None, name=None):
        """Create a topic, and give its name once every partition takes messages."""
        from confluent_kafka.admin import NewTopic

        name = name or self.name("topic")
        self.admin.create_topics([NewTopic(name, partitions, 1, config=config or {})])[name].result()
        wait_until(lambda: self.is_ready(name, partitions))
        return name

    def allow_only(self, operation, resource, name):
        """Leave USER one operation on a TOPIC or a GROUP. Clients with no login may still do anything."""
        from confluent_kafka.admin import AclBinding, AclBindingFilter

        rule = (resource, name, "LITERAL", f"User:{USER}", "*", operation, "ALLOW")
        for created in self.admin.create_acls([AclBinding(*rule)]).values():
            created.result()
        wait_until(lambda: self.admin.describe_acls(AclBindingFilter(*rule)).result())

    def producer(self, **settings):
        from confluent_kafka import Producer

        return Producer({**self.settings, "enable.idempotence": False, "max.in.flight": 1, **settings})

    def produce(self, topic, values, partitions=1, **message):
        """Send values to the first `partitions` in turn. All but bytes and None are sent as JSON."""
        failures = []
        producer = self.producer(
            **{"delivery.report.only.error": True, "on_delivery": lambda error, _: failures.append(error)}
        )
        for index, value in enumerate(values):
            payload = value if isinstance(value, bytes | None) else json.dumps(value).encode()
            producer.produce(topic, payload, **{"partition": index % partitions, **message})
            if index % 50_000 == 49_999:
                producer.flush(60)
        assert (producer.flush(60), failures) == (0, [])

    def messages(self, topic):
        return messages_in(self.settings, topic)

    def committed(self, group):
        """A group's offsets, by `topic:N`."""
        from confluent_kafka import ConsumerGroupTopicPartitions

        asked = self.admin.list_consumer_group_offsets([ConsumerGroupTopicPartitions(group)])
        found = asked[group].result().topic_partitions
        return {f"{each.topic}:{each.partition}": each.offset for each in found if each.offset >= 0}

    def members(self, group):
        """The partitions of each member of a group, by the member's id."""
        described = self.admin.describe_consumer_groups([group])[group].result()
        return {
            member.member_id: [
                f"{each.topic}:{each.partition}" for each in member.assignment.topic_partitions
            ]
            for member in described.members
        }

    def _listening(self):
        host, _, port = self.brokers.partition(":")
        with socket.socket() as probe:
            return probe.connect_ex((host, int(port))) == 0

    def _coordinating(self):
        """Asked through a consumer, as the admin client crashes on a coordinator that is not ready."""
        from confluent_kafka import Consumer, KafkaException, TopicPartition

        settings = {**self.settings, "group.id": "unused", "retry.backoff.ms": 10}
        with closing(Consumer(settings)) as consumer:
            try:
                return not consumer.committed([TopicPartition("unused", 0)], 5)[0].error
            except KafkaException:
                return False

    def is_ready(self, topic, partitions):
        from confluent_kafka import KafkaException, TopicPartition
        from confluent_kafka.admin import OffsetSpec

        asked = {TopicPartition(topic, number): OffsetSpec.latest() for number in range(partitions)}
        try:
            if len(self.admin.list_topics(topic, 30).topics[topic].partitions) < partitions:
                return False
            return all(future.result().offset >= 0 for future in self.admin.list_offsets(asked).values())
        except KafkaException:
            return False

    def _configure(self):
        request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
        files = ["-keyout", self.key, "-out", self.certificate]
        subprocess.run(["openssl", *request.split(), *files], check=True, capture_output=True)
        store = self._folder / "store.pem"
        store.write_text(self.key.read_text() + self.certificate.read_text())
        properties = {
            "process.roles": "broker,controller",
            "node.id": 1,
            "controller.quorum.voters": f"1@{self.addresses['CONTROLLER']}",
            "controller.listener.names": "CONTROLLER",
            "listeners": ",".join(f"{name}://{address}" for name, address in self.addresses.items()),
            "listener.security.protocol.map": ",".join(
                f"{name}:{name.replace('CONTROLLER', 'PLAINTEXT')}" for name in _LISTENERS
            ),
            "log.dirs": self._folder / "data",
            "auto.create.topics.enable": "false",
            "num.network.threads": 1,
            "num.io.threads": 2,
            "offsets.topic.num.partitions": 1,
            "offsets.topic.replication.factor": 1,
            "transaction.state.log.num.partitions": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "group.initial.rebalance.delay.ms": 0,
            "group.min.session.timeout.ms": 1000,
            "log.retention.ms": -1,
            "log.cleaner.backoff.ms": 100,
            "log.cleaner.dedupe.buffer.size": 2**21,
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": store,
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": self.certificate,
            "listener.name.ssl.ssl.client.auth": "required",
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "allow.everyone.if.no.acl.found": "true",
            "super.users": "User:ANONYMOUS",
            "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-512",
        }
        for listener in ("listener.name.sasl_plaintext", "listener.name.sasl_ssl"):
            plain = f'{_LOGIN}.plain.PlainLoginModule required user_{USER}="{PASSWORD}";'
            properties[f"{listener}.plain.sasl.jaas.config"] = plain
            properties[f"{listener}.scram-sha-512.sasl.jaas.config"] = (
                f"{_LOGIN}.scram.ScramLoginModule required;"
            )
        path = self._folder / "server.properties"
        path.write_text("".join(f"{key}={value}\n" for key, value in properties.items()))
        return path


def running_broker(request):
    """The session's one broker, started by the first test that needs it."""
    stash = request.config.stash
    if _RUNNING not in stash:
        if not any(_JARS.glob("kafka_*.jar")) or not all(map(shutil.which, ("java", "openssl"))):
            missing("no Kafka broker: install Java, Maven and openssl, then run `make servers`")
        broker = Broker(request.getfixturevalue("tmp_path_factory").mktemp("kafka"))
        broker.start()
        request.config.add_cleanup(broker.stop)
        stash[_RUNNING] = broker
    return stash[_RUNNING]


@pytest.fixture(name="kafka")
def kafka_fixture(request):
    """Import this into a test module or a conftest to have the fixture `kafka`."""
    return running_broker(request)
