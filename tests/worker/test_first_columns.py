"""A new destination takes its columns from the whole first batch, whichever of its records are refused."""

import csv
import json
from dataclasses import replace
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from faucet_tui.config.clock import Clock
from faucet_tui.config.loader import require_config
from faucet_tui.engine.factory import build_engine
from tests.support.backfills import jsonl
from tests.support.tables import TABLES, each_table, in_postgres

UPSERT = {"write_mode": "upsert", "key": ["id"]}
CAST = [{"type": "cast", "config": {"fields": {"id": "int"}}}]


def refused(kind, keys, bad, transforms=(), limit=None):
    """Runs a bare record, then `bad`, then six with a note. Returns how many became dead letters."""
    records = [{"id": 0}, bad, *({"id": at, "note": "kept"} for at in range(2, 8))]
    Path("in.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
    ends = {"source": jsonl("in.jsonl"), "sink": {"type": kind, "config": keys}, "transforms": transforms}
    pipeline = {**ends, "dlq": {"sink": jsonl("dead.jsonl", append=True)}}
    Path("p.json").write_text(json.dumps({"pipeline": pipeline}))
    pipeline = require_config(Path("p.json")).pipeline(Clock.sample())
    assert build_engine(replace(pipeline, limit=limit)).run().error is None
    return len(Path("dead.jsonl").read_text().splitlines())


@each_table
def test_a_null_key_costs_a_new_table_no_column(kind):
    keys, ask = TABLES[kind](**UPSERT)
    assert refused(kind, keys, {"id": None}) == 1
    assert ask("SELECT count(*), count(note) FROM t") == [(7, 6)]


@each_table
def test_a_null_key_does_not_count_towards_a_limit(kind):
    keys, ask = TABLES[kind](**UPSERT)
    assert refused(kind, keys, {"id": None}, limit=3) == 1
    assert ask("SELECT id FROM t ORDER BY id") == [(0,), (2,), (3,)]


@pytest.mark.xdist_group("postgres")
def test_a_record_that_the_server_refuses_costs_a_new_table_no_column():
    keys, ask = in_postgres()
    assert refused("postgres", keys, {"id": 1, "note": "a\0b"}) == 1
    assert ask("SELECT count(*), count(note) FROM t") == [(7, 6)]


def test_a_record_that_a_transform_refuses_costs_a_csv_file_no_column():
    assert refused("csv", {"path": "out.csv"}, {"id": "one"}, CAST) == 1
    rows = csv.DictReader(Path("out.csv").read_text().splitlines())
    assert [row["note"] for row in rows] == ["", *["kept"] * 6]


@pytest.mark.parametrize("transforms", [CAST, []], ids=["by a transform", "by the sink"])
def test_a_refused_record_costs_a_parquet_file_no_column(transforms):
    keys = {"destination": {"type": "local_path", "path": "out.parquet"}}
    assert refused("parquet", keys, {"id": "one"}, transforms) == 1
    assert pq.read_table("out.parquet")["note"].to_pylist() == [None, *["kept"] * 6]


@pytest.mark.xdist_group("postgres")
@pytest.mark.parametrize("existing", [False, True], ids=["a new table", "an added column"])
def test_a_short_second_batch_does_not_overtake_the_first_to_make_the_columns(existing):
    keys, ask = in_postgres(on_unknown_field="add" if existing else "error")
    if existing:
        ask("CREATE TABLE t (id bigint)")
    records = [*({"id": at, "zip": "02134"} for at in range(20_000)), {"id": -1, "zip": 7}]
    Path("in.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
    ends = {"source": jsonl("in.jsonl", batch_size=20_000), "sink": {"type": "postgres", "config": keys}}
    Path("p.json").write_text(json.dumps({"pipeline": ends}))
    assert build_engine(require_config(Path("p.json")).pipeline(Clock.sample())).run().error is None
    assert ask("SELECT DISTINCT zip FROM t ORDER BY 1") == [("02134",), ("7",)]
