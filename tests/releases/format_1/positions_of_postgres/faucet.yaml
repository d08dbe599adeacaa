name: shop
pipeline:
  sources:
    from_postgres_integer:
      type: postgres
      config:
        connection_url: postgresql://faucet@<<postgres>>
        query: SELECT * FROM orders
        incremental: {column: by_integer}
        batch_size: 2
    from_postgres_text:
      type: postgres
      config:
        connection_url: postgresql://faucet@<<postgres>>
        query: SELECT * FROM orders
        incremental: {column: by_text}
        batch_size: 2
    from_postgres_date:
      type: postgres
      config:
        connection_url: postgresql://faucet@<<postgres>>
        query: SELECT * FROM orders
        incremental: {column: by_date}
        batch_size: 2
    from_postgres_timestamp:
      type: postgres
      config:
        connection_url: postgresql://faucet@<<postgres>>
        query: SELECT * FROM orders
        incremental: {column: by_timestamp}
        batch_size: 2
    from_postgres_timestamptz:
      type: postgres
      config:
        connection_url: postgresql://faucet@<<postgres>>
        query: SELECT * FROM orders
        incremental: {column: by_timestamptz}
        batch_size: 2
    from_postgres_decimal:
      type: postgres
      config:
        connection_url: postgresql://faucet@<<postgres>>
        query: SELECT * FROM orders
        incremental: {column: by_decimal}
        batch_size: 2
    from_postgres_wide:
      type: postgres
      config:
        connection_url: postgresql://faucet@<<postgres>>
        query: SELECT * FROM orders
        incremental: {column: by_wide}
        batch_size: 2
    from_postgres_float:
      type: postgres
      config:
        connection_url: postgresql://faucet@<<postgres>>
        query: SELECT * FROM orders
        incremental: {column: by_float}
        batch_size: 2
    from_postgres_shards:
      type: postgres
      config:
        connection_url: postgresql://faucet@<<postgres>>
        query: SELECT * FROM orders
        incremental: {column: id}
        shard: {key: by_text, count: 2}
        batch_size: 2
  sinks:
    from_postgres_integer:
      type: sqlite
      config:
        database_url: ./out.db
        table_name: from_postgres_integer
        column_mapping:
          json: {column: data}
    from_postgres_text:
      type: sqlite
      config:
        database_url: ./out.db
        table_name: from_postgres_text
        column_mapping:
          json: {column: data}
    from_postgres_date:
      type: sqlite
      config:
        database_url: ./out.db
        table_name: from_postgres_date
        column_mapping:
          json: {column: data}
    from_postgres_timestamp:
      type: sqlite
      config:
        database_url: ./out.db
        table_name: from_postgres_timestamp
        column_mapping:
          json: {column: data}
    from_postgres_timestamptz:
      type: sqlite
      config:
        database_url: ./out.db
        table_name: from_postgres_timestamptz
        column_mapping:
          json: {column: data}
    from_postgres_decimal:
      type: sqlite
      config:
        database_url: ./out.db
        table_name: from_postgres_decimal
        column_mapping:
          json: {column: data}
    from_postgres_wide:
      type: sqlite
      config:
        database_url: ./out.db
        table_name: from_postgres_wide
        column_mapping:
          json: {column: data}
    from_postgres_float:
      type: sqlite
      config:
        database_url: ./out.db
        table_name: from_postgres_float
        column_mapping:
          json: {column: data}
    from_postgres_shards:
      type: sqlite
      config:
        database_url: ./out.db
        table_name: from_postgres_shards
        column_mapping:
          json: {column: data}
matrix:
- id: from_postgres_integer
  source: {ref: from_postgres_integer}
  sink: {ref: from_postgres_integer}
- id: from_postgres_text
  source: {ref: from_postgres_text}
  sink: {ref: from_postgres_text}
- id: from_postgres_date
  source: {ref: from_postgres_date}
  sink: {ref: from_postgres_date}
- id: from_postgres_timestamp
  source: {ref: from_postgres_timestamp}
  sink: {ref: from_postgres_timestamp}
- id: from_postgres_timestamptz
  source: {ref: from_postgres_timestamptz}
  sink: {ref: from_postgres_timestamptz}
- id: from_postgres_decimal
  source: {ref: from_postgres_decimal}
  sink: {ref: from_postgres_decimal}
- id: from_postgres_wide
  source: {ref: from_postgres_wide}
  sink: {ref: from_postgres_wide}
- id: from_postgres_float
  source: {ref: from_postgres_float}
  sink: {ref: from_postgres_float}
- id: from_postgres_shards
  source: {ref: from_postgres_shards}
  sink: {ref: from_postgres_shards}
checkpoint: {max_pending_batches: 1}
execution: {max_concurrent: 1}
