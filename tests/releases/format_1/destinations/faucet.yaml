name: shop
pipeline:
  sources:
    from_sqlite_to_sqlite: &id001
      type: sqlite
      config: {database_url: ./in/shop.db, query: SELECT * FROM orders ORDER BY id}
    from_sqlite_to_sqlite_upsert: *id001
    from_sqlite_to_duckdb: *id001
    from_sqlite_to_duckdb_upsert: *id001
    from_sqlite_to_parquet: *id001
    from_sqlite_to_csv: *id001
    from_sqlite_to_jsonl: *id001
    from_duckdb_to_sqlite: &id002
      type: duckdb
      config: {database: ./in/shop.duckdb, query: SELECT * FROM orders ORDER BY id}
    from_duckdb_to_sqlite_upsert: *id002
    from_duckdb_to_duckdb: *id002
    from_duckdb_to_duckdb_upsert: *id002
    from_duckdb_to_parquet: *id002
    from_duckdb_to_csv: *id002
    from_duckdb_to_jsonl: *id002
    from_parquet_to_sqlite: &id003
      type: parquet
      config:
        source: {type: local_path, path: in/a.parquet}
    from_parquet_to_sqlite_upsert: *id003
    from_parquet_to_duckdb: *id003
    from_parquet_to_duckdb_upsert: *id003
    from_parquet_to_parquet: *id003
    from_parquet_to_csv: *id003
    from_parquet_to_jsonl: *id003
    from_jsonl_to_sqlite: &id004
      type: jsonl
      config: {path: in/a.jsonl}
    from_jsonl_to_sqlite_upsert: *id004
    from_jsonl_to_duckdb: *id004
    from_jsonl_to_duckdb_upsert: *id004
    from_jsonl_to_parquet: *id004
    from_jsonl_to_csv: *id004
    from_jsonl_to_jsonl: *id004
  sinks:
    from_sqlite_to_sqlite:
      type: sqlite
      config: {database_url: ./out.db, table_name: from_sqlite_to_sqlite}
    from_sqlite_to_sqlite_upsert:
      type: sqlite
      config:
        database_url: ./out.db
        table_name: from_sqlite_to_sqlite_upsert
        write_mode: upsert
        key: [id]
    from_sqlite_to_duckdb:
      type: duckdb
      config: {database: ./out.duckdb, table_name: from_sqlite_to_duckdb}
    from_sqlite_to_duckdb_upsert:
      type: duckdb
      config:
        database: ./out.duckdb
        table_name: from_sqlite_to_duckdb_upsert
        write_mode: upsert
        key: [id]
    from_sqlite_to_parquet:
      type: parquet
      config:
        destination: {type: local_path, path: ./from_sqlite_to_parquet/}
    from_sqlite_to_csv:
      type: csv
      config: {path: from_sqlite_to_csv.csv, append: true}
    from_sqlite_to_jsonl:
      type: jsonl
      config: {path: from_sqlite_to_jsonl.jsonl, append: true}
    from_duckdb_to_sqlite:
      type: sqlite
      config: {database_url: ./out.db, table_name: from_duckdb_to_sqlite}
    from_duckdb_to_sqlite_upsert:
      type: sqlite
      config:
        database_url: ./out.db
        table_name: from_duckdb_to_sqlite_upsert
        write_mode: upsert
        key: [id]
    from_duckdb_to_duckdb:
      type: duckdb
      config: {database: ./out.duckdb, table_name: from_duckdb_to_duckdb}
    from_duckdb_to_duckdb_upsert:
      type: duckdb
      config:
        database: ./out.duckdb
        table_name: from_duckdb_to_duckdb_upsert
        write_mode: upsert
        key: [id]
    from_duckdb_to_parquet:
      type: parquet
      config:
        destination: {type: local_path, path: ./from_duckdb_to_parquet/}
    from_duckdb_to_csv:
      type: csv
      config: {path: from_duckdb_to_csv.csv, append: true}
    from_duckdb_to_jsonl:
      type: jsonl
      config: {path: from_duckdb_to_jsonl.jsonl, append: true}
    from_parquet_to_sqlite:
      type: sqlite
      config: {database_url: ./out.db, table_name: from_parquet_to_sqlite}
    from_parquet_to_sqlite_upsert:
      type: sqlite
      config:
        database_url: ./out.db
        table_name: from_parquet_to_sqlite_upsert
        write_mode: upsert
        key: [id]
    from_parquet_to_duckdb:
      type: duckdb
      config: {database: ./out.duckdb, table_name: from_parquet_to_duckdb}
    from_parquet_to_duckdb_upsert:
      type: duckdb
      config:
        database: ./out.duckdb
        table_name: from_parquet_to_duckdb_upsert
        write_mode: upsert
        key: [id]
    from_parquet_to_parquet:
      type: parquet
      config:
        destination: {type: local_path, path: ./from_parquet_to_parquet/}
    from_parquet_to_csv:
      type: csv
      config: {path: from_parquet_to_csv.csv, append: true}
    from_parquet_to_jsonl:
      type: jsonl
      config: {path: from_parquet_to_jsonl.jsonl, append: true}
    from_jsonl_to_sqlite:
      type: sqlite
      config: {database_url: ./out.db, table_name: from_jsonl_to_sqlite}
    from_jsonl_to_sqlite_upsert:
      type: sqlite
      config:
        database_url: ./out.db
        table_name: from_jsonl_to_sqlite_upsert
        write_mode: upsert
        key: [id]
    from_jsonl_to_duckdb:
      type: duckdb
      config: {database: ./out.duckdb, table_name: from_jsonl_to_duckdb}
    from_jsonl_to_duckdb_upsert:
      type: duckdb
      config:
        database: ./out.duckdb
        table_name: from_jsonl_to_duckdb_upsert
        write_mode: upsert
        key: [id]
    from_jsonl_to_parquet:
      type: parquet
      config:
        destination: {type: local_path, path: ./from_jsonl_to_parquet/}
    from_jsonl_to_csv:
      type: csv
      config: {path: from_jsonl_to_csv.csv, append: true}
    from_jsonl_to_jsonl:
      type: jsonl
      config: {path: from_jsonl_to_jsonl.jsonl, append: true}
