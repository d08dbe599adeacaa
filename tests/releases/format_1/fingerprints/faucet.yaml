name: shop
pipeline:
  sources:
    sqlite: &id001
      type: sqlite
      config:
        database_url: ./in/shop.db
        query: ${file:in/query.txt}
        incremental: {column: id, lookback: 2}
        shard: {key: id, count: 2}
    duckdb: &id002
      type: duckdb
      config:
        database: ./in/shop.duckdb
        query: ${file:in/query.txt}
        incremental: {column: id, lookback: 2}
        shard: {key: id, count: 2}
    postgres:
      type: postgres
      config:
        connection_url: postgresql://faucet@<<postgres>>
        query: ${file:in/query.txt}
        incremental: {column: id, lookback: 2}
        shard: {key: id, count: 2}
    params:
      type: postgres
      config:
        connection_url: postgresql://faucet@<<postgres>>
        query: SELECT * FROM orders WHERE id < $1
        params: [5]
        incremental: {column: id}
        max_connections: 2
    transformed: *id001
    parts: *id002
    api:
      type: rest
      config:
        base_url: http://<<api>>/v1
        auth: &id003
          type: bearer
          config: {token: '${file:in/token.txt}'}
        headers: &id004 {Accept: application/json}
        records_path: $.data[*]
        pagination: {type: Cursor, next_token_path: $.next, param_name: after}
        method: POST
        body: {all: true}
        replication_method: {type: Incremental}
        replication_key: id
  sinks:
    sqlite:
      type: sqlite
      config:
        database_url: ./out.db
        table_name: Merged
        column_mapping: auto_map
        write_mode: upsert
        key: [id]
        version_column: seq
        on_unknown_field: add
        delete_marker:
          field: op
          values: [d]
    duckdb:
      type: duckdb
      config:
        database: ./out.duckdb
        table_name: Merged
        column_mapping: auto_map
        write_mode: upsert
        key: [id]
        version_column: seq
        on_unknown_field: add
        delete_marker:
          field: op
          values: [d]
    postgres:
      type: postgres
      config:
        connection_url: postgresql://faucet@<<postgres>>
        table_name: Merged
        column_mapping: auto_map
        write_mode: upsert
        key: [id]
        version_column: seq
        on_unknown_field: add
        delete_marker:
          field: op
          values: [d]
    params:
      type: postgres
      config:
        connection_url: postgresql://faucet@<<postgres>>
        table_name: whole
        column_mapping:
          json: {column: body}
        write_method: copy
        max_connections: 2
    transformed:
      type: csv
      config: {path: o.csv.gz, delimiter: 9, write_headers: false, spreadsheet_safe: true}
    parts:
      type: parquet
      config:
        destination: {type: local_path, path: o/}
        compression: zstd
        max_rows_per_file: 9
    api:
      type: http
      config:
        url: http://<<api>>/in
        method: PUT
        auth: *id003
        headers: *id004
matrix:
- id: sqlite
  source: {ref: sqlite}
  sink: {ref: sqlite}
- id: duckdb
  source: {ref: duckdb}
  sink: {ref: duckdb}
- id: postgres
  source: {ref: postgres}
  sink: {ref: postgres}
- id: params
  source: {ref: params}
  sink: {ref: params}
- id: transformed
  source: {ref: transformed}
  sink: {ref: transformed}
  transforms:
  - type: flatten
    config: {separator: _}
  - type: keys_case
    config: {mode: snake}
  - type: set
    config:
      values: {loaded: '${vars.by}'}
  - type: cast
    config:
      fields:
        id: {type: int}
      on_error: 'null'
  - type: hash
    config:
      fields: [op]
      algorithm: blake3
  - type: redact
    config:
      fields: [op]
  - type: rename_field
    config:
      fields: {op: kind}
  - type: select
    config:
      fields: [id, kind, loaded]
  - type: sql
    config: {query: SELECT * FROM batch}
- id: parts
  source: {ref: parts}
  sink: {ref: parts}
- id: api
  source: {ref: api}
  sink: {ref: api}
vars: {by: night}
execution: {max_concurrent: 1}
