"""Postgres → another Postgres, or → JSONL in a folder, with dlt on ConnectorX."""

import sys

from dlt.destinations import filesystem, postgres
from dlt.sources.sql_database import sql_table
from dlt_setup import load

if __name__ == "__main__":
    origin, target, file_format, workers = sys.argv[1:]
    orders = sql_table(
        origin.replace("postgresql:", "postgresql+psycopg2:"),
        "orders",
        "bench",
        backend="connectorx",
        backend_kwargs={"return_type": "arrow_stream"},
        chunk_size=50_000,
    )
    destination = filesystem if file_format == "jsonl" else postgres
    load(orders, destination(target), file_format, workers)
