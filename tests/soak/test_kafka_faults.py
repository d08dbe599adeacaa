"""A broker that freezes, dies or loses data. Each ends in recovery or in one clear error."""

import json
import os
import signal
from pathlib import Path

import pytest

from faucet_tui.control.runs import list_runs
from tests.support.kafka import ON_BROKER, kafka_fixture  # noqa: F401
from tests.support.kafka_runs import source_keys
from tests.support.processes import wait_until

pytestmark = [ON_BROKER, pytest.mark.timeout(600)]


class Ends:
    """Two pipelines: one reads a topic into a file, and one follows a file into another topic."""

    def __init__(self, kafka, start):
        self._kafka, self._start = kafka, start
        self.read_from, self.sent_to = kafka.topic(2), kafka.topic(2)

    def reader(self, session_timeout=4, **blocks):
        keys = source_keys(self._kafka, self.read_from, unwrap=True, session_timeout=session_timeout)
        return self._run("reader", ("kafka", keys), ("jsonl", {"path": "out.jsonl", "append": True}), blocks)

    def sender(self, **blocks):
        topic = {"type": "fixed", "name": self.sent_to}
        keys = {"brokers": self._kafka.brokers, "topic": topic, "message_timeout": 3}
        return self._run("sender", ("jsonl", {"path": "in.jsonl", "follow": True}), ("kafka", keys), blocks)

    def produce(self, ids):
        self._kafka.produce(self.read_from, [{"id": number} for number in ids], 2)

    def append(self, ids):
        with Path("in.jsonl").open("a") as file:
            file.write("".join(f'{{"id":{number}}}\n' for number in ids))

    def read(self):
        lines = Path("out.jsonl").read_text().split("\n")[:-1] if Path("out.jsonl").exists() else []
        return {json.loads(line)["id"] for line in lines}

    def sent(self):
        return {json.loads(message.value())["id"] for message in self._kafka.messages(self.sent_to)}

    def await_all(self, count):
        wait_until(lambda: self.read() == set(range(count)), 120)
        wait_until(lambda: self.sent() == set(range(count)), 120)

    def await_commit(self, count):
        wait_until(lambda: sum(self._kafka.committed(self.read_from).values()) == count, 120)

    def partitions(self, name):
        return [each for run in list_runs(Path(f"{name}.json")) for each in run.progress.partitions]

    def complains(self, name):
        """Whether the run's status names the broker in its error."""
        runs = [run.progress for run in list_runs(Path(f"{name}.json"))]
        return any(
            self._kafka.brokers in (each.error or "") for run in runs for each in (run, *run.partitions)
        )

    def _run(self, name, source, sink, blocks):
        ends = {
            end: {"type": kind, "config": keys} for end, (kind, keys) in (("source", source), ("sink", sink))
        }
        config = {"name": name, "pipeline": ends, "checkpoint": {"interval": "200ms"}, **blocks}
        Path(f"{name}.json").write_text(json.dumps(config))
        return self._start("run", f"{name}.json")


@pytest.fixture
def ends(kafka, start):
    ends = Ends(kafka, start)
    ends.produce(range(100))
    ends.append(range(100))
    return ends


def ending(process):
    _, said = process.communicate(timeout=120)
    assert "Traceback" not in said
    assert "[thrd:" not in said, "the client's own log would flood the run's"
    return process.returncode, said


@pytest.mark.thorough
@pytest.mark.parametrize("fault", ["frozen", pytest.param("down", marks=pytest.mark.soak)])
def test_both_ends_say_that_the_broker_is_away_and_resume_when_it_is_back(kafka, ends, fault):
    patient = {"retry": {"max_attempts": 1000, "base_ms": 100, "max_ms": 1000}}
    reader, sender = ends.reader(), ends.sender(resilience=patient)
    ends.await_all(100)
    ends.await_commit(100)  # The client would hold on to a commit, and its partitions, until it is answered.
    with getattr(kafka, fault)():
        ends.append(range(100, 200))
        wait_until(lambda: ends.complains("sender"), 120)
        wait_until(lambda: not ends.partitions("reader"), 120)  # Its session has lapsed.
        wait_until(lambda: ends.complains("reader"), 120)
    wait_until(lambda: kafka.is_ready(ends.read_from, 2), 120)
    ends.produce(range(100, 200))
    ends.await_all(200)
    ends.await_commit(200)
    for process in (reader, sender):
        process.terminate()
        assert ending(process)[0] == 0


@pytest.mark.soak
@pytest.mark.parametrize("fault", ["frozen", "down"])
def test_a_commit_that_falls_due_while_the_broker_is_away_is_made_up_for(kafka, ends, fault):
    reader = ends.reader(checkpoint={"interval": "3s"})
    wait_until(lambda: ends.read() == set(range(100)), 120)
    with getattr(kafka, fault)():
        wait_until(lambda: ends.complains("reader"), 120)
    wait_until(lambda: kafka.is_ready(ends.read_from, 2), 120)
    ends.produce(range(100, 200))
    ends.await_commit(200)
    assert ends.read() == set(range(200))
    reader.terminate()
    assert ending(reader)[0] == 0


@pytest.mark.soak
@pytest.mark.thorough
@pytest.mark.parametrize("fault", ["frozen", "down"])
def test_a_broker_that_stays_away_is_reported_and_the_next_runs_miss_nothing(kafka, ends, fault):
    reader = ends.reader(checkpoint={"interval": "1h"})
    sender = ends.sender(resilience={"retry": {"max_attempts": 2}}, checkpoint={"stalled_fail_after": "1s"})
    ends.await_all(100)
    with getattr(kafka, fault)():
        ends.append(range(100, 200))
        reader.terminate()
        (read_code, reader_said), (send_code, sender_said) = ending(reader), ending(sender)
    # Whichever comes first: the deadline of the last commit, or the end of the member's session.
    assert {1: "the last commit failed", 0: "what was not committed is read again"}[read_code] in reader_said
    assert send_code == 1
    assert f"cannot write to topic {ends.sent_to} at {kafka.brokers}" in sender_said.splitlines()[-1]
    wait_until(lambda: kafka.is_ready(ends.read_from, 2), 120)
    ends.produce(range(100, 200))
    ends.reader(), ends.sender()
    ends.await_all(200)


@pytest.mark.soak
@pytest.mark.thorough
def test_offsets_that_a_broker_lost_and_gave_out_again_are_not_passed_over(kafka, start):
    ends = Ends(kafka, start)
    topic = ends.read_from
    kafka.produce(topic, [{"id": 0}])
    kept = kafka.segment(topic).stat().st_size
    kafka.produce(topic, [{"id": 1}, {"id": 2}])
    # A member that the group drops starts again from a bare offset, which cannot be checked.
    reader = ends.reader(session_timeout=600)
    wait_until(lambda: ends.read() == {0, 1, 2})
    reader.send_signal(signal.SIGSTOP)
    with kafka.down():
        os.truncate(kafka.segment(topic), kept)
    wait_until(lambda: kafka.is_ready(topic, 2), 120)
    kafka.produce(topic, [{"id": number} for number in range(3, 9)])
    reader.send_signal(signal.SIGCONT)
    code, said = ending(reader)
    assert code == 1
    assert f"{topic}:0: the brokers lost offsets 1–2" in said.splitlines()[-1]
