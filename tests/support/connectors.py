"""Driving a source or a sink by hand, as the engine would."""

from contextlib import closing, contextmanager

from faucet_tui.connectors.registry import config_model
from faucet_tui.core.resources import load
from faucet_tui.data.configs import SchemaDrift
from faucet_tui.data.sink import Opening, Write
from faucet_tui.data.source import NoData


class RecordingFeed:
    """A Feed that only remembers what it is told."""

    def __init__(self):
        self.partitions = []
        self.last = False
        self.revoked = []
        self.woken = []

    def assign(self, partitions, *, last):
        self.partitions += partitions
        self.last = last

    def revoke(self, partitions, *, drain=True):
        self.revoked += partitions
        return {}

    def wake(self, partition):
        self.woken.append(partition)


def build(role, type_name, /, **keys):
    """An unopened source or sink, from the keys of its config."""
    config = config_model(role, type_name).model_validate(keys)
    return load(config.implementation)(config)


@contextmanager
def opened_source(type_name, /, **keys):
    """Gives the source and its feed."""
    with closing(build("source", type_name, **keys)) as source:
        feed = RecordingFeed()
        source.open(feed)
        yield source, feed


@contextmanager
def opened_sink(type_name, /, *, replacing=False, drift=None, **keys):
    """`drift` holds the keys of `pipeline.schema`."""
    with closing(build("sink", type_name, **keys)) as sink:
        sink.open(Opening(replacing=replacing, drift=drift and SchemaDrift(**drift)))
        yield sink


def polls(source, partition, position=None):
    """Every poll after `position`, until the partition ends or is idle."""
    with closing(source.reader(partition, position)) as reader:
        found = []
        while not isinstance(poll := reader.poll(), NoData):
            found.append(poll)
        return found


def records_of(some_polls):
    assert [bad for poll in some_polls for bad in poll.bad] == []
    return [record for poll in some_polls if poll.batch is not None for record in poll.batch.records()]


def read_all(source):
    """Open a source, and give the records of each partition in turn. Closes it."""
    with closing(source):
        feed = RecordingFeed()
        source.open(feed)
        return [record for partition in feed.partitions for record in records_of(polls(source, partition))]


def write(sink, *batches):
    sink.write(Write([sink.prepare(batch) for batch in batches]))


def write_all(type_name, /, *batches, replacing=False, **keys):
    """A whole successful run of a sink, with a write for each batch."""
    with opened_sink(type_name, replacing=replacing, **keys) as sink:
        for batch in batches:
            write(sink, batch)
        sink.flush()
        if replacing:
            sink.publish()
