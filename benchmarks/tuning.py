"""What each piece of `core/startup.py` gains: the same jobs, with one piece turned off at a time."""

import importlib.util
import statistics
import sys
from functools import partial

from benchmarks.checks import holds, in_jsonl
from benchmarks.contenders import Contender, block, config_file
from benchmarks.dataset import csv_file, jsonl_file
from benchmarks.files import JSONL_SINK
from benchmarks.harness import take_turn
from benchmarks.report import report_load
from benchmarks.transforms import CHAIN, is_transformed

_PIECES = {
    "the import blocker": "_block_imports",
    "Arrow on the system allocator": "_use_system_allocator_in_arrow",
    "the limit on malloc arenas": "_limit_malloc_arenas",
    "collecting on a timer": "_collect_on_a_timer",
}
_PROGRAM = """
import sys
from faucet_tui.cli.main import main
from faucet_tui.core import startup

if piece := sys.argv.pop(1):
    assert hasattr(startup, piece), piece
    setattr(startup, piece, lambda: None)
main()
"""


def _compare(title, config, check, rounds):
    """Compares CPU time within each round, which a busy machine disturbs less than the time on the clock."""
    variants = {"everything on": "", **{f"without {name}": piece for name, piece in _PIECES.items()}}
    contenders = [
        Contender(name, [sys.executable, "-c", _PROGRAM, piece, "run", config], check)
        for name, piece in variants.items()
    ]
    for _ in range(rounds):
        for contender in contenders:
            take_turn(contender)
    peaks = [statistics.median(cost.mib for cost in contender.costs) for contender in contenders]
    print(f"\n{title} (median of {rounds}; outputs checked)")
    for contender, mib in zip(contenders, peaks, strict=True):
        cpu, times = contender.cpu_seconds, [cost.cpu_seconds for cost in contender.costs]
        pairs = zip(times, contenders[0].costs, strict=True)
        change = statistics.median(time / tuned.cpu_seconds for time, tuned in pairs) - 1
        print(
            f"  {contender.name:<40}CPU {cpu:6.2f} s {change:+5.0%}"
            f" ({min(times):.2f}–{max(times):.2f}){mib:7.0f} MiB {mib / peaks[0] - 1:+5.0%}"
        )
    report_load()


def tuning(rows, rounds):
    if missing := [name for name in ("numpy", "pandas") if importlib.util.find_spec(name) is None]:
        print(f"\nThe import blocker will show no gain, as this environment has no {' or '.join(missing)}.")
    for count in (10, rows):
        config = config_file(block("csv", path=csv_file(count)), JSONL_SINK)
        _compare(f"CSV → JSONL, {count:,} rows", config, holds(in_jsonl("out.jsonl"), count), rounds)
    config = config_file(block("jsonl", path=jsonl_file(rows)), JSONL_SINK, transforms=CHAIN)
    _compare(f"JSONL → five transforms → JSONL, {rows:,} rows", config, partial(is_transformed, rows), rounds)
