# Loads a paginated API into SQLite. Point base_url at your own API first.
# Each run asks only for what has changed, and the upsert absorbs any repeats.
version: 1
name: rest_to_sqlite
pipeline:
  source:
    type: rest
    config:
      base_url: https://api.example.com/v1
      path: /orders
      # auth: { type: bearer, config: { token: "${env:API_TOKEN}" } }
      query_params: { per_page: "100" }
      records_path: $.data[*]
      pagination: { type: Cursor, next_token_path: $.next, param_name: cursor }
      replication_method: { type: Incremental }
      replication_key: updated_at
      replication_bind: { name: updated_since }
  sink:
    type: sqlite
    config:
      database_url: sqlite:./out/warehouse.db
      table_name: api_orders
      write_mode: upsert
      key: [id]
