name: shop
pipeline:
  source:
    type: rest
    config:
      base_url: http://<<api>>
      query_params: {day: '${backfill.start_date}'}
  sink:
    type: postgres
    config: {connection_url: 'postgresql://faucet@<<postgres>>', table_name: orders, schema: public}
  sinks:
    s3:
      type: s3
      config: {bucket: <<s3_bucket>>, region: us-east-1, endpoint_url: 'http://<<s3>>', prefix: s3/}
    parquet_s3:
      type: parquet
      config:
        destination: {type: s3, bucket: <<s3_bucket>>, region: us-east-1, endpoint_url: 'http://<<s3>>', prefix: p/, allow_http: true}
    kafka:
      type: kafka
      config:
        brokers: <<kafka>>
        topic: {type: fixed, name: orders}
        extra_client_config: {enable.metrics.push: 'false'}
    clickhouse:
      type: clickhouse
      config: {url: 'http://<<clickhouse>>', database: releases, table: orders, user: loader, password: '${env:CLICKHOUSE_PASSWORD}'}
backfill: {window: 1d, timezone: Europe/Paris}
