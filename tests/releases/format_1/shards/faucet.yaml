name: shop
pipeline:
  sources:
    sqlite_integer:
      type: sqlite
      config:
        database_url: ./in/shop.db
        query: SELECT id, by_integer AS k, 'no number' AS bad FROM orders
        shard: {key: k, count: 3}
    sqlite_text:
      type: sqlite
      config:
        database_url: ./in/shop.db
        query: SELECT id, by_text AS k, 'no number' AS bad FROM orders
        shard: {key: k, count: 3}
    sqlite_digits:
      type: sqlite
      config:
        database_url: ./in/shop.db
        query: SELECT id, by_digits AS k, 'no number' AS bad FROM orders
        shard: {key: k, count: 3}
    sqlite_float:
      type: sqlite
      config:
        database_url: ./in/shop.db
        query: SELECT id, by_float AS k, 'no number' AS bad FROM orders
        shard: {key: k, count: 3}
    sqlite_decimal:
      type: sqlite
      config:
        database_url: ./in/shop.db
        query: SELECT id, by_decimal AS k, 'no number' AS bad FROM orders
        shard: {key: k, count: 3}
    sqlite_date:
      type: sqlite
      config:
        database_url: ./in/shop.db
        query: SELECT id, by_date AS k, 'no number' AS bad FROM orders
        shard: {key: k, count: 3}
    sqlite_timestamp:
      type: sqlite
      config:
        database_url: ./in/shop.db
        query: SELECT id, by_timestamp AS k, 'no number' AS bad FROM orders
        shard: {key: k, count: 3}
    sqlite_timestamptz:
      type: sqlite
      config:
        database_url: ./in/shop.db
        query: SELECT id, by_timestamptz AS k, 'no number' AS bad FROM orders
        shard: {key: k, count: 3}
    sqlite_uuid:
      type: sqlite
      config:
        database_url: ./in/shop.db
        query: SELECT id, by_uuid AS k, 'no number' AS bad FROM orders
        shard: {key: k, count: 3}
    sqlite_boolean:
      type: sqlite
      config:
        database_url: ./in/shop.db
        query: SELECT id, by_boolean AS k, 'no number' AS bad FROM orders
        shard: {key: k, count: 3}
    sqlite_bytes:
      type: sqlite
      config:
        database_url: ./in/shop.db
        query: SELECT id, by_bytes AS k, 'no number' AS bad FROM orders
        shard: {key: k, count: 3}
    duckdb_integer:
      type: duckdb
      config:
        database: ./in/shop.duckdb
        query: SELECT id, by_integer AS k, 'no number' AS bad FROM orders
        shard: {key: k, count: 3}
    duckdb_text:
      type: duckdb
      config:
        database: ./in/shop.duckdb
        query: SELECT id, by_text AS k, 'no number' AS bad FROM orders
        shard: {key: k, count: 3}
    duckdb_digits:
      type: duckdb
      config:
        database: ./in/shop.duckdb
        query: SELECT id, by_digits AS k, 'no number' AS bad FROM orders
        shard: {key: k, count: 3}
    duckdb_float:
      type: duckdb
      config:
        database: ./in/shop.duckdb
        query: SELECT id, by_float AS k, 'no number' AS bad FROM orders
        shard: {key: k, count: 3}
    duckdb_decimal:
      type: duckdb
      config:
        database: ./in/shop.duckdb
        query: SELECT id, by_decimal AS k, 'no number' AS bad FROM orders
        shard: {key: k, count: 3}
    duckdb_date:
      type: duckdb
      config:
        database: ./in/shop.duckdb
        query: SELECT id, by_date AS k, 'no number' AS bad FROM orders
        shard: {key: k, count: 3}
    duckdb_timestamp:
      type: duckdb
      config:
        database: ./in/shop.duckdb
        query: SELECT id, by_timestamp AS k, 'no number' AS bad FROM orders
        shard: {key: k, count: 3}
    duckdb_timestamptz:
      type: duckdb
      config:
        database: ./in/shop.duckdb
        query: SELECT id, by_timestamptz AS k, 'no number' AS bad FROM orders
        shard: {key: k, count: 3}
    duckdb_uuid:
      type: duckdb
      config:
        database: ./in/shop.duckdb
        query: SELECT id, by_uuid AS k, 'no number' AS bad FROM orders
        shard: {key: k, count: 3}
    duckdb_boolean:
      type: duckdb
      config:
        database: ./in/shop.duckdb
        query: SELECT id, by_boolean AS k, 'no number' AS bad FROM orders
        shard: {key: k, count: 3}
    duckdb_bytes:
      type: duckdb
      config:
        database: ./in/shop.duckdb
        query: SELECT id, by_bytes AS k, 'no number' AS bad FROM orders
        shard: {key: k, count: 3}
  sinks:
    sqlite_integer:
      type: stdout
      config: {}
    sqlite_text:
      type: stdout
      config: {}
    sqlite_digits:
      type: stdout
      config: {}
    sqlite_float:
      type: stdout
      config: {}
    sqlite_decimal:
      type: stdout
      config: {}
    sqlite_date:
      type: stdout
      config: {}
    sqlite_timestamp:
      type: stdout
      config: {}
    sqlite_timestamptz:
      type: stdout
      config: {}
    sqlite_uuid:
      type: stdout
      config: {}
    sqlite_boolean:
      type: stdout
      config: {}
    sqlite_bytes:
      type: stdout
      config: {}
    duckdb_integer:
      type: stdout
      config: {}
    duckdb_text:
      type: stdout
      config: {}
    duckdb_digits:
      type: stdout
      config: {}
    duckdb_float:
      type: stdout
      config: {}
    duckdb_decimal:
      type: stdout
      config: {}
    duckdb_date:
      type: stdout
      config: {}
    duckdb_timestamp:
      type: stdout
      config: {}
    duckdb_timestamptz:
      type: stdout
      config: {}
    duckdb_uuid:
      type: stdout
      config: {}
    duckdb_boolean:
      type: stdout
      config: {}
    duckdb_bytes:
      type: stdout
      config: {}
  dlq:
    sink:
      type: jsonl
      config: {path: dead.jsonl, append: true}
  transforms:
  - type: cast
    config:
      fields: {bad: int}
