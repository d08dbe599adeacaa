"""Past runs, the log's filter, alerts and the title."""

import asyncio
import socket
import tempfile
from pathlib import Path

import pytest
from msgspec.structs import replace

from faucet_tui.config.loader import require_config
from faucet_tui.console.config_checks import drift
from faucet_tui.console.notifications import STALL_GROUPING_S, Alerts, TerminalTitle, terminal_title
from faucet_tui.console.run_watcher import RunsPolled, RunWatcher
from faucet_tui.console.status_bars import header_items
from faucet_tui.control import runs
from faucet_tui.control.messages import BackfillSnapshot, LogLine, PartitionSnapshot, RepairEntry, RowProgress
from faucet_tui.control.records import RunFiles
from faucet_tui.control.run_settings import recorded_settings
from faucet_tui.core.locks import FileLock
from tests.support.configs import CSV_TO_JSONL
from tests.support.console import console, write_config
from tests.support.history import REFUSED, store
from tests.support.tabs import HOSTILE, HOSTILE_SHOWN, run_snapshot


def stalled(*names, row="row-0"):
    known = {"state": "stalled", "pending": 1, "max_pending": 4, "fails_in_s": 73, "error": "no table"}
    return [PartitionSnapshot(id=name, row=row, **known) for name in names]


def rows(**states):
    return [RowProgress(id=id, source="csv", sink="jsonl", state=state) for id, state in states.items()]


@pytest.mark.thorough
async def test_a_failure_stays_visible_behind_many_failed_starts(monkeypatch):
    path = write_config()
    store("fine", 50, log=[LogLine(1, 0, "INFO", "all was well")], state="completed", rows_written=1234)
    said = [("INFO", "t:1 began"), ("ERROR", "t:1: No Table"), ("WARNING", "t:12: no table")]
    log = [LogLine(number, 0, *each) for number, each in enumerate(said, 1)]
    failure = {"state": "failed", "error": f"disk full {HOSTILE}", "partitions": stalled("t:1")}
    store("night", 100, log=log, repairs=[RepairEntry(99, "retried t:1")], **failure)
    for number in range(5):
        store(f"refused-{number}", 200 + number, partitions=stalled("t:1")[: number % 2], **REFUSED)
    async with console(path, size=(100, 30)) as user:
        rung = []
        monkeypatch.setattr(user.app, "bell", lambda: rung.append(1))
        await user.sees(f"disk full {HOSTILE_SHOWN}")
        await user.sees("launches since then did not start")
        await user.sees_in_header("✗ run failed")

        await user.press("l", "v")
        await user.sees("warnings and errors · 3 of 4")
        await user.press("o")
        await user.sees("t:1 · 1 of 4")
        assert "t:12" not in user.screen
        await user.press("escape", "f", *"TABLE", "enter")
        await user.sees('Log · "TABLE" · 2 of 4')
        await user.press("escape", "h")
        for words in ("5 times", "1 repair", "last repair: retried t:1", "1.2k"):
            await user.sees(words)
        await user.press("down", "enter")
        await user.sees("PAST RUN")
        await user.sees("all was well")
        await user.press("f3")
        await user.sees("t:1 began")
        assert "PAST RUN" not in user.screen

        await user.press("f2")
        store("brief", 300, state="failed", error="over between two looks", rows_read=1)
        await user.sees("over between two looks")
        assert (user.app.tab, rung) == ("Config", [1])
        late = RunsPolled(user.app.watcher.monitored, [], [], first=False)
    user.app.on_runs_polled(late)


async def test_an_unresponsive_run_delays_no_other(monkeypatch):
    monkeypatch.setattr(runs, "_ANSWER_WAIT", 600)
    path, seen = Path("orders.yaml"), []
    with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as deaf:
        deaf.bind(f"{folder}/s")
        deaf.listen()
        store("deaf", 2, socket=f"{folder}/s")
        store("other", 1)
        with FileLock.wait_for(RunFiles.of(path, "deaf").path("lock")):
            with FileLock.wait_for(RunFiles.of(path, "other").path("lock")):
                watcher = RunWatcher(path, seen.append)
                watching = asyncio.create_task(watcher.watch())
                async with asyncio.timeout(45):
                    while not seen:
                        await asyncio.sleep(0.02)
            async with asyncio.timeout(45):
                while not (ended := [run for each in seen for run in each.ended]):
                    await asyncio.sleep(0.02)
            watching.cancel()
    assert [(run.id, run.progress.state) for run in ended] == [("other", "crashed")]


