"""CSV → JSONL with dlt, fed Arrow batches. Every cell stays text."""

import os
import sys
from pathlib import Path

import dlt
from pyarrow import csv, string

os.environ["DATA_WRITER__DISABLE_COMPRESSION"] = "true"


@dlt.resource
def orders(path):
    with Path(path).open(encoding="utf-8") as file:
        as_text = dict.fromkeys(file.readline().strip().split(","), string())
    yield from csv.open_csv(path, convert_options=csv.ConvertOptions(column_types=as_text))


pipeline = dlt.pipeline("bench", destination=dlt.destinations.filesystem("out"), dataset_name="bench")
pipeline.run(orders(sys.argv[1]), loader_file_format="jsonl")
