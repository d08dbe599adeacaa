"""CSV → JSONL with dlt, fed Arrow batches, which is faster than its own readers. Every cell stays text."""

import sys
from pathlib import Path

import dlt
from dlt_setup import load
from pyarrow import csv, string


@dlt.resource
def orders(path):
    with Path(path).open(encoding="utf-8") as file:
        as_text = dict.fromkeys(file.readline().strip().split(","), string())
    yield from csv.open_csv(path, convert_options=csv.ConvertOptions(column_types=as_text))


if __name__ == "__main__":
    path, file_format, workers = sys.argv[1:]
    load(orders(path), dlt.destinations.filesystem("out"), file_format, workers)