def test_each_event_is_one_alert():
    alerts = Alerts()

    def titles(*live, ended=()):
        return [alert.title for alert in alerts.new_alerts(live, ended)]

    def at(seconds, *names):
        return replace(run_snapshot(partitions=stalled(*names)), taken_at=seconds)

    assert titles(at(0, "a", "b")) == ["2 partitions stalled"]
    assert titles(at(1, "a", "b", "c")) == titles(at(100, "a", "b", "c")) == []
    assert titles(at(100 + STALL_GROUPING_S, "a", "d")) == ["d stalled"]
    assert titles(at(131)) == []
    assert titles(at(132, "a")) == ["a stalled"]
    matrix = run_snapshot(rows=rows(a="failed", b="running"), partitions=stalled("p", row="a"))
    assert (titles(matrix), titles(matrix)) == (["Matrix row a failed"], [])
    assert titles(ended=[run_snapshot(**REFUSED)] * 3) == ["The run did not start"]
    done = BackfillSnapshot(ledger_id="x", states="dd", concurrency=1)
    assert titles(ended=[run_snapshot("backfill", state="completed", backfill=done)]) == [
        "The backfill finished"
    ]
    assert titles(ended=[run_snapshot(state="completed"), run_snapshot(state="stopped")]) == []


def test_the_header_distinguishes_a_failed_matrix_row_from_a_failed_run():
    def worst(**states):
        run = run_snapshot(rows=rows(**states), partitions=stalled("p", row="a"))
        return header_items(None, False, [run], 0)[0].text

    assert worst(a="running", b="running") == "✗ 1 stalled · matrix row fails in 1:13"
    assert worst(a="failed", b="running") == "✗ 1 of 2 matrix rows failed"


def test_the_terminal_title_is_escaped_written_once_and_restored():
    written = []
    title, run = TerminalTitle(written.append), run_snapshot(partitions=stalled("p"))
    for _ in range(2):
        title.show(terminal_title("a\x07\x1b\x9c.yaml", [run], header_items(None, False, [], 0)[0]))
    title.restore()
    shown, restored = written
    words = shown.removeprefix("\x1b[22;0t\x1b]2;").removesuffix("\x1b\\")
    assert words.startswith("✗ 1 stalled 1:13 · a")
    assert words.isprintable()
    assert restored.endswith("\x1b[23;0t")


def test_drift_covers_every_matrix_row_and_a_backfill_only_its_own():
    def loaded(second):
        matrix = f"matrix:\n- id: a\n- {{id: b, sink: {{config: {{path: {second}}}}}}}\n"
        return require_config(write_config(CSV_TO_JSONL + matrix))

    before = loaded("b.jsonl")
    run = replace(run_snapshot(), config=recorded_settings(before))
    assert drift(run, before) == []
    assert drift(run, loaded("c.jsonl")) == ["pipeline.sink.config.path of row b: b.jsonl → c.jsonl"]
    assert drift(replace(run_snapshot("backfill"), config=dict(before.row("b").effective)), before) == []


def test_a_backfill_into_another_sink_has_not_drifted():
    def loaded(source="in.csv", copy="copy.jsonl"):
        sinks = f"  sinks:\n    copy: {{type: jsonl, config: {{path: {copy}}}}}\n"
        return require_config(write_config(CSV_TO_JSONL.replace("in.csv", source) + sinks))

    before = loaded()
    run = replace(run_snapshot("backfill"), config=dict(before.row(before.row_id, "copy").effective))
    assert drift(run, before) == []
    assert drift(run, loaded(source="new.csv")) == ["pipeline.source.config.path: in.csv → new.csv"]
    assert len(drift(run, loaded(copy="moved.jsonl"))) == 1