matrix:
- id: from_sqlite_to_sqlite
  source: {ref: from_sqlite_to_sqlite}
  sink: {ref: from_sqlite_to_sqlite}
- id: from_sqlite_to_sqlite_upsert
  source: {ref: from_sqlite_to_sqlite_upsert}
  sink: {ref: from_sqlite_to_sqlite_upsert}
- id: from_sqlite_to_duckdb
  source: {ref: from_sqlite_to_duckdb}
  sink: {ref: from_sqlite_to_duckdb}
- id: from_sqlite_to_duckdb_upsert
  source: {ref: from_sqlite_to_duckdb_upsert}
  sink: {ref: from_sqlite_to_duckdb_upsert}
- id: from_sqlite_to_parquet
  source: {ref: from_sqlite_to_parquet}
  sink: {ref: from_sqlite_to_parquet}
- id: from_sqlite_to_csv
  source: {ref: from_sqlite_to_csv}
  sink: {ref: from_sqlite_to_csv}
- id: from_sqlite_to_jsonl
  source: {ref: from_sqlite_to_jsonl}
  sink: {ref: from_sqlite_to_jsonl}
- id: from_duckdb_to_sqlite
  source: {ref: from_duckdb_to_sqlite}
  sink: {ref: from_duckdb_to_sqlite}
- id: from_duckdb_to_sqlite_upsert
  source: {ref: from_duckdb_to_sqlite_upsert}
  sink: {ref: from_duckdb_to_sqlite_upsert}
- id: from_duckdb_to_duckdb
  source: {ref: from_duckdb_to_duckdb}
  sink: {ref: from_duckdb_to_duckdb}
- id: from_duckdb_to_duckdb_upsert
  source: {ref: from_duckdb_to_duckdb_upsert}
  sink: {ref: from_duckdb_to_duckdb_upsert}
- id: from_duckdb_to_parquet
  source: {ref: from_duckdb_to_parquet}
  sink: {ref: from_duckdb_to_parquet}
- id: from_duckdb_to_csv
  source: {ref: from_duckdb_to_csv}
  sink: {ref: from_duckdb_to_csv}
- id: from_duckdb_to_jsonl
  source: {ref: from_duckdb_to_jsonl}
  sink: {ref: from_duckdb_to_jsonl}
- id: from_parquet_to_sqlite
  source: {ref: from_parquet_to_sqlite}
  sink: {ref: from_parquet_to_sqlite}
- id: from_parquet_to_sqlite_upsert
  source: {ref: from_parquet_to_sqlite_upsert}
  sink: {ref: from_parquet_to_sqlite_upsert}
- id: from_parquet_to_duckdb
  source: {ref: from_parquet_to_duckdb}
  sink: {ref: from_parquet_to_duckdb}
- id: from_parquet_to_duckdb_upsert
  source: {ref: from_parquet_to_duckdb_upsert}
  sink: {ref: from_parquet_to_duckdb_upsert}
- id: from_parquet_to_parquet
  source: {ref: from_parquet_to_parquet}
  sink: {ref: from_parquet_to_parquet}
- id: from_parquet_to_csv
  source: {ref: from_parquet_to_csv}
  sink: {ref: from_parquet_to_csv}
- id: from_parquet_to_jsonl
  source: {ref: from_parquet_to_jsonl}
  sink: {ref: from_parquet_to_jsonl}
- id: from_jsonl_to_sqlite
  source: {ref: from_jsonl_to_sqlite}
  sink: {ref: from_jsonl_to_sqlite}
- id: from_jsonl_to_sqlite_upsert
  source: {ref: from_jsonl_to_sqlite_upsert}
  sink: {ref: from_jsonl_to_sqlite_upsert}
- id: from_jsonl_to_duckdb
  source: {ref: from_jsonl_to_duckdb}
  sink: {ref: from_jsonl_to_duckdb}
- id: from_jsonl_to_duckdb_upsert
  source: {ref: from_jsonl_to_duckdb_upsert}
  sink: {ref: from_jsonl_to_duckdb_upsert}
- id: from_jsonl_to_parquet
  source: {ref: from_jsonl_to_parquet}
  sink: {ref: from_jsonl_to_parquet}
- id: from_jsonl_to_csv
  source: {ref: from_jsonl_to_csv}
  sink: {ref: from_jsonl_to_csv}
- id: from_jsonl_to_jsonl
  source: {ref: from_jsonl_to_jsonl}
  sink: {ref: from_jsonl_to_jsonl}
execution: {max_concurrent: 1}
