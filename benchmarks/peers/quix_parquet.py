"""Kafka JSON → Parquet with Quix Streams' own file sink, ending after COUNT messages."""

import sys

from quixstreams import Application
from quixstreams.sinks.community.file.local import LocalFileSink

brokers, topic, group, count, commit_every = sys.argv[1:]
quiet = {"enable.metrics.push": False}
app = Application(
    broker_address=brokers,
    consumer_group=group,
    auto_offset_reset="earliest",
    commit_every=int(commit_every),
    consumer_extra_config={**quiet, "fetch.queue.backoff.ms": 10, "fetch.wait.max.ms": 100},
    producer_extra_config=quiet,
    auto_create_topics=False,
    loglevel="WARNING",
)
app.dataframe(app.topic(topic)).sink(LocalFileSink(directory="out", format="parquet"))
app.run(count=int(count), timeout=60, collect=False)
