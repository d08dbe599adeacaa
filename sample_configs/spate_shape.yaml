# A config in spate's own shape: 2,000 made-up shop events go to a Kafka topic as JSON.
# It needs a broker with that topic. Set KAFKA_BROKERS and KAFKA_TOPIC to use your own.
pipeline:
  name: spate_shape
source:
  datagen:
    partitions: 4
    count: 2000
    events_per_tick: 50
deserializer:
  json: {}
sink:
  kafka:
    brokers: ${KAFKA_BROKERS:-localhost:9092}
    topic: ${KAFKA_TOPIC:-storefront}
    compression: lz4
    retry:
      max_attempts: 5
checkpoint:
  interval: 1s
