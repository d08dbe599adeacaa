"""What it costs a run to keep its history: the same jobs with and without it."""

import sys
from functools import partial

from benchmarks.checks import holds, in_jsonl
from benchmarks.contenders import Contender, block, config_file
from benchmarks.dataset import csv_file
from benchmarks.files import JSONL_SINK
from benchmarks.folders import WORK
from benchmarks.harness import take_turn
from benchmarks.report import report_load, report_target

_PROGRAM = """
import sys
from faucet_tui.cli.main import main
from faucet_tui.core import startup

if sys.argv.pop(1) == "without":
    tune = startup.tune_for_throughput

    def tune_and_keep_no_history():
        tune()
        from faucet_tui.engine.tail import RecentBatches
        from faucet_tui.worker import host

        assert host._Host._sample and RecentBatches.add
        host._SAMPLE_EVERY = host._STORE_EVERY
        host._Host._sample = lambda self, last=False: self._progress()
        RecentBatches.add = lambda *_: None

    startup.tune_for_throughput = tune_and_keep_no_history
main()
"""


def _has_lines(count):
    with (WORK / "out.jsonl").open("rb") as lines:
        return sum(1 for _ in lines) == count


def _compare(title, config, check, rounds):
    """Compares the least CPU time of each, as a busy machine only ever adds to it."""
    contenders = [
        Contender(name, [sys.executable, "-c", _PROGRAM, name, "run", config], check)
        for name in ("with", "without")
    ]
    for _ in range(rounds):
        for contender in contenders:
            take_turn(contender)
    kept, bare = (min(cost.cpu_seconds for cost in contender.costs) for contender in contenders)
    print(f"\n{title} (least CPU time of {rounds}; outputs checked)")
    figure = f"{kept / bare - 1:+.1%}: {kept:.2f} s against {bare:.2f} s"
    report_target("keeping history slows a run by under 3%", figure, kept < 1.03 * bare)
    report_load()


def history(rows, rounds):
    config = config_file(block("csv", path=csv_file(rows)), JSONL_SINK)
    _compare(f"CSV → JSONL, {rows:,} rows", config, holds(in_jsonl("out.jsonl"), rows), rounds)
    rows = max(rows, 1000)
    source = block("datagen", partitions=1000, count=rows, tick_interval="0s", batch_size=100)
    config = config_file(source, JSONL_SINK)
    _compare(f"1,000 partitions → JSONL, {rows:,} rows", config, partial(_has_lines, rows), rounds)
