"""CSV → JSONL with the whole file in memory. Every cell stays text."""

import sys

import polars

polars.read_csv(sys.argv[1], infer_schema=False).write_ndjson("out.jsonl")
