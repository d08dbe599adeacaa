name: shop
pipeline:
  source:
    type: kafka
    config:
      brokers: <<kafka>>
      topics: [orders]
      group_id: shop
      unwrap: true
      extra_client_config: {enable.metrics.push: 'false'}
      auto_offset_reset: earliest
      max_messages: 4
  sink:
    type: jsonl
    config: {path: o.jsonl}
