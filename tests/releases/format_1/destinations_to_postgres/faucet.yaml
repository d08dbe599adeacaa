name: shop
pipeline:
  sources:
    from_sqlite_to_postgres: &id001
      type: sqlite
      config: {database_url: ./in/shop.db, query: SELECT * FROM orders ORDER BY id}
    from_sqlite_to_postgres_upsert: *id001
    from_duckdb_to_postgres: &id002
      type: duckdb
      config: {database: ./in/shop.duckdb, query: SELECT * FROM orders ORDER BY id}
    from_duckdb_to_postgres_upsert: *id002
    from_parquet_to_postgres: &id003
      type: parquet
      config:
        source: {type: local_path, path: in/a.parquet}
    from_parquet_to_postgres_upsert: *id003
    from_jsonl_to_postgres: &id004
      type: jsonl
      config: {path: in/a.jsonl}
    from_jsonl_to_postgres_upsert: *id004
  sinks:
    from_sqlite_to_postgres:
      type: postgres
      config: {connection_url: 'postgresql://faucet@<<postgres>>', table_name: from_sqlite_to_postgres}
    from_sqlite_to_postgres_upsert:
      type: postgres
      config:
        connection_url: postgresql://faucet@<<postgres>>
        table_name: from_sqlite_to_postgres_upsert
        write_mode: upsert
        key: [id]
    from_duckdb_to_postgres:
      type: postgres
      config: {connection_url: 'postgresql://faucet@<<postgres>>', table_name: from_duckdb_to_postgres}
    from_duckdb_to_postgres_upsert:
      type: postgres
      config:
        connection_url: postgresql://faucet@<<postgres>>
        table_name: from_duckdb_to_postgres_upsert
        write_mode: upsert
        key: [id]
    from_parquet_to_postgres:
      type: postgres
      config: {connection_url: 'postgresql://faucet@<<postgres>>', table_name: from_parquet_to_postgres}
    from_parquet_to_postgres_upsert:
      type: postgres
      config:
        connection_url: postgresql://faucet@<<postgres>>
        table_name: from_parquet_to_postgres_upsert
        write_mode: upsert
        key: [id]
    from_jsonl_to_postgres:
      type: postgres
      config: {connection_url: 'postgresql://faucet@<<postgres>>', table_name: from_jsonl_to_postgres}
    from_jsonl_to_postgres_upsert:
      type: postgres
      config:
        connection_url: postgresql://faucet@<<postgres>>
        table_name: from_jsonl_to_postgres_upsert
        write_mode: upsert
        key: [id]
matrix:
- id: from_sqlite_to_postgres
  source: {ref: from_sqlite_to_postgres}
  sink: {ref: from_sqlite_to_postgres}
- id: from_sqlite_to_postgres_upsert
  source: {ref: from_sqlite_to_postgres_upsert}
  sink: {ref: from_sqlite_to_postgres_upsert}
- id: from_duckdb_to_postgres
  source: {ref: from_duckdb_to_postgres}
  sink: {ref: from_duckdb_to_postgres}
- id: from_duckdb_to_postgres_upsert
  source: {ref: from_duckdb_to_postgres_upsert}
  sink: {ref: from_duckdb_to_postgres_upsert}
- id: from_parquet_to_postgres
  source: {ref: from_parquet_to_postgres}
  sink: {ref: from_parquet_to_postgres}
- id: from_parquet_to_postgres_upsert
  source: {ref: from_parquet_to_postgres_upsert}
  sink: {ref: from_parquet_to_postgres_upsert}
- id: from_jsonl_to_postgres
  source: {ref: from_jsonl_to_postgres}
  sink: {ref: from_jsonl_to_postgres}
- id: from_jsonl_to_postgres_upsert
  source: {ref: from_jsonl_to_postgres_upsert}
  sink: {ref: from_jsonl_to_postgres_upsert}
execution: {max_concurrent: 1}
