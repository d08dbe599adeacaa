"""Runs a real config through the engine, in this process."""

import json
from pathlib import Path

from faucet_tui.config.loader import require_config
from faucet_tui.worker.row_run import PipelineRun
from tests.support.backfills import jsonl
from tests.support.postgres import shared_server

CONFIG = Path("p.json")
DLQ = {"sink": jsonl("dead.jsonl", append=True)}


def connector(kind, keys):
    return {"type": kind, "config": keys}


def transform(kind, **keys):
    return connector(kind, keys)


def from_records(records, batch_size=None):
    """Writes dicts, or lines of JSON, to a file, and gives the source that reads it."""
    lines = (record if isinstance(record, str) else json.dumps(record) for record in records)
    Path("in.jsonl").write_text("".join(f"{line}\n" for line in lines))
    return jsonl("in.jsonl", batch_size=batch_size)


def from_csv(text, **keys):
    Path("in.csv").write_text(text)
    return connector("csv", {"path": "in.csv", **keys})


def from_query(kind, table_keys, query, **keys):
    """Gives a source that reads the database which a sink of `table_keys` writes."""
    database = {key: value for key, value in table_keys.items() if key.startswith(("database", "connection"))}
    return connector(kind, {**database, "query": query, **keys})


def write_pipeline(source, kind, keys, *transforms, **blocks):
    """`blocks` are further keys of `pipeline`, such as `dlq` and `schema`."""
    pipeline = {"source": source, "transforms": transforms, "sink": connector(kind, keys), **blocks}
    CONFIG.write_text(json.dumps({"name": "p", "pipeline": pipeline}))
    return CONFIG


def error_of(*pipeline, **blocks):
    """Runs what `write_pipeline` writes. Gives the run's error, which is None if it completed."""
    config = require_config(write_pipeline(*pipeline, **blocks))
    return PipelineRun(config.sample_pipeline()).run().error


def load(*pipeline, **blocks):
    """Runs what `write_pipeline` writes, which must complete."""
    error = error_of(*pipeline, **blocks)
    assert error is None, error


def dead_letters():
    return [json.loads(line) for line in Path("dead.jsonl").read_text().splitlines()]


def from_postgres(query, **keys):
    """Gives a source for a query that needs no table."""
    return connector("postgres", {"connection_url": shared_server().url(), "query": query, **keys})


def from_duckdb(query, **keys):
    return connector("duckdb", {"database": ":memory:", "query": query, **keys})
