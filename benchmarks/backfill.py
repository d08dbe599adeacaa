"""What a backfill costs for each window, and what a second process gains."""

import sqlite3
import sys
from contextlib import closing
from datetime import UTC, datetime, timedelta

from benchmarks.contenders import Contender, block, config_file
from benchmarks.folders import SCRATCH, WORK
from benchmarks.harness import compare
from benchmarks.report import report_target

_START = datetime(2020, 1, 1, tzinfo=UTC)
_ROWS_A_WINDOW = 10
_SOURCE, _SINK = SCRATCH / "windows.db", WORK / "out.db"
_WINDOW = "at >= ${backfill.start_unix} AND at < ${backfill.end_unix}"


def _make_source(hours, rows_an_hour):
    _SOURCE.unlink(missing_ok=True)
    start = int(_START.timestamp())
    rows = ((n, start + n * 3600 // rows_an_hour, f"order {n}", n / 4) for n in range(hours * rows_an_hour))
    with closing(sqlite3.connect(_SOURCE)) as database, database:
        database.execute("CREATE TABLE orders (id INTEGER PRIMARY KEY, at INTEGER, name TEXT, total REAL)")
        database.executemany("INSERT INTO orders VALUES (?, ?, ?, ?)", rows)
        database.execute("CREATE INDEX by_time ON orders (at)")


def _rows_of(path):
    with closing(sqlite3.connect(path)) as database:
        return database.execute("SELECT id, at, name, total FROM orders ORDER BY id").fetchall()


def _backfill(name, hours, where, *flags):
    config = config_file(
        block("sqlite", database_url=_SOURCE, query=f"SELECT * FROM orders WHERE {where}"),
        block("sqlite", database_url=_SINK, table_name="orders", write_mode="upsert", key=["id"]),
    )
    span = ["--from", _START.isoformat(), "--to", (_START + timedelta(hours=hours)).isoformat()]
    command = [sys.executable, "-m", "faucet_tui", "backfill", config, *span, *flags]
    return Contender(name, command, lambda: _rows_of(_SINK) == _rows_of(_SOURCE))


def _overhead(windows, rounds):
    """Milliseconds a window."""
    _make_source(windows, _ROWS_A_WINDOW)
    whole = _backfill("one unit", windows, _WINDOW)
    cut = _backfill(f"{windows:,} windows", windows, _WINDOW, "--window", "1h")
    compare(f"Backfill, SQLite → SQLite upsert, {windows * _ROWS_A_WINDOW:,} rows", [whole, cut], rounds)
    overhead = 1000 * (cut.seconds - whole.seconds) / windows
    report_target("at most 10 ms of overhead a window", f"{overhead:.2f} ms", overhead <= 10)
    return overhead


def windows(_rows, rounds):
    few, many = _overhead(1_000, rounds), _overhead(10_000, 1)
    print(f"  a window of 10,000 costs {many / few:.2f}× one of 1,000 (linear: 1)")


def concurrency(_rows, rounds):
    """The source's query counts to 100,000 for each row, so a window is bound by its process's CPU."""
    hours = 16
    _make_source(hours, _ROWS_A_WINDOW)
    count = "WITH RECURSIVE n(i) AS (SELECT id UNION ALL SELECT i + 1 FROM n WHERE i < id + 100000)"
    where = f"{_WINDOW} AND ({count} SELECT count(*) FROM n) > 0"
    one, two = (
        _backfill(f"concurrency {cap}", hours, where, "--window", "1h", "--concurrency", cap) for cap in "12"
    )
    compare(f"Backfill, {hours} CPU-bound windows", [one, two], rounds)
    gain = one.seconds / two.seconds
    report_target("concurrency 2 is 1.5× as fast as 1", f"{gain:.2f}×", gain >= 1.5)
