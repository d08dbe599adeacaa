name: shop
pipeline:
  sources:
    postgres_integer:
      type: postgres
      config:
        connection_url: postgresql://faucet@<<postgres>>
        query: SELECT id, by_integer AS k, 'no number' AS bad FROM orders
        shard: {key: k, count: 3}
    postgres_text:
      type: postgres
      config:
        connection_url: postgresql://faucet@<<postgres>>
        query: SELECT id, by_text AS k, 'no number' AS bad FROM orders
        shard: {key: k, count: 3}
    postgres_digits:
      type: postgres
      config:
        connection_url: postgresql://faucet@<<postgres>>
        query: SELECT id, by_digits AS k, 'no number' AS bad FROM orders
        shard: {key: k, count: 3}
    postgres_float:
      type: postgres
      config:
        connection_url: postgresql://faucet@<<postgres>>
        query: SELECT id, by_float AS k, 'no number' AS bad FROM orders
        shard: {key: k, count: 3}
    postgres_decimal:
      type: postgres
      config:
        connection_url: postgresql://faucet@<<postgres>>
        query: SELECT id, by_decimal AS k, 'no number' AS bad FROM orders
        shard: {key: k, count: 3}
    postgres_date:
      type: postgres
      config:
        connection_url: postgresql://faucet@<<postgres>>
        query: SELECT id, by_date AS k, 'no number' AS bad FROM orders
        shard: {key: k, count: 3}
    postgres_timestamp:
      type: postgres
      config:
        connection_url: postgresql://faucet@<<postgres>>
        query: SELECT id, by_timestamp AS k, 'no number' AS bad FROM orders
        shard: {key: k, count: 3}
    postgres_timestamptz:
      type: postgres
      config:
        connection_url: postgresql://faucet@<<postgres>>
        query: SELECT id, by_timestamptz AS k, 'no number' AS bad FROM orders
        shard: {key: k, count: 3}
    postgres_uuid:
      type: postgres
      config:
        connection_url: postgresql://faucet@<<postgres>>
        query: SELECT id, by_uuid AS k, 'no number' AS bad FROM orders
        shard: {key: k, count: 3}
    postgres_boolean:
      type: postgres
      config:
        connection_url: postgresql://faucet@<<postgres>>
        query: SELECT id, by_boolean AS k, 'no number' AS bad FROM orders
        shard: {key: k, count: 3}
    postgres_bytes:
      type: postgres
      config:
        connection_url: postgresql://faucet@<<postgres>>
        query: SELECT id, by_bytes AS k, 'no number' AS bad FROM orders
        shard: {key: k, count: 3}
  sinks:
    postgres_integer:
      type: stdout
      config: {}
    postgres_text:
      type: stdout
      config: {}
    postgres_digits:
      type: stdout
      config: {}
    postgres_float:
      type: stdout
      config: {}
    postgres_decimal:
      type: stdout
      config: {}
    postgres_date:
      type: stdout
      config: {}
    postgres_timestamp:
      type: stdout
      config: {}
    postgres_timestamptz:
      type: stdout
      config: {}
    postgres_uuid:
      type: stdout
      config: {}
    postgres_boolean:
      type: stdout
      config: {}
    postgres_bytes:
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
- id: postgres_integer
  source: {ref: postgres_integer}
  sink: {ref: postgres_integer}
- id: postgres_text
  source: {ref: postgres_text}
  sink: {ref: postgres_text}
- id: postgres_digits
  source: {ref: postgres_digits}
  sink: {ref: postgres_digits}
- id: postgres_float
  source: {ref: postgres_float}
  sink: {ref: postgres_float}
- id: postgres_decimal
  source: {ref: postgres_decimal}
  sink: {ref: postgres_decimal}
- id: postgres_date
  source: {ref: postgres_date}
  sink: {ref: postgres_date}
- id: postgres_timestamp
  source: {ref: postgres_timestamp}
  sink: {ref: postgres_timestamp}
- id: postgres_timestamptz
  source: {ref: postgres_timestamptz}
  sink: {ref: postgres_timestamptz}
- id: postgres_uuid
  source: {ref: postgres_uuid}
  sink: {ref: postgres_uuid}
- id: postgres_boolean
  source: {ref: postgres_boolean}
  sink: {ref: postgres_boolean}
- id: postgres_bytes
  source: {ref: postgres_bytes}
  sink: {ref: postgres_bytes}
