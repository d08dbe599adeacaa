import argparse

from benchmarks import backfill, backfill_tab, console, editor, files
from benchmarks.harness import FOLDER

JOBS = {
    "backfill-tab": backfill_tab.backfill_tab,
    "csv-to-jsonl": files.csv_to_jsonl,
    "editor": editor.editor,
    "backfill-windows": backfill.windows,
    "backfill-concurrency": backfill.concurrency,
    "console-first-frame": console.first_frame,
    "console-idle": console.idle,
    "console-busy": console.busy,
    "console-watched": console.watched,
    "console-memory": console.memory,
}

parser = argparse.ArgumentParser(prog="python -m benchmarks")
parser.add_argument("jobs", nargs="*", metavar="JOB", help=f"default: all of {', '.join(JOBS)}")
parser.add_argument("--rows", type=int, default=1_000_000)
parser.add_argument("--rounds", type=int, default=5)
arguments = parser.parse_args()
if unknown := set(arguments.jobs) - set(JOBS):
    parser.error(f"no such job: {', '.join(sorted(unknown))}")
FOLDER.mkdir(exist_ok=True)
for job in arguments.jobs or JOBS:
    JOBS[job](arguments.rows, arguments.rounds)
