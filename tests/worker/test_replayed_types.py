"""A replay sends the values that the run had, though a letter holds only JSON."""

import json
import math
from datetime import UTC, date, datetime, time

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.support.tables import TABLES, each_table
from tests.worker.test_dead_letters import DEAD, configure, mend, replay, run, table

BLOB = b"\x00\xff\x10"
CAST = [{"type": "cast", "config": {"fields": {"id": "int"}}}]
SOURCE = {"type": "parquet", "config": {"source": {"type": "local_path", "path": "in.parquet"}}}


def parquet(path):
    return {"type": "parquet", "config": {"destination": {"type": "local_path", "path": path}}}


def set_aside(sink, dlq=None, **fields):
    """Runs one record, which the transform refuses for its id."""
    pq.write_table(pa.Table.from_pylist([{"id": "one", **fields}]), "in.parquet")
    configure(SOURCE, sink, dlq, transforms=CAST)
    run()


@each_table
@pytest.mark.parametrize("dlq", [None, table("dead", "dead.db")], ids=["jsonl", "sqlite"])
def test_bytes_that_a_sink_refused_reach_a_binary_column_as_bytes(kind, dlq):
    keys, ask = TABLES[kind]()
    ask(f"CREATE TABLE t (data {'bytea' if kind == 'postgres' else 'BLOB'})")
    pq.write_table(pa.table({"data": [BLOB], "id": [1]}), "in.parquet")
    configure(SOURCE, {"type": kind, "config": keys}, dlq)
    run()
    ask("ALTER TABLE t ADD COLUMN id int")
    assert replay().replayed == 1
    assert ask("SELECT * FROM t") == [(BLOB, 1)]


def test_bytes_times_and_nan_keep_their_types_at_any_depth():
    values = {"at": datetime(2026, 3, 8, 1, 2, 3, 4, UTC), "day": date(2026, 3, 8), "clock": time(1, 2)}
    values |= {"a/b~1": BLOB, "nested": {"parts": [None, BLOB]}, "text": "AP8Q", "far": -math.inf}
    set_aside(parquet("out"), **values, odd=math.nan)
    mend('"id":"one"', '"id":"1"')
    assert replay().replayed == 1
    [row] = pq.read_table("out").to_pylist()
    assert math.isnan(row.pop("odd"))
    assert row == {"id": 1, **values}


@pytest.mark.parametrize(
    ("edit", "error"),
    [('"data":"no base64"', "/data is not base64"), ('"renamed":"AP8Q"', "the payload has no /data")],
)
def test_an_edit_that_leaves_the_bytes_in_doubt_is_refused(edit, error):
    set_aside(table(), data=BLOB)
    assert json.loads(DEAD.read_text())["payload_types"] == {"/data": "bytes"}
    mend('"id":"one","data":"AP8Q"', f'"id":"1",{edit}')
    [failure] = replay().failures
    assert error in failure.error
