"""Repairs and dead letters in the whole console, with a real worker."""

import os
import signal
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

import pytest

from faucet_tui.control.runs import list_runs
from tests.support.console import console, write_config

CONFIG = """\
version: 1
name: orders
pipeline:
  source: {type: csv, config: {path: "in*.csv", follow: true}}
  sink: {type: sqlite, config: {database_url: "sqlite:out.db", table_name: orders}}
  dlq:
    sink: {type: jsonl, config: {path: dead.jsonl, append: true}}
checkpoint: {interval: 100ms}
"""


@pytest.fixture
def path(own_folders):
    path = write_config(CONFIG)
    yield path
    for run in list_runs(path):
        if run.progress.live:
            with suppress(ProcessLookupError):
                os.kill(run.pid, signal.SIGKILL)


def sql(statement):
    with closing(sqlite3.connect("out.db", timeout=30, isolation_level=None)) as sink:
        return sink.execute(statement).fetchall()


def ids():
    return [id for (id,) in sql("SELECT id FROM orders ORDER BY id")]


def append(name, lines):
    with Path(name).open("a") as file:
        file.write(lines)


@pytest.mark.thorough
async def test_a_renamed_table_is_explained_and_retried_and_a_skipped_batch_is_replayed(path):
    sql("CREATE TABLE orders (id INTEGER, note TEXT)")
    append("in1.csv", "id,note\n1,a\n")
    append("in2.csv", "id,note\n2,a\n")
    async with console(path) as user:
        await user.press("ctrl+r")
        await user.until(lambda: ids() == [1, 2])
        [started] = list_runs(path)

        sql("ALTER TABLE orders RENAME TO away")
        append("in1.csv", "3,a\n")
        append("in2.csv", "4,a\n")
        await user.sees("r retry all 2")
        assert "table orders in out.db no longer exists" in user.screen
        sql("ALTER TABLE away RENAME TO orders")
        await user.press("r")
        await user.until(lambda: ids() == [1, 2, 3, 4])
        await user.sees_in_header("● running")

        sql("ALTER TABLE orders RENAME TO away")
        append("in1.csv", "5,plain\n6,[/x][red]\n7,plain\n")
        await user.sees("d skip")
        await user.press("d")
        await user.answer("Skip the failed batch?", "Skip it")
        await user.sees("3 dead letters")
        sql("ALTER TABLE away RENAME TO orders")

        await user.press("x")
        await user.sees("3 dead letters · 0 replayed")
        await user.press("slash", "[", "enter")
        await user.sees("[/x][red]")
        await user.press("R")
        await user.answer("Replay 1 dead letter?", "Replay")
        await user.sees("3 dead letters · 1 replayed")
        await user.sees("✓ Replayed 1 dead letter.")
        assert ids() == [1, 2, 3, 4, 6]
        await user.press("escape", "R")
        await user.answer("Replay 2 dead letters?", "Cancel")
        await user.press("D")
        await user.sees("Discard 2 dead letters?")
        append("in1.csv", "8,too,many\n")
        await user.until(lambda: len(Path("dead.jsonl").read_text().splitlines()) == 4)
        await user.answer("Discard 2 dead letters?", "Discard")
        await user.sees("4 dead letters · 1 replayed · 2 discarded")
        assert [(run.pid, run.progress.state) for run in list_runs(path)] == [(started.pid, "running")]
