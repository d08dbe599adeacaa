# One partition stalls while the others flow. The table in data/ledger.db has
#   CONSTRAINT order_1002_is_frozen CHECK (order_id <> 1002)
# and storefront:2 reaches that order after about five seconds. Its timer then
# runs for ten minutes. Skip the record on the Monitor, or drop the constraint and
# retry; otherwise the run fails without committing past the rejected row.
version: 1
name: stall
pipeline:
  source:
    type: datagen
    config:
      partitions: 4
      tick_interval: 100ms
      events_per_tick: 10
  sink:
    type: sqlite
    config:
      database_url: sqlite:./data/ledger.db
      table_name: events
      write_mode: upsert
      key: [type, order_id]
      create_table: false
checkpoint:
  interval: 1s
  max_pending_batches: 64
  drain_timeout: 2s
  stalled_fail_after: 10m
