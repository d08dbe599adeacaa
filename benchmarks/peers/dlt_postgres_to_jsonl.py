"""Postgres → JSONL with dlt."""

import os
import sys

import dlt
from dlt.sources.sql_database import sql_table

os.environ["DATA_WRITER__DISABLE_COMPRESSION"] = "true"

orders = sql_table(sys.argv[1], "orders", "bench", backend="connectorx", chunk_size=50_000)
pipeline = dlt.pipeline("bench", destination=dlt.destinations.filesystem("out"), dataset_name="bench")
pipeline.run(orders, loader_file_format="jsonl")
