name: shop
pipeline:
  sources:
    csv:
      type: csv
      config: {path: ./in/a.csv, delimiter: ;, batch_size: 2}
    csv_cp1252:
      type: csv
      config: {path: <<folder>>/in/b.csv, encoding: cp1252, batch_size: 2}
    jsonl:
      type: jsonl
      config: {path: in/*.jsonl, batch_size: 2}
    jsonl_gzip:
      type: jsonl
      config: {path: ./in/a.jsonl.gz, batch_size: 2}
    parquet:
      type: parquet
      config:
        source: {type: local_path, path: ./in/a.parquet}
        batch_size: 2
    parquet_glob:
      type: parquet
      config:
        source: {type: glob, pattern: in/*.parquet}
        columns: [id]
        batch_size: 2
    datagen:
      type: datagen
      config: {partitions: 1, count: 8, seed: 7, tick_interval: 0s, batch_size: 2}
    rest_number:
      type: rest
      config:
        base_url: http://<<api>>
        path: /orders
        records_path: $.data[*]
        replication_method: &id001 {type: Incremental}
        replication_key: id
        partitions:
        - {shop: eu}
        batch_size: 2
    rest_time:
      type: rest
      config:
        base_url: http://<<api>>
        path: /orders
        records_path: $.data[*]
        replication_method: *id001
        replication_key: at
        replication_bind: {name: since}
        batch_size: 2
    from_sqlite_integer:
      type: sqlite
      config:
        database_url: ./in/shop.db
        query: SELECT * FROM orders
        incremental: {column: by_integer}
        batch_size: 2
    from_sqlite_text:
      type: sqlite
      config:
        database_url: ./in/shop.db
        query: SELECT * FROM orders
        incremental: {column: by_text}
        batch_size: 2
    from_sqlite_date:
      type: sqlite
      config:
        database_url: ./in/shop.db
        query: SELECT * FROM orders
        incremental: {column: by_date}
        batch_size: 2
    from_sqlite_timestamp:
      type: sqlite
      config:
        database_url: ./in/shop.db
        query: SELECT * FROM orders
        incremental: {column: by_timestamp}
        batch_size: 2
    from_sqlite_timestamptz:
      type: sqlite
      config:
        database_url: ./in/shop.db
        query: SELECT * FROM orders
        incremental: {column: by_timestamptz}
        batch_size: 2
    from_sqlite_decimal:
      type: sqlite
      config:
        database_url: ./in/shop.db
        query: SELECT * FROM orders
        incremental: {column: by_decimal}
        batch_size: 2
    from_sqlite_float:
      type: sqlite
      config:
        database_url: ./in/shop.db
        query: SELECT * FROM orders
        incremental: {column: by_float}
        batch_size: 2
    from_sqlite_shards:
      type: sqlite
      config:
        database_url: ./in/shop.db
        query: SELECT * FROM orders
        incremental: {column: id}
        shard: {key: by_text, count: 2}
        batch_size: 2
    from_duckdb_integer:
      type: duckdb
      config:
        database: ./in/shop.duckdb
        query: SELECT * FROM orders
        incremental: {column: by_integer}
        batch_size: 2
    from_duckdb_text:
      type: duckdb
      config:
        database: ./in/shop.duckdb
        query: SELECT * FROM orders
        incremental: {column: by_text}
        batch_size: 2
    from_duckdb_date:
      type: duckdb
      config:
        database: ./in/shop.duckdb
        query: SELECT * FROM orders
        incremental: {column: by_date}
        batch_size: 2
    from_duckdb_timestamp:
      type: duckdb
      config:
        database: ./in/shop.duckdb
        query: SELECT * FROM orders
        incremental: {column: by_timestamp}
        batch_size: 2
    from_duckdb_timestamptz:
      type: duckdb
      config:
        database: ./in/shop.duckdb
        query: SELECT * FROM orders
        incremental: {column: by_timestamptz}
        batch_size: 2
    from_duckdb_decimal:
      type: duckdb
      config:
        database: ./in/shop.duckdb
        query: SELECT * FROM orders
        incremental: {column: by_decimal}
        batch_size: 2
    from_duckdb_wide:
      type: duckdb
      config:
        database: ./in/shop.duckdb
        query: SELECT * FROM orders
        incremental: {column: by_wide}
        batch_size: 2
    from_duckdb_float:
      type: duckdb
      config:
        database: ./in/shop.duckdb
        query: SELECT * FROM orders
        incremental: {column: by_float}
        batch_size: 2
    from_duckdb_shards:
      type: duckdb
      config:
        database: ./in/shop.duckdb
        query: SELECT * FROM orders
        incremental: {column: id}
        shard: {key: by_text, count: 2}
        batch_size: 2
  sinks:
    csv:
      type: sqlite
      config:
        database_url: ./out.db
        table_name: csv
        column_mapping:
          json: {column: data}
    csv_cp1252:
      type: sqlite
      config:
        database_url: ./out.db
        table_name: csv_cp1252
        column_mapping:
          json: {column: data}
    jsonl:
      type: sqlite
      config:
        database_url: ./out.db
        table_name: jsonl
        column_mapping:
          json: {column: data}
    jsonl_gzip:
      type: sqlite
      config:
        database_url: ./out.db
        table_name: jsonl_gzip
        column_mapping:
          json: {column: data}
    parquet:
      type: sqlite
      config:
        database_url: ./out.db
        table_name: parquet
        column_mapping:
          json: {column: data}
    parquet_glob:
      type: sqlite
      config:
        database_url: ./out.db
        table_name: parquet_glob
        column_mapping:
          json: {column: data}
    datagen:
      type: sqlite
      config:
        database_url: ./out.db
        table_name: datagen
        column_mapping:
          json: {column: data}
    rest_number:
      type: sqlite
      config:
        database_url: ./out.db
        table_name: rest_number
        column_mapping:
          json: {column: data}
    rest_time:
      type: sqlite
      config:
        database_url: ./out.db
        table_name: rest_time
        column_mapping:
          json: {column: data}
    from_sqlite_integer:
      type: sqlite
      config:
        database_url: ./out.db
        table_name: from_sqlite_integer
        column_mapping:
          json: {column: data}
    from_sqlite_text:
      type: sqlite
      config:
        database_url: ./out.db
        table_name: from_sqlite_text
        column_mapping:
          json: {column: data}
    from_sqlite_date:
      type: sqlite
      config:
        database_url: ./out.db
        table_name: from_sqlite_date
        column_mapping:
          json: {column: data}
    from_sqlite_timestamp:
      type: sqlite
      config:
        database_url: ./out.db
        table_name: from_sqlite_timestamp
        column_mapping:
          json: {column: data}
    from_sqlite_timestamptz:
      type: sqlite
      config:
        database_url: ./out.db
        table_name: from_sqlite_timestamptz
        column_mapping:
          json: {column: data}
    from_sqlite_decimal:
      type: sqlite
      config:
        database_url: ./out.db
        table_name: from_sqlite_decimal
        column_mapping:
          json: {column: data}
    from_sqlite_float:
      type: sqlite
      config:
        database_url: ./out.db
        table_name: from_sqlite_float
        column_mapping:
          json: {column: data}
    from_sqlite_shards:
      type: sqlite
      config:
        database_url: ./out.db
        table_name: from_sqlite_shards
        column_mapping:
          json: {column: data}
    from_duckdb_integer:
      type: sqlite
      config:
        database_url: ./out.db
        table_name: from_duckdb_integer
        column_mapping:
          json: {column: data}
    from_duckdb_text:
      type: sqlite
      config:
        database_url: ./out.db
        table_name: from_duckdb_text
        column_mapping:
          json: {column: data}
    from_duckdb_date:
      type: sqlite
      config:
        database_url: ./out.db
        table_name: from_duckdb_date
        column_mapping:
          json: {column: data}
    from_duckdb_timestamp:
      type: sqlite
      config:
        database_url: ./out.db
        table_name: from_duckdb_timestamp
        column_mapping:
          json: {column: data}
    from_duckdb_timestamptz:
      type: sqlite
      config:
        database_url: ./out.db
        table_name: from_duckdb_timestamptz
        column_mapping:
          json: {column: data}
    from_duckdb_decimal:
      type: sqlite
      config:
        database_url: ./out.db
        table_name: from_duckdb_decimal
        column_mapping:
          json: {column: data}
    from_duckdb_wide:
      type: sqlite
      config:
        database_url: ./out.db
        table_name: from_duckdb_wide
        column_mapping:
          json: {column: data}
    from_duckdb_float:
      type: sqlite
      config:
        database_url: ./out.db
        table_name: from_duckdb_float
        column_mapping:
          json: {column: data}
    from_duckdb_shards:
      type: sqlite
      config:
        database_url: ./out.db
        table_name: from_duckdb_shards
        column_mapping:
          json: {column: data}
matrix:
- id: csv
  source: {ref: csv}
  sink: {ref: csv}
- id: csv_cp1252
  source: {ref: csv_cp1252}
  sink: {ref: csv_cp1252}
- id: jsonl
  source: {ref: jsonl}
  sink: {ref: jsonl}
- id: jsonl_gzip
  source: {ref: jsonl_gzip}
  sink: {ref: jsonl_gzip}
- id: parquet
  source: {ref: parquet}
  sink: {ref: parquet}
- id: parquet_glob
  source: {ref: parquet_glob}
  sink: {ref: parquet_glob}
- id: datagen
  source: {ref: datagen}
  sink: {ref: datagen}
- id: rest_number
  source: {ref: rest_number}
  sink: {ref: rest_number}
- id: rest_time
  source: {ref: rest_time}
  sink: {ref: rest_time}
- id: from_sqlite_integer
  source: {ref: from_sqlite_integer}
  sink: {ref: from_sqlite_integer}
- id: from_sqlite_text
  source: {ref: from_sqlite_text}
  sink: {ref: from_sqlite_text}
- id: from_sqlite_date
  source: {ref: from_sqlite_date}
  sink: {ref: from_sqlite_date}
- id: from_sqlite_timestamp
  source: {ref: from_sqlite_timestamp}
  sink: {ref: from_sqlite_timestamp}
- id: from_sqlite_timestamptz
  source: {ref: from_sqlite_timestamptz}
  sink: {ref: from_sqlite_timestamptz}
- id: from_sqlite_decimal
  source: {ref: from_sqlite_decimal}
  sink: {ref: from_sqlite_decimal}
- id: from_sqlite_float
  source: {ref: from_sqlite_float}
  sink: {ref: from_sqlite_float}
- id: from_sqlite_shards
  source: {ref: from_sqlite_shards}
  sink: {ref: from_sqlite_shards}
- id: from_duckdb_integer
  source: {ref: from_duckdb_integer}
  sink: {ref: from_duckdb_integer}
- id: from_duckdb_text
  source: {ref: from_duckdb_text}
  sink: {ref: from_duckdb_text}
- id: from_duckdb_date
  source: {ref: from_duckdb_date}
  sink: {ref: from_duckdb_date}
- id: from_duckdb_timestamp
  source: {ref: from_duckdb_timestamp}
  sink: {ref: from_duckdb_timestamp}
- id: from_duckdb_timestamptz
  source: {ref: from_duckdb_timestamptz}
  sink: {ref: from_duckdb_timestamptz}
- id: from_duckdb_decimal
  source: {ref: from_duckdb_decimal}
  sink: {ref: from_duckdb_decimal}
- id: from_duckdb_wide
  source: {ref: from_duckdb_wide}
  sink: {ref: from_duckdb_wide}
- id: from_duckdb_float
  source: {ref: from_duckdb_float}
  sink: {ref: from_duckdb_float}
- id: from_duckdb_shards
  source: {ref: from_duckdb_shards}
  sink: {ref: from_duckdb_shards}
checkpoint: {max_pending_batches: 1}
execution: {max_concurrent: 1}
