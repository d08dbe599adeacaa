"""JSONL → Parquet with the whole file in memory."""

import sys

import polars

polars.read_ndjson(sys.argv[1]).write_parquet("out.parquet", compression="snappy")
