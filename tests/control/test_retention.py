import json
from pathlib import Path

import pytest

from faucet_tui.control import records
from faucet_tui.control.messages import LogLine, RepairEntry
from faucet_tui.control.records import RunFiles
from faucet_tui.control.runs import list_runs
from faucet_tui.core.locks import FileLock
from tests.support.history import REFUSED, store
from tests.support.processes import faucet

CONFIG = Path("orders.yaml")


def kept():
    records.prune(CONFIG)
    return [run.id for run in list_runs(CONFIG)]


def test_neither_refusals_nor_successes_push_out_a_failure():
    store("night", 1, state="failed", error="disk full", rows_read=5)
    for number in range(60):
        store(f"fine-{number}", 100 + number, state="completed")
        store(f"refused-{number}", 200 + number, **REFUSED)
    assert kept() == [
        *(f"refused-{number}" for number in range(59, 49, -1)),
        *(f"fine-{number}" for number in range(59, 9, -1)),
        "night",
    ]


def test_bytes_are_bounded_but_a_live_run_the_last_failure_and_written_rows_stay(monkeypatch):
    monkeypatch.setattr(records, "KEPT_BYTES", 35_000)
    log = [LogLine(1, 0, "INFO", "x" * 10_000)]
    store("live", 0, log=log)
    store("crashed", 1, log=log)
    for number in range(2, 7):
        store(f"fine-{number}", number, log=log, state="completed")
    rows = RunFiles.of(CONFIG, "fine-2").path("out")
    rows.write_text("a row\n")
    with FileLock.wait_for(RunFiles.of(CONFIG, "live").path("lock")):
        assert kept() == ["live", "fine-6", "fine-5", "crashed"]
    assert [path.name for path in rows.parent.glob("fine-2.*")] == ["fine-2.out"]


@pytest.mark.thorough
def test_status_shows_the_failure_behind_many_refusals_and_prints_one_run_in_full():
    log, repairs = [LogLine(1, 0, "ERROR", "it broke\x1b[2J")], [RepairEntry(0, "retried p0")]
    store("1-abc123", 1, log=log, repairs=repairs, state="failed", error="disk full", rows_read=5)
    for number in range(8):
        store(f"2-{number}", 10 + number, **REFUSED)
    assert "1 repair · id abc123\n  disk full" in faucet("status", CONFIG).stdout
    shown = faucet("status", CONFIG, "--run", "abc123").stdout
    assert "retried p0" in shown
    assert r"ERROR   it broke\x1b[2J" in shown
    [run] = json.loads(faucet("status", CONFIG, "--run", "1-abc123", "--json").stdout)["runs"]
    assert run["repairs"] == [{"time": "1970-01-01T00:00:00.000+00:00", "message": "retried p0"}]
    assert "no run that is kept has the id '../x'" in faucet("status", CONFIG, "--run", "../x").stderr
