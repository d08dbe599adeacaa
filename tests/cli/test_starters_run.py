"""A starter that needs no server runs as `init` wrote it."""

import csv
import json
import signal
import sqlite3
import subprocess
from contextlib import closing
from itertools import product
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.support.processes import COMMAND, faucet, status, wait_until

FILES = ["csv", "jsonl", "parquet", "sqlite", "duckdb"]
SINKS = [*FILES, "stdout"]
TABLE = "CREATE TABLE orders AS SELECT 1 AS id, 'Zoë' AS name UNION ALL SELECT 2, 'Al'"


def stock(source):
    if source == "csv":
        Path("orders.csv").write_text("id,name\n1,Zoë\n2,Al\n")
    elif source == "jsonl":
        Path("orders.jsonl").write_text('{"id":1,"name":"Zoë"}\n{"id":2,"name":"Al"}\n')
    elif source == "parquet":
        pq.write_table(pa.table({"id": [1, 2], "name": ["Zoë", "Al"]}), "orders.parquet")
    else:
        with closing(
            sqlite3.connect("a.db") if source == "sqlite" else duckdb.connect("a.duckdb")
        ) as database:
            database.execute(TABLE)


def written(sink, printed):
    if sink == "csv":
        return list(csv.DictReader(Path("out/orders.csv").read_text().splitlines()))
    if sink == "parquet":
        return [
            row for part in Path("out/orders").glob("*.parquet") for row in pq.read_table(part).to_pylist()
        ]
    if sink in ("jsonl", "stdout"):
        text = printed if sink == "stdout" else Path("out/orders.jsonl").read_text()
        return list(map(json.loads, text.splitlines()))
    with closing(
        sqlite3.connect("out/orders.db") if sink == "sqlite" else duckdb.connect("out/orders.duckdb")
    ) as database:
        rows = database.execute("SELECT * FROM orders")
        names = [column[0] for column in rows.description]
        return [dict(zip(names, row, strict=True)) for row in rows.fetchall()]


@pytest.mark.thorough
@pytest.mark.parametrize(("source", "sink"), list(product(FILES, SINKS)))
def test_a_file_is_copied(source, sink):
    stock(source)
    assert faucet("init", "--source", source, "--sink", sink).returncode == 0
    done = faucet("run")
    assert done.returncode == 0, done.stderr
    assert [row["name"] for row in written(sink, done.stdout)] == ["Zoë", "Al"]


@pytest.mark.thorough
@pytest.mark.parametrize("sink", SINKS)
def test_generated_events_flow_until_they_are_stopped(sink):
    assert faucet("init", "--source", "datagen", "--sink", sink).returncode == 0
    with Path("printed").open("w") as printed, subprocess.Popen([*COMMAND, "run"], stdout=printed) as run:
        try:
            wait_until(lambda: any(each["rows_written"] >= 200 for each in status("faucet.yaml")))
        finally:
            run.send_signal(signal.SIGINT)
    assert run.returncode == 0
    assert any(row.get("reason") for row in written(sink, Path("printed").read_text()))
