"""What it costs a run to keep its history: the share of its CPU time."""

import statistics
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
import time
from pathlib import Path
from faucet_tui.cli.main import main
from faucet_tui.core import startup

tune, spent = startup.tune_for_throughput, []


def timed(function):
    def call(*arguments, **options):
        began = time.thread_time()
        result = function(*arguments, **options)
        spent.append(time.thread_time() - began)
        if options.get("last"):
            Path("share").write_text(str(sum(spent) / time.process_time()))
        return result

    return call


def tune_and_time_the_history():
    tune()
    from faucet_tui.engine.tail import RecentBatches
    from faucet_tui.worker.host import _Host

    _Host._sample, RecentBatches.add = timed(_Host._sample), timed(RecentBatches.add)


startup.tune_for_throughput = tune_and_time_the_history
main()
"""


def _has_lines(count):
    with (WORK / "out.jsonl").open("rb") as lines:
        return sum(1 for _ in lines) == count


def _measure(title, config, check, rounds):
    """Times the work itself, as two whole runs differ by more than it costs."""
    shares = []

    def check_and_read():
        shares.append(float((WORK / "share").read_text()))
        return check()

    for _ in range(rounds):
        take_turn(Contender("faucet-tui", [sys.executable, "-c", _PROGRAM, "run", config], check_and_read))
    print(f"\n{title} (median of {len(shares)}; outputs checked)")
    share = statistics.median(shares)
    report_target("keeping history takes under 3% of a run's CPU time", f"{share:.2%}", share < 0.03)
    report_load()


def history(rows, rounds):
    config = config_file(block("csv", path=csv_file(rows)), JSONL_SINK)
    _measure(f"CSV → JSONL, {rows:,} rows", config, holds(in_jsonl("out.jsonl"), rows), rounds)
    rows = max(rows, 1000)
    source = block("datagen", partitions=1000, count=rows, tick_interval="0s", batch_size=100)
    config = config_file(source, JSONL_SINK)
    _measure(f"1,000 partitions → JSONL, {rows:,} rows", config, partial(_has_lines, rows), rounds)
