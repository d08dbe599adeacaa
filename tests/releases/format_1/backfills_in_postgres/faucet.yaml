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
  sinks: {}
  state:
    type: postgres
    config: {url: 'postgresql://faucet@<<postgres>>'}
backfill: {window: 1d, timezone: Europe/Paris}
