# Copies orders a New York day at a time. The data covers March 2026, when the
# clocks there go forward, so the window of March 8 lasts 23 hours.
#   faucet-tui backfill backfill.yaml --from 2026-03-01 --to 2026-04-01
version: 1
name: backfill
pipeline:
  source:
    type: sqlite
    config:
      database_url: sqlite:./data/shop.db
      query: >-
        SELECT * FROM orders
        WHERE placed_at >= ${backfill.start_unix}
        AND placed_at < ${backfill.end_unix}
  sink:
    type: sqlite
    config:
      database_url: sqlite:./out/warehouse.db
      table_name: orders
      write_mode: upsert
      key: [order_id]
backfill:
  window: 1d
  concurrency: 2
  timezone: America/New_York
