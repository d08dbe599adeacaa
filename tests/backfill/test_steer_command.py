"""`faucet-tui steer`, with real processes and databases."""

import json
import sqlite3
import subprocess
from contextlib import closing

import pytest

from faucet_tui.control.runs import list_runs
from tests.support.backfills import BETWEEN, jsonl, loaded_ids, make_orders, query, sql, write_config
from tests.support.processes import faucet, status, wait_until


def days(first, end):
    return (
        "backfill",
        "--from",
        f"2026-05-{first:02}",
        "--to",
        f"2026-05-{end:02}",
        "--window",
        "1d",
        "--json",
    )


def steer(*arguments, code=0):
    ended = faucet("steer", *arguments)
    assert ended.returncode == code, ended.stderr
    return ended.stderr if code else ended.stdout


def reach(config, *states):
    def standing():
        return sorted(run.progress.backfill.states for run in list_runs(config) if run.progress.backfill)

    wait_until(lambda: standing() == sorted(states))


def pool_size(process):
    return subprocess.check_output(["ps", "-A", "-o", "ppid="], text=True).split().count(str(process.pid))


def locked_sink():
    """Units wait for the sink, and use no CPU, until this is closed."""
    sql("out.db", "CREATE TABLE orders (id INTEGER PRIMARY KEY, at TEXT)")
    sql("out.db", "PRAGMA journal_mode = WAL")
    holder = sqlite3.connect("out.db", isolation_level=None)
    holder.execute("BEGIN IMMEDIATE")
    return closing(holder)


@pytest.mark.thorough
def test_pause_fix_retry_and_resume_end_in_success(start):
    ids = make_orders(5)
    sql("app.db", "CREATE TABLE broken AS SELECT 0 AS id")
    overflow = "abs(-9223372036854775807 - (id IN (SELECT id FROM broken)))"
    config = write_config(query(f"CASE WHEN {BETWEEN} THEN {overflow} END"))
    with locked_sink():
        process = start(*days(1, 6))
        reach(config, "frqqq")
        assert "concurrency is 2" in steer("concurrency", "--to", 2)
        reach(config, "frrqq")
        assert "2 running windows will finish" in steer("pause")
        steer("concurrency", config, "--to", 1)
        assert pool_size(process) == 2
    reach(config, "fddqq")
    wait_until(lambda: pool_size(process) == 1)
    assert "paused; resume it with `faucet-tui steer resume`" in faucet("status").stdout
    assert [status(config)[0][key] for key in ("paused", "halted", "concurrency")] == [True, None, 1]
    sql("app.db", "DELETE FROM broken")
    assert "once the backfill is resumed" in steer("retry", "--unit", "20260501T000000Z")
    steer("resume")
    summary = json.loads(process.communicate()[0])
    assert (process.returncode, summary["succeeded"], summary["failed"]) == (0, 5, 0)
    assert loaded_ids() == ids
    assert "--resume" in steer("retry", code=1)


@pytest.mark.thorough
def test_two_live_backfills_are_told_apart(start):
    make_orders(4)
    config = write_config(checkpoint={"drain_timeout": "100ms"})
    with locked_sink():
        first, second = start(*days(1, 3)), start(*days(3, 5))
        reach(config, "rq", "rq")
        listed = steer("pause", code=1)
        [chosen] = [line.split()[0] for line in listed.splitlines() if f"(pid {first.pid})" in line]
        assert "2026-05-03 to 2026-05-05" in listed
        faucet("steer", "cancel", "--id", chosen[:8])
        assert (first.wait(), second.poll()) == (1, None)
    assert (second.wait(), loaded_ids()) == (0, list(range(6, 12)))


@pytest.mark.thorough
def test_a_halted_backfill_ends_by_itself_and_status_says_why():
    make_orders(1)
    config = write_config(query(f"{BETWEEN} AND missing"), jsonl("out/${backfill.unit}.jsonl"))
    ended = faucet(*days(1, 21))
    assert (ended.returncode, json.loads(ended.stdout)["failed"]) == (10, 10)
    assert "halted, so no more windows start" in ended.stderr
    [run] = status(config)
    assert (run["state"], run["units"]["queued"]) == ("failed", 10)
    assert "no such column: missing" in run["halted"]
    assert run["error"].startswith("halted with 10 windows still to run")
