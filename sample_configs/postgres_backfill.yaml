# Copies orders from one Postgres database to another, a day at a time. Each day
# replaces only its own rows, so it can be run again without repeating any.
# User and password come from PGUSER and PGPASSWORD, or from ~/.pgpass.
#   faucet-tui backfill postgres_backfill.yaml --from 2026-03-01 --to 2026-04-01
version: 1
name: postgres_backfill
pipeline:
  source:
    type: postgres
    config:
      connection_url: postgresql://localhost:5432/shop
      query: SELECT * FROM orders WHERE placed_at >= $1 AND placed_at < $2
      params: ["${backfill.start}", "${backfill.end}"]
  sink:
    type: postgres
    config:
      connection_url: postgresql://localhost:5432/warehouse
      table_name: orders
      write_mode: overwrite
      scope:
        window:
          column: placed_at
          from: ${backfill.start}
          to: ${backfill.end}
backfill:
  window: 1d
  concurrency: 2
  timezone: America/New_York
