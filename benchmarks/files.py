"""Jobs that need no server."""

import hashlib
from functools import partial

from benchmarks.dataset import csv_file
from benchmarks.harness import FOLDER, PEER_PYTHON, Contender, compare, ours

_POLARS = "import polars, sys; polars.read_csv(sys.argv[1], infer_schema=False).write_ndjson(sys.argv[2])"


def _file_digest(path):
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def csv_to_jsonl(rows, rounds):
    source, out = csv_file(FOLDER, rows), FOLDER / "out.jsonl"
    checks = {"digest": partial(_file_digest, out), "reset": partial(out.unlink, missing_ok=True)}
    pipeline = ours(
        "csv-to-jsonl",
        {"type": "csv", "config": {"path": str(source)}},
        {"type": "jsonl", "config": {"path": str(out)}},
    )
    contenders = [
        Contender("polars, one shot", [PEER_PYTHON, "-c", _POLARS, source, out], **checks),
        Contender("faucet-tui", pipeline, **checks),
    ]
    compare(f"CSV → JSONL, {rows:,} rows", contenders, rounds)