matrix:
- id: sqlite_integer
  source: {ref: sqlite_integer}
  sink: {ref: sqlite_integer}
- id: sqlite_text
  source: {ref: sqlite_text}
  sink: {ref: sqlite_text}
- id: sqlite_digits
  source: {ref: sqlite_digits}
  sink: {ref: sqlite_digits}
- id: sqlite_float
  source: {ref: sqlite_float}
  sink: {ref: sqlite_float}
- id: sqlite_decimal
  source: {ref: sqlite_decimal}
  sink: {ref: sqlite_decimal}
- id: sqlite_date
  source: {ref: sqlite_date}
  sink: {ref: sqlite_date}
- id: sqlite_timestamp
  source: {ref: sqlite_timestamp}
  sink: {ref: sqlite_timestamp}
- id: sqlite_timestamptz
  source: {ref: sqlite_timestamptz}
  sink: {ref: sqlite_timestamptz}
- id: sqlite_uuid
  source: {ref: sqlite_uuid}
  sink: {ref: sqlite_uuid}
- id: sqlite_boolean
  source: {ref: sqlite_boolean}
  sink: {ref: sqlite_boolean}
- id: sqlite_bytes
  source: {ref: sqlite_bytes}
  sink: {ref: sqlite_bytes}
- id: duckdb_integer
  source: {ref: duckdb_integer}
  sink: {ref: duckdb_integer}
- id: duckdb_text
  source: {ref: duckdb_text}
  sink: {ref: duckdb_text}
- id: duckdb_digits
  source: {ref: duckdb_digits}
  sink: {ref: duckdb_digits}
- id: duckdb_float
  source: {ref: duckdb_float}
  sink: {ref: duckdb_float}
- id: duckdb_decimal
  source: {ref: duckdb_decimal}
  sink: {ref: duckdb_decimal}
- id: duckdb_date
  source: {ref: duckdb_date}
  sink: {ref: duckdb_date}
- id: duckdb_timestamp
  source: {ref: duckdb_timestamp}
  sink: {ref: duckdb_timestamp}
- id: duckdb_timestamptz
  source: {ref: duckdb_timestamptz}
  sink: {ref: duckdb_timestamptz}
- id: duckdb_uuid
  source: {ref: duckdb_uuid}
  sink: {ref: duckdb_uuid}
- id: duckdb_boolean
  source: {ref: duckdb_boolean}
  sink: {ref: duckdb_boolean}
- id: duckdb_bytes
  source: {ref: duckdb_bytes}
  sink: {ref: duckdb_bytes}
