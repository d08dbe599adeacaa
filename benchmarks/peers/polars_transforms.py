"""The chain of five transforms with the whole file in memory."""

import sys

import polars
from polars import col

path = sys.argv[1]
is_csv = path.endswith(".csv")
rows = polars.read_csv(path, infer_schema=False) if is_csv else polars.read_ndjson(path)
active = col("active") == "true" if is_csv else col("active")
(
    rows.filter(col("country") != "US")
    .with_columns(col("id").cast(polars.Int64), col("amount").cast(polars.Float64), active)
    .rename({"first_name": "name"})
    .drop("attributes")
    .with_columns(origin=polars.lit("shop"))
    .write_ndjson("out.jsonl")
)
