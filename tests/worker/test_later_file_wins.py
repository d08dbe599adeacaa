"""Of several files that hold a key, the last by name gives the row of an upsert."""

import json
import threading
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from faucet_tui.config.clock import Clock
from faucet_tui.config.loader import require_config
from faucet_tui.engine.factory import build_engine
from tests.support.tables import TABLES, each_table

ROWS, UPDATED = 3000, 100
DAYS = {"day-01": (range(ROWS), "old"), "day-02": (range(ROWS - UPDATED, ROWS), "new")}
RIGHT = [("new", UPDATED), ("old", ROWS - UPDATED)]
COUNTS = "SELECT v, count(*) FROM t GROUP BY v ORDER BY v"


def csv_files(**keys):
    for day, (ids, value) in DAYS.items():
        Path(f"{day}.csv").write_text("id,v\n" + "".join(f"{id_},{value}\n" for id_ in ids))
    return {"type": "csv", "config": {"path": "day-*.csv", "batch_size": 500, **keys}}


def parquet_files():
    for day, (ids, value) in DAYS.items():
        pq.write_table(pa.table({"id": list(ids), "v": [value] * len(ids)}), f"{day}.parquet")
    files = {"type": "glob", "pattern": "day-*.parquet"}
    return {"type": "parquet", "config": {"source": files, "batch_size": 500, "concurrency": 4}}


def upsert(source, kind):
    keys, ask = TABLES[kind](write_mode="upsert", key=["id"])
    ask("CREATE TABLE t (id bigint PRIMARY KEY, v text)")
    pipeline = {"source": source, "sink": {"type": kind, "config": keys}}
    Path("p.json").write_text(json.dumps({"pipeline": pipeline}))
    return build_engine(require_config(Path("p.json")).pipeline(Clock.sample())), ask


@each_table
@pytest.mark.parametrize("files", [csv_files, parquet_files])
def test_the_later_file_wins(kind, files):
    engine, ask = upsert(files(), kind)
    assert engine.run().error is None
    assert ask(COUNTS) == RIGHT


@each_table
def test_the_later_file_wins_among_those_that_a_follow_finds_at_its_start(kind):
    engine, ask = upsert(csv_files(follow=True), kind)
    thread = threading.Thread(target=engine.run)
    thread.start()
    try:
        while thread.is_alive() and engine.progress().rows_written < ROWS + UPDATED:
            thread.join(0.01)
    finally:
        engine.stop()
        thread.join()
    assert ask(COUNTS) == RIGHT


@each_table
def test_no_later_file_is_written_past_a_file_that_stalls(kind):
    engine, ask = upsert(csv_files(), kind)
    with Path("day-01.csv").open("a") as file:
        file.write("one,too,many\n")
    assert "day-01.csv stalled" in engine.run().error
    assert ask("SELECT count(*) FROM t WHERE v = 'new'") == [(0,)]
