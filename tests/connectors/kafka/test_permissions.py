"""A user whom the broker's ACLs refuse is told so, and is not left waiting."""

import pytest

from faucet_tui.core.errors import FaucetError
from faucet_tui.data.json_batch import JsonBatch
from faucet_tui.plugin.testing.driver import write_all
from tests.support.kafka import ON_BROKER, PASSWORD, USER, kafka_fixture  # noqa: F401
from tests.support.kafka_runs import finished, source_keys

pytestmark = [ON_BROKER, pytest.mark.thorough]


def login(kafka):
    auth = {"type": "sasl_plain", "config": {"username": USER, "password": PASSWORD}}
    return {"brokers": kafka.addresses["SASL_PLAINTEXT"], "auth": auth}


def stocked(kafka):
    topic = kafka.topic()
    kafka.produce(topic, [{"id": 1}])
    return topic


@pytest.mark.parametrize("allowed", ["DESCRIBE", "ALTER_CONFIGS"], ids=["seen", "hidden"])
@pytest.mark.parametrize("keys", [{}, {"start_time": "2020-01-01T00:00:00Z"}], ids=["group", "times"])
def test_a_topic_that_may_not_be_read_fails_the_run(kafka, allowed, keys):
    topic = stocked(kafka)
    kafka.allow_only(allowed, "TOPIC", topic)
    outcome, records = finished(source_keys(kafka, topic, **login(kafka), **keys))
    assert (outcome.state, records) == ("failed", [])
    assert topic in outcome.error
    assert "authorization failed" in outcome.error


def test_a_group_that_may_not_be_joined_fails_the_run(kafka):
    group = kafka.name("group")
    kafka.allow_only("DESCRIBE", "GROUP", group)
    outcome, records = finished(source_keys(kafka, stocked(kafka), **login(kafka), group_id=group))
    assert (outcome.state, records) == ("failed", [])
    assert "Group authorization failed" in outcome.error


def test_a_read_between_times_needs_no_right_to_the_group(kafka):
    group = kafka.name("group")
    kafka.allow_only("DELETE", "GROUP", group)
    keys = source_keys(
        kafka, stocked(kafka), **login(kafka), group_id=group, start_time="2020-01-01T00:00:00Z"
    )
    outcome, records = finished(keys)
    assert (outcome.error, len(records)) == (None, 1)


@pytest.mark.parametrize("allowed", ["READ", "ALTER_CONFIGS"], ids=["seen", "hidden"])
def test_a_topic_that_may_not_be_written_is_a_permanent_error(kafka, allowed):
    topic = kafka.topic()
    kafka.allow_only(allowed, "TOPIC", topic)
    keys = {**login(kafka), "topic": {"type": "fixed", "name": topic}}
    with pytest.raises(FaucetError, match="allow this user to write to the topic") as error:
        write_all("kafka", JsonBatch.from_records([{"id": 1}]), **keys)
    assert error.type is FaucetError
    assert kafka.messages(topic) == []
