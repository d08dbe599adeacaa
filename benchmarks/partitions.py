"""Whether time grows in step with the number of files."""

from itertools import pairwise

from benchmarks.checks import holds, in_jsonl
from benchmarks.contenders import Contender, block, ours
from benchmarks.dataset import csv_folder
from benchmarks.files import JSONL_SINK
from benchmarks.harness import compare
from benchmarks.report import report_peak, report_target

_FILES = (100, 1_000, 10_000)


def _contender(files, rows_each):
    source = block("csv", path=csv_folder(files, rows_each) / "*.csv")
    check = holds(in_jsonl("out.jsonl"), files * rows_each)
    return Contender(f"{files:,} files", ours(source, JSONL_SINK), check)


def partitions(rows, rounds):
    """Linearity is judged by what one more file costs, since start-up flatters the mean."""
    rows_each = max(1, rows // _FILES[-1])
    runs = {files: _contender(files, rows_each) for files in _FILES}
    compare(f"CSV files of {rows_each:,} rows → JSONL", runs.values(), rounds)
    print("  ms a file:", ", ".join(f"{1000 * run.seconds / files:.2f}" for files, run in runs.items()))
    early, late = (1000 * (runs[b].seconds - runs[a].seconds) / (b - a) for a, b in pairwise(_FILES))
    target = f"one more file costs at most 1.5× as much past {_FILES[1]:,} as before"
    report_target(target, f"{late:.2f} ms against {early:.2f} ms", late <= 1.5 * early)
    report_peak("peak memory", max(run.mib for run in runs.values()), 200)
