name: shop
pipeline:
  sources:
    typed:
      type: parquet
      config:
        source: {type: local_path, path: in/a.parquet}
    lines:
      type: jsonl
      config: {path: in/a.jsonl}
    cells:
      type: csv
      config: {path: in/a.csv, flexible: true}
  sinks:
    typed:
      type: sqlite
      config: {database_url: ./out.db, table_name: typed, on_unknown_field: add}
    lines:
      type: sqlite
      config: {database_url: ./out.db, table_name: lines, on_unknown_field: add}
    cells:
      type: sqlite
      config: {database_url: ./out.db, table_name: cells, on_unknown_field: add}
  dlq:
    sink:
      type: jsonl
      config: {path: dead.jsonl, append: true}
matrix:
- id: typed
  source: {ref: typed}
  sink: {ref: typed}
- id: lines
  source: {ref: lines}
  sink: {ref: lines}
- id: cells
  source: {ref: cells}
  sink: {ref: cells}
