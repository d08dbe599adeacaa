"""A consumer group feeding Postgres, through all that happens to one in a bad week."""

import json
import signal
import subprocess
from pathlib import Path

import pytest

from faucet_tui.control.runs import list_runs
from faucet_tui.core.resources import bundled
from tests.support.kafka import ON_BROKER, kafka_fixture  # noqa: F401
from tests.support.postgres import postgres, postgres_url, sql  # noqa: F401
from tests.support.processes import wait_until
from tests.support.soak import scale

pytestmark = [ON_BROKER, pytest.mark.timeout(scale(120, 900))]

CONFIG = Path("group.json")


@pytest.fixture
def pipeline(kafka, postgres_url, monkeypatch):  # noqa: F811
    def configure(partitions, **checkpoint):
        topic, group = kafka.topic(partitions), kafka.name("group")
        monkeypatch.setenv("WAREHOUSE", postgres_url)
        source = {
            "brokers": kafka.brokers,
            "topics": [topic],
            "group_id": group,
            "auto_offset_reset": "earliest",
            "session_timeout": scale(2, 6),
            "unwrap": True,
        }
        sink = {
            "connection_url": "${secret:WAREHOUSE}",
            "table_name": "t",
            "write_mode": "upsert",
            "key": ["id"],
        }
        ends = {"source": {"type": "kafka", "config": source}, "sink": {"type": "postgres", "config": sink}}
        CONFIG.write_text(json.dumps({"pipeline": ends, "checkpoint": {"interval": "200ms", **checkpoint}}))
        sql(postgres_url, "CREATE TABLE t (id bigint PRIMARY KEY, note text)")
        return topic, group, postgres_url

    return configure


def shares():
    """How many partitions each live worker has, by its process."""
    return {run.pid: len(run.progress.partitions) for run in list_runs(CONFIG) if run.progress.live}


@pytest.mark.thorough
def test_no_message_is_lost_to_a_kill_a_stop_a_new_member_and_a_restart(kafka, postgres, pipeline, start):  # noqa: F811
    topic, group, url = pipeline(12)
    total = scale(12_000, 1_000_000)
    waves = iter(range(0, total, total // 5))

    def wave():
        first = next(waves)
        kafka.produce(
            topic, ({"id": n, "note": f"message {n}"} for n in range(first, first + total // 5)), 12
        )

    def member():
        return start("run", CONFIG, stderr=subprocess.DEVNULL)

    wave()
    killed, stopped = member(), member()
    wait_until(lambda: shares() == {killed.pid: 6, stopped.pid: 6})
    wave()
    killed.kill()
    wait_until(lambda: shares() == {stopped.pid: 12})
    newcomer = member()
    wave()
    wait_until(lambda: shares() == {stopped.pid: 6, newcomer.pid: 6})
    wave()
    stopped.terminate()
    assert stopped.wait() == 0
    wave()
    postgres.restart("immediate")
    wait_until(lambda: sum(kafka.committed(group).values()) == total, scale(60, 600))
    assert shares() == {newcomer.pid: 12}
    assert sql(url, "SELECT count(*), min(id), max(id) FROM t WHERE note = 'message ' || id") == [
        (total, 0, total - 1)
    ]


@pytest.mark.thorough
def test_a_dropped_table_stalls_then_fails_and_no_offset_passes_unwritten_data(kafka, pipeline, start):
    topic, group, url = pipeline(3, stalled_fail_after="1s")
    kafka.produce(topic, ({"id": n} for n in range(30)), 3)
    worker = start("run", CONFIG)
    wait_until(lambda: sum(kafka.committed(group).values()) == 30)
    sql(url, "DROP TABLE t")
    kafka.produce(topic, ({"id": n} for n in range(30, 60)), 3)
    assert worker.wait() == 1
    [run] = list_runs(CONFIG)
    assert "stalled at offset 10" in run.progress.error
    assert max(one.stalled_s or 0 for one in run.progress.partitions) >= 1
    assert list(kafka.committed(group).values()) == [10, 10, 10]

    assert start("run", CONFIG).wait() == 1
    assert list_runs(CONFIG)[0].progress.remedies == ["--restart"]


def produce(kafka, topic, ids, partitions=1):
    kafka.produce(topic, [{"id": number} for number in ids], partitions)


def has_rows(url, count, table="t"):
    return sql(url, f"SELECT count(*) FROM {table}") == [(count,)]


def test_the_sample_streams_a_topic_into_a_table_that_it_creates(kafka, postgres_url, start):  # noqa: F811
    text = (bundled("sample_configs") / "kafka_to_postgres.yaml").read_text()
    text = text.replace("localhost:9092", kafka.brokers)
    Path("sample.yaml").write_text(text.replace("postgres://localhost:5432/shop", postgres_url))
    produce(kafka, kafka.topic(2, name="orders"), range(10), 2)
    worker = start("run", "sample.yaml")
    made = "SELECT 1 WHERE to_regclass('orders') IS NOT NULL"
    wait_until(lambda: sql(postgres_url, made) and has_rows(postgres_url, 10, "orders"))
    worker.terminate()
    assert worker.wait() == 0, worker.stderr.read()
    assert kafka.committed("orders-to-postgres") == {"orders:0": 5, "orders:1": 5}


@pytest.mark.thorough
@pytest.mark.parametrize("told_to_stop", [False, True])
def test_a_member_that_wakes_after_its_session_commits_nothing(kafka, pipeline, start, told_to_stop):
    topic, group, url = pipeline(1, interval="1h")
    produce(kafka, topic, range(10))
    frozen = start("run", CONFIG)
    wait_until(lambda: has_rows(url, 10))
    frozen.send_signal(signal.SIGSTOP)
    produce(kafka, topic, range(10, 20))
    heir = start("run", CONFIG)
    wait_until(lambda: has_rows(url, 20))
    heir.terminate()
    assert (heir.wait(), kafka.committed(group)) == (0, {f"{topic}:0": 20})

    if told_to_stop:
        frozen.terminate()
    frozen.send_signal(signal.SIGCONT)
    if not told_to_stop:
        produce(kafka, topic, [20])
        wait_until(lambda: has_rows(url, 21))
        assert kafka.committed(group) == {f"{topic}:0": 20}
        frozen.terminate()
    frozen.communicate()
    assert kafka.committed(group) == {f"{topic}:0": 20 if told_to_stop else 21}


@pytest.mark.soak
def test_a_run_outlives_a_crash_of_its_broker(kafka, pipeline, start):
    topic, group, url = pipeline(3)
    produce(kafka, topic, range(300_000), 3)
    worker = start("run", CONFIG)
    wait_until(lambda: not has_rows(url, 0))
    kafka.kill()
    try:
        wait_until(lambda: "no answer from" in (list_runs(CONFIG)[0].progress.error or ""))
    finally:
        kafka.revive()
    wait_until(lambda: kafka.is_ready(topic, 3))
    produce(kafka, topic, range(300_000, 300_300), 3)
    wait_until(lambda: has_rows(url, 300_300), 120)
    worker.terminate()
    _, log = worker.communicate()
    assert (worker.returncode, sum(kafka.committed(group).values())) == (0, 300_300), log
