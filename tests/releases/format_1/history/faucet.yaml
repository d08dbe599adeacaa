name: shop
pipeline:
  source:
    type: jsonl
    config: {path: in/a.jsonl}
  sink:
    type: stdout
    config: {}
