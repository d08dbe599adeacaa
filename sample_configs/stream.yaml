# A healthy stream: six partitions of made-up shop events, upserted into SQLite.
# It runs until it is stopped, and the next run resumes from its watermarks.
version: 1
name: stream
pipeline:
  source:
    type: datagen
    config:
      partitions: 6
      tick_interval: 100ms
      events_per_tick: 20
      variation: 0.7
      variation_period: 40s
      clock: wall
  sink:
    type: sqlite
    config:
      database_url: sqlite:./out/stream.db
      table_name: events
      write_mode: upsert
      key: [type, order_id]
      on_unknown_field: add # refunds bring a field that orders lack
checkpoint:
  interval: 1s
  max_pending_batches: 16
  drain_timeout: 10s
  stalled_fail_after: 2m
