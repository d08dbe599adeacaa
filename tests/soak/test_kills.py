"""kill -9 at random moments of a run, again and again, until it completes."""

import json
import subprocess
import time
from collections import Counter
from pathlib import Path
from random import Random

import pyarrow.parquet
import pytest

from faucet_tui.control.runs import list_runs
from tests.support.backfills import sql
from tests.support.processes import wait_until
from tests.support.soak import scale

pytestmark = [pytest.mark.thorough, pytest.mark.timeout(scale(180, 1800))]

ROWS = 30_000


def from_jsonl():
    return [json.loads(line)["id"] for line in Path("out.jsonl").read_text().splitlines()]


def from_parquet():
    parts = Path("out").glob("*.parquet")
    return [id_ for part in parts for id_ in pyarrow.parquet.read_table(part)["id"].to_pylist()]


def from_table():
    return [id_ for (id_,) in sql("out.db", "SELECT id FROM t")]


TABLE = {"database_url": "out.db", "table_name": "t"}
SINKS = {
    "appended file": ("jsonl", {"path": "out.jsonl", "append": True}, from_jsonl, False),
    "replaced file": ("jsonl", {"path": "out.jsonl"}, from_jsonl, True),
    "parquet parts": ("parquet", {"destination": {"type": "local_path", "path": "out"}}, from_parquet, False),
    "upsert": ("sqlite", {**TABLE, "write_mode": "upsert", "key": ["id"]}, from_table, True),
    "overwrite": ("sqlite", {**TABLE, "write_mode": "overwrite"}, from_table, True),
}


@pytest.mark.parametrize("sink", SINKS)
def test_no_row_is_missing_and_no_output_torn(sink, start):
    type_name, keys, read, exactly_once = SINKS[sink]
    for part in range(3):
        Path(f"in-{part}.csv").write_text(
            "id,note\n" + "".join(f'{n},"a\nb"\n' for n in range(part, ROWS, 3))
        )
    source = {"type": "csv", "config": {"path": "in-*.csv", "batch_size": 20}}
    pipeline = {"source": source, "sink": {"type": type_name, "config": keys}}
    config, random = Path("p.json"), Random(sink)
    config.write_text(json.dumps({"pipeline": pipeline, "checkpoint": {"interval": "100ms"}}))

    kills = 0
    while kills < scale(3, 100):
        worker = start("run", config, stderr=subprocess.DEVNULL)
        wait_until(lambda pid=worker.pid: any(run.pid == pid for run in list_runs(config)))
        time.sleep(random.uniform(0, 0.6))  # The moment of the kill, not a wait for anything.
        worker.kill()
        assert worker.wait() in (0, -9)
        kills += worker.returncode == -9

    assert start("run", config, stderr=subprocess.DEVNULL).wait() == 0
    times = Counter(map(int, read()))
    assert set(times) == set(range(ROWS))
    assert not exactly_once or max(times.values()) == 1
