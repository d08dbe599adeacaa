"""Configs as text, and what a diagnostic underlines in them."""

from pathlib import Path

from faucet_tui.config.loader import load_config

CSV_TO_JSONL = """\
version: 1
name: orders
pipeline:
  source:
    type: csv
    config:
      path: in.csv
  sink:
    type: jsonl
    config:
      path: out.jsonl
"""

SQLITE_BACKFILL = """\
vars:
  folder: ./data
pipeline:
  source:
    type: sqlite
    config:
      database_url: sqlite:${vars.folder}/app.db
      query: SELECT * FROM orders WHERE day >= '${backfill.start_date}' AND day < '${backfill.end_date}'
      shard: &split {key: id, count: 2}
  sink:
    type: sqlite
    config:
      database_url: "sqlite:./mirror.db"
      table_name: orders
      write_mode: upsert
      key: [id]
      delete_marker: {field: op, values: [d]}
  state: {type: file, config: {path: ./state}}
checkpoint: {interval: 1s, max_pending_batches: 8}
backfill: {window: 1d, concurrency: 4, timezone: America/New_York}
"""

MATRIX = """\
name: shop
pipeline:
  sources:
    files:
      type: csv
      config: {delimiter: ";"}
      tags: [files]
      transforms:
        - {type: set, config: {values: {origin: files}}}
  sink:
    type: jsonl
    config: {path: all.jsonl}
  sinks:
    mirror:
      type: sqlite
      config: {database_url: "sqlite:mirror.db", table_name: orders}
  transforms:
    - {type: drop, config: {fields: [note]}}
  dlq:
    sink: {type: jsonl, config: {path: dead.jsonl}}
    max_failures_total: 5
matrix:
  - id: people
    source: {ref: files, config: {path: people.csv}}
    sink: {config: {path: people.jsonl}}
  - id: orders
    source: {ref: files, config: {path: orders.csv}}
    depends_on: [people]
    tags: [daily]
"""


def load(text):
    return load_config(Path("faucet.yaml"), text)


def valid(text):
    loaded = load(text)
    assert loaded.errors == []
    return loaded.require()


def only(text):
    """The one diagnostic of `text`."""
    diagnostics = load(text).diagnostics
    assert len(diagnostics) == 1, diagnostics
    return diagnostics[0]


def underlined(text, found):
    line = text.removeprefix("\ufeff").splitlines()[found.line - 1]
    return line[found.column - 1 : found.end_column - 1 if found.end_line == found.line else None]
