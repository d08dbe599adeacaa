"""An overwrite refuses a record as it comes, even for a column that is made only when the run succeeds."""

import json
from pathlib import Path

import pytest

from faucet_tui.config.clock import Clock
from faucet_tui.config.loader import require_config
from faucet_tui.engine.factory import build_engine
from tests.support.backfills import jsonl
from tests.support.tables import TABLES, each_table, in_postgres

OVERWRITE = {"write_mode": "overwrite"}
GOOD = [{"id": 1, "n": 1, "note": "a"}, {"id": 2, "n": 2, "note": "b"}]
UNFIT = {
    "sqlite": {"late field": {"late": 1}},
    "duckdb": {"late field": {"late": 1}, "word": {"n": "x"}},
    "postgres": {"late field": {"late": 1}, "NUL": {"note": "a\0b"}, "word": {"n": "x"}},
}


def cases(*left_out):
    params = [
        pytest.param(kind, bad, marks=pytest.mark.xdist_group(kind), id=f"{kind}-{what}")
        for kind, bads in UNFIT.items()
        for what, bad in bads.items()
        if what not in left_out
    ]
    return pytest.mark.parametrize(("kind", "bad"), params)


def run(kind, keys, records, *, dlq=True):
    """Two records make a batch. Gives the run's error."""
    Path("in.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
    pipeline = {"source": jsonl("in.jsonl", batch_size=2), "sink": {"type": kind, "config": keys}}
    if dlq:
        pipeline["dlq"] = {"sink": jsonl("dead.jsonl", append=True)}
    Path("p.json").write_text(json.dumps({"pipeline": pipeline}))
    return build_engine(require_config(Path("p.json")).pipeline(Clock.sample())).run().error


def lettered():
    return [json.loads(line)["payload"] for line in Path("dead.jsonl").read_text().splitlines()]


@cases()
def test_a_record_that_the_new_table_would_refuse_becomes_a_dead_letter(kind, bad):
    keys, ask = TABLES[kind](**OVERWRITE)
    assert run(kind, keys, [*GOOD, bad, {"id": 4}]) is None
    assert ask("SELECT * FROM t ORDER BY id") == [(1, 1, "a"), (2, 2, "b"), (4, None, None)]
    assert lettered() == [bad]


@cases("word")
def test_without_a_queue_the_error_names_the_place(kind, bad):
    keys, _ = TABLES[kind](**OVERWRITE)
    assert "partition in.jsonl stalled at" in run(kind, keys, [*GOOD, bad], dlq=False)


@cases("late field")
def test_a_record_that_an_added_column_would_refuse_becomes_a_dead_letter(kind, bad):
    keys, ask = TABLES[kind](**OVERWRITE, on_unknown_field="add")
    ask("CREATE TABLE t (id bigint)")
    assert run(kind, keys, [*GOOD, bad, {"id": 4}]) is None
    assert ask("SELECT * FROM t ORDER BY id") == [(1, 1, "a"), (2, 2, "b"), (4, None, None)]
    assert lettered() == [bad]


@each_table
@pytest.mark.parametrize(("policy", "last"), [("add", (3, True)), ("warn", (3,))])
def test_a_late_field_follows_the_policy(kind, policy, last):
    keys, ask = TABLES[kind](**OVERWRITE, on_unknown_field=policy)
    assert run(kind, keys, [{"id": 1}, {"id": 2}, {"id": 3, "late": True}]) is None
    assert ask("SELECT * FROM t WHERE id = 3") == [last]


@pytest.mark.xdist_group("postgres")
def test_the_columns_come_from_the_whole_first_batch_though_part_of_it_is_refused():
    keys, ask = in_postgres(**OVERWRITE)
    assert run("postgres", keys, [{"id": 1}, {"id": 2, "note": "a\0b"}, {"id": 3, "note": "c"}]) is None
    assert ask("SELECT * FROM t ORDER BY id") == [(1, None), (3, "c")]


@pytest.mark.xdist_group("postgres")
def test_a_value_that_only_the_server_can_judge_becomes_a_dead_letter():
    keys, ask = in_postgres(**OVERWRITE)
    ask("CREATE TABLE t (id smallint, doc jsonb)")
    bad = [{"id": 2**15}, {"id": 2, "doc": {"a": "\0"}}]
    assert run("postgres", keys, [{"id": 1}, *bad]) is None
    assert (ask("SELECT id FROM t"), lettered()) == ([(1,)], bad)
