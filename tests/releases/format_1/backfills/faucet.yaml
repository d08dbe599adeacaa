name: shop
pipeline:
  source:
    type: rest
    config:
      base_url: http://<<api>>
      query_params: {day: '${backfill.start_date}'}
  sink:
    type: sqlite
    config: {database_url: ./out.db, table_name: orders}
  sinks:
    duckdb:
      type: duckdb
      config:
        database: ./out.duckdb
        table_name: main.orders
        write_mode: upsert
        key: [id]
    csv:
      type: csv
      config: {path: './csv/${backfill.unit}.csv', delimiter: ;}
    jsonl:
      type: jsonl
      config: {path: jsonl/all.jsonl, append: true}
    parquet:
      type: parquet
      config:
        destination: {type: local_path, path: ./parquet/}
    stdout:
      type: stdout
      config: {}
    http:
      type: http
      config:
        url: http://<<api>>/in?v=1
        batch_mode: {type: Array}
backfill: {window: 1d, timezone: Europe/Paris}
