"""Postgres → Postgres with dlt."""

import os
import sys

import dlt
from dlt.sources.sql_database import sql_table

os.environ["DATA_WRITER__DISABLE_COMPRESSION"] = "true"

origin, target = sys.argv[1:]
orders = sql_table(origin, "orders", "bench", backend="connectorx", chunk_size=50_000)
pipeline = dlt.pipeline("bench", destination=dlt.destinations.postgres(target), dataset_name="bench")
pipeline.run(orders, loader_file_format="csv")
