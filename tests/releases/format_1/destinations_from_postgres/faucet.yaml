name: shop
pipeline:
  sources:
    from_postgres_to_sqlite: &id001
      type: postgres
      config: {connection_url: 'postgresql://faucet@<<postgres>>', query: SELECT * FROM orders ORDER BY id}
    from_postgres_to_sqlite_upsert: *id001
    from_postgres_to_duckdb: *id001
    from_postgres_to_duckdb_upsert: *id001
    from_postgres_to_postgres: *id001
    from_postgres_to_postgres_upsert: *id001
    from_postgres_to_parquet: *id001
    from_postgres_to_csv: *id001
    from_postgres_to_jsonl: *id001
  sinks:
    from_postgres_to_sqlite:
      type: sqlite
      config: {database_url: ./out.db, table_name: from_postgres_to_sqlite}
    from_postgres_to_sqlite_upsert:
      type: sqlite
      config:
        database_url: ./out.db
        table_name: from_postgres_to_sqlite_upsert
        write_mode: upsert
        key: [id]
    from_postgres_to_duckdb:
      type: duckdb
      config: {database: ./out.duckdb, table_name: from_postgres_to_duckdb}
    from_postgres_to_duckdb_upsert:
      type: duckdb
      config:
        database: ./out.duckdb
        table_name: from_postgres_to_duckdb_upsert
        write_mode: upsert
        key: [id]
    from_postgres_to_postgres:
      type: postgres
      config: {connection_url: 'postgresql://faucet@<<postgres>>', table_name: from_postgres_to_postgres}
    from_postgres_to_postgres_upsert:
      type: postgres
      config:
        connection_url: postgresql://faucet@<<postgres>>
        table_name: from_postgres_to_postgres_upsert
        write_mode: upsert
        key: [id]
    from_postgres_to_parquet:
      type: parquet
      config:
        destination: {type: local_path, path: ./from_postgres_to_parquet/}
    from_postgres_to_csv:
      type: csv
      config: {path: from_postgres_to_csv.csv, append: true}
    from_postgres_to_jsonl:
      type: jsonl
      config: {path: from_postgres_to_jsonl.jsonl, append: true}
matrix:
- id: from_postgres_to_sqlite
  source: {ref: from_postgres_to_sqlite}
  sink: {ref: from_postgres_to_sqlite}
- id: from_postgres_to_sqlite_upsert
  source: {ref: from_postgres_to_sqlite_upsert}
  sink: {ref: from_postgres_to_sqlite_upsert}
- id: from_postgres_to_duckdb
  source: {ref: from_postgres_to_duckdb}
  sink: {ref: from_postgres_to_duckdb}
- id: from_postgres_to_duckdb_upsert
  source: {ref: from_postgres_to_duckdb_upsert}
  sink: {ref: from_postgres_to_duckdb_upsert}
- id: from_postgres_to_postgres
  source: {ref: from_postgres_to_postgres}
  sink: {ref: from_postgres_to_postgres}
- id: from_postgres_to_postgres_upsert
  source: {ref: from_postgres_to_postgres_upsert}
  sink: {ref: from_postgres_to_postgres_upsert}
- id: from_postgres_to_parquet
  source: {ref: from_postgres_to_parquet}
  sink: {ref: from_postgres_to_parquet}
- id: from_postgres_to_csv
  source: {ref: from_postgres_to_csv}
  sink: {ref: from_postgres_to_csv}
- id: from_postgres_to_jsonl
  source: {ref: from_postgres_to_jsonl}
  sink: {ref: from_postgres_to_jsonl}
execution: {max_concurrent: 1}
