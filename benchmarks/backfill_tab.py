"""The Backfill tab on a pseudo-terminal, with a small plan and with the largest that there can be."""

import itertools
import json
import statistics
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

from benchmarks.folders import SCRATCH
from benchmarks.report import report_load
from benchmarks.terminal import on_terminal
from faucet_tui.backfill.plan.planner import Request, make_plan
from faucet_tui.backfill.plan.saved import record_of
from faucet_tui.config.loader import require_config
from faucet_tui.state.ledger import Ledger

_SIZES = (31, 100_000)
_START = datetime(2026, 1, 1, tzinfo=UTC)
_QUERY = "SELECT * FROM orders WHERE at >= ${backfill.start_unix} AND at < ${backfill.end_unix}"
_OPEN = """
import asyncio, pathlib, sys, time
from faucet_tui.cli.open import open_console
from faucet_tui.console.backfill.tab import BackfillTab
async def note_pauses():
    with open("pauses", "a", buffering=1) as pauses:
        while True:
            before = time.perf_counter()
            await asyncio.sleep(0.005)
            print(time.time(), (time.perf_counter() - before - 0.005) * 1000, file=pauses)
mount = BackfillTab.on_mount
BackfillTab.on_mount = lambda tab: (mount(tab), tab.run_worker(note_pauses()))
open_console(pathlib.Path(sys.argv[1]))
"""


def _config(folder):
    source = {"type": "sqlite", "config": {"database_url": "app.db", "query": _QUERY}}
    table = {"database_url": "out.db", "table_name": "orders", "write_mode": "upsert", "key": ["id"]}
    state = {"type": "file", "config": {"path": str(folder / "state")}}
    pipeline = {"source": source, "sink": {"type": "sqlite", "config": table}, "state": state}
    config = folder / "orders.json"
    config.write_text(json.dumps({"pipeline": pipeline}, indent=2))
    return config


def _own(ledger, plan):
    """All but the last window is done, and the backfill is live: the tab keeps reading a full ledger."""
    ledger_id = plan.ledger_id
    ledger.claim(ledger_id)
    ledger.launch(record_of(plan), restart=False)
    with ledger.transaction():
        for at, unit in enumerate(itertools.islice(plan.units, len(plan.units) - 1)):
            ledger.start_unit(ledger_id, unit.id, unit.start, unit.end)
            ledger.end_unit(ledger_id, unit.id, "done", 4000 + at % 500, 1 + at % 7, None)


@contextmanager
def _console(windows):
    """At 140×40, on the Config tab. Gives the terminal, and the file of its event loop's pauses."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=SCRATCH)))
        loaded = require_config(_config(folder))
        end = _START + timedelta(minutes=windows)
        plan = make_plan(loaded, Request(_START.isoformat(), end.isoformat(), "1m"))
        _own(Ledger(stack.enter_context(loaded.state.open())), plan)
        terminal = stack.enter_context(on_terminal([sys.executable, "-c", _OPEN, loaded.path], folder))
        yield terminal, folder / "pauses"


def _keys(terminal, rounds):
    """Each is timed until the pane's title names the window that it selected."""
    for _ in range(rounds):
        terminal.press("\x1b[H", until=f"{_START:%FT%H:%M}+00:00 ✓")
        for minute in range(1, 26):
            terminal.wait(0.1)
            yield terminal.press("\x1b[C", until=f"{_START:%FT%H}:{minute:02}+00:00 ✓")


def _measure(windows, rounds):
    with _console(windows) as (terminal, pauses):
        terminal.press("", until="✓ valid")
        began = time.time()
        opening = terminal.press("\x1bOS", until="queued")
        terminal.wait(0.5)
        terminal.press("s", until="▁▂▄▆█")
        opened = time.time()
        keys = list(_keys(terminal, rounds * 2))
        noted = [tuple(map(float, line.split())) for line in pauses.read_text().split("\n")[:-1]]
    return {
        "f4 to the grid, at start-up": opening,
        "key to frame, median": statistics.median(keys),
        "key to frame, p95": statistics.quantiles(keys, n=20, method="inclusive")[-1],
        "key to frame, worst": max(keys),
        "longest loop pause, opening": max(pause for at, pause in noted if began < at <= opened),
        "longest loop pause, in use": max(pause for at, pause in noted if at > opened),
    }


def backfill_tab(_rows, rounds):
    columns = [_measure(windows, rounds) for windows in _SIZES]
    print(f"\nthe Backfill tab over a live, full ledger, shaded by rows ({rounds * 50} keys; ms)")
    print(f"  {'windows':<30}", *(f"{windows:9,}" for windows in _SIZES))
    for name in columns[0]:
        print(f"  {name:<30}", *(f"{column[name]:9.0f}" for column in columns))
    report_load()
