"""What the tail shows of a record at each stage, and what the stages count."""

import json

import pytest

from faucet_tui.core import secrets
from faucet_tui.core.errors import FaucetError, RecordError
from faucet_tui.data.json_batch import JsonBatch
from faucet_tui.engine.payload import Preparer
from faucet_tui.engine.tail import LONGEST_RECORD, SeenBatch, TailSampler
from faucet_tui.transforms.chain import chain
from faucet_tui.transforms.registry import config_model
from tests.engine.simulation import World
from tests.engine.test_rules import failing

EMAIL = "ada@example.com"
HASH = ("hash", {"fields": ["email"]})


def transform_of(steps):
    return chain([config_model(name).model_validate(keys) for name, keys in steps])


def tail(steps, records, stage):
    seen = SeenBatch(0, "p", JsonBatch.from_records(records), 0, read_at=0.0)
    return TailSampler(transform_of(steps)).sample(stage, [seen], 0.0)


def shown(steps, records, stage):
    return [json.loads(one.text) for one in tail(steps, records, stage).records]


def test_each_stage_shows_the_records_that_leave_it():
    steps = [("filter", {"path": "n", "op": "ne", "value": 1}), ("set", {"values": {"m": 0}})]
    last = [{"n": 2, "m": 0}]
    stages = [shown(steps, [{"n": 1}, {"n": 2}], stage) for stage in range(4)]
    assert stages == [[{"n": 1}, {"n": 2}], [{"n": 2}], last, last]
    assert tail(steps, [{"n": 1}], 1).note == "none of the latest records got this far"


@pytest.mark.parametrize(
    ("record", "steps"),
    [
        ({"email": EMAIL}, [HASH]),
        ({"email": {EMAIL: []}}, [("redact", {"fields": ["email"]})]),
        ({"mail": EMAIL}, [("rename_field", {"fields": {"mail": "email"}}), HASH]),
        ({"EMAIL": EMAIL}, [("keys_case", {"mode": "snake"}), HASH]),
        ({"raw_email": EMAIL}, [("rename_keys", {"pattern": "^raw_", "replacement": ""}), HASH]),
        ({"to": {"email": EMAIL}}, [("flatten", {}), ("hash", {"fields": ["to__email"]})]),
        ({"to": [{"email": EMAIL}] * 2}, [("explode", {"path": "to", "prefix": ""}), HASH]),
        ({"email": EMAIL, "to": []}, [("explode", {"path": "to", "on_missing": "drop"}), HASH]),
        ({"email": EMAIL}, [("filter", {"path": "id", "op": "eq", "value": 0}), HASH]),
        ({"email": EMAIL}, [("hash", {"fields": ["email"], "into": "h"}), ("drop", {"fields": ["email"]})]),
        (
            {"to": json.dumps({"email": EMAIL})},
            [("cast", {"fields": {"to": "json"}}), ("flatten", {}), ("hash", {"fields": ["to__email"]})],
        ),
    ],
)
def test_a_covered_value_shows_at_no_stage_and_the_others_do(record, steps):
    stages = [shown(steps, [{"id": 7, **record}], stage) for stage in range(len(steps) + 2)]
    assert EMAIL not in json.dumps(stages)
    assert stages[0][0]["id"] == 7


@pytest.mark.parametrize(
    ("record", "steps"),
    [
        ({"mail": EMAIL}, [("sql", {"query": "SELECT mail AS email FROM batch"}), HASH]),
        ({"Email": EMAIL}, [HASH]),
    ],
)
def test_every_value_is_hidden_where_the_covered_one_cannot_be_traced(record, steps):
    assert shown(steps, [record], 0) == [dict.fromkeys(record, "***")]


def test_secrets_are_scrubbed_before_a_value_is_shortened():
    secrets.register("hunter2-hunter2")
    secrets.register("12345678")
    [record] = shown([], [{"a": "x" * 190 + "hunter2-hunter2", "hunter2-hunter2": [12345678]}], 0)
    assert record == {"a": "x" * 190 + "***", "***": ["***"]}


def test_a_huge_record_is_shortened_to_valid_json():
    [record] = tail([], [{f"f{n}": ["é" * 500] * (n % 40) for n in range(300)}], 0).records
    assert len(record.text) <= LONGEST_RECORD
    assert json.loads(record.text)["…"].endswith("more")


def test_a_record_that_a_transform_rejects_does_not_leave_it():
    assert shown([("cast", {"fields": {"n": "int"}})], [{"n": "x"}, {"n": "2"}], 1) == [{"n": 2}]


def test_a_stalled_run_shows_its_blocked_batch_once():
    world = World({"p": 100}, endless=True, on_write=failing(999, FaucetError("no such table")))
    world.run(3)
    sampler = TailSampler(chain(()))
    first, again = (sampler.sample(1, world.flow.preparing.recent.watch(3), 3) for _ in range(2))
    assert [json.loads(one.text)["n"] for one in first.records if one.blocked] == [0]
    assert first == again


def test_a_large_batch_is_held_only_while_someone_watches():
    world = World({"p": 10**6}, endless=True, record_bytes=10**7, latency=lambda: 0.2)
    recent = world.flow.preparing.recent
    for seconds, held in ((2, 0), (2, 1), (12, 0)):
        world.run(seconds)
        assert len(recent.watch(world.now)) == held


def test_a_batch_that_is_bisected_is_counted_once():
    transform = transform_of(
        [("filter", {"path": "n", "op": "ne", "value": "0"}), ("cast", {"fields": {"n": "int"}})]
    )
    batch = JsonBatch.from_records([{"n": n} for n in "0123x567"])
    with pytest.raises(RecordError):
        Preparer(transform, lambda batch: batch, has_dlq=False, replacing=False)(batch)
    Preparer(transform, lambda batch: batch, has_dlq=True, replacing=False)(batch)
    assert [(one.name, one.rows_in, one.rows_out) for one in transform.counts] == [
        ("filter", 7, 6),
        ("cast", 6, 6),
    ]
