"""The real flow on a fake clock, between a scripted source and sink.

Record n of a partition is `(partition, n)`, and a position is the number of the next record.
"""

import heapq
import itertools
from ast import literal_eval
from dataclasses import dataclass, field
from functools import partial
from random import Random

from faucet_tui.config.pipeline import DeadLetterQueue, Pipeline
from faucet_tui.config.settings import Backpressure, Checkpoint, Retry
from faucet_tui.connectors.jsonl.config import JsonlSinkConfig, JsonlSourceConfig
from faucet_tui.core.errors import TransientError
from faucet_tui.data.row_batch import RowBatch
from faucet_tui.data.sink import Sink, Write
from faucet_tui.data.source import BadRecord, Lag, NoData, Poll, Reader, Source
from faucet_tui.engine.flow import Flow, Phase
from faucet_tui.engine.jobs import Ends, Result
from faucet_tui.engine.report import report
from faucet_tui.state.config import MemoryStateConfig

NEVER = float("inf")
RECORD_BYTES = 1000


class Records(RowBatch):
    @property
    def nbytes(self):
        return self.rows * RECORD_BYTES


class ScriptedSource(Source):
    def __init__(self, world):
        self.world = world

    def open(self, feed):
        self.world.flow.ownership.assign(list(self.world.sizes), last=True, now=self.world.now)

    def reader(self, partition, position):
        return ScriptedReader(self.world, partition, position or 0)

    def label(self, position):
        return f"offset {position}"

    def lag(self, partition, position):
        return Lag(records=self.world.sizes[partition] - (position or 0))


@dataclass
class ScriptedReader(Reader):
    world: "World"
    partition: str
    at: int

    def poll(self):
        world, record = self.world, (self.partition, self.at)
        world.on_poll(record)
        if self.at >= world.sizes[self.partition]:
            return NoData.IDLE if world.endless else NoData.END
        stop = min(self.at + world.batch_size, world.sizes[self.partition])
        records, self.at = [(self.partition, n) for n in range(self.at, stop)], stop
        bad = [
            BadRecord(f"offset {one[1]}", "not JSON", repr(one))
            for one in records
            if one in world.undecodable
        ]
        good = [one for one in records if one not in world.undecodable and one not in world.filtered]
        return Poll(Records(("p", "n"), good) if good else None, self.at, bad)


class ScriptedSink(Sink):
    """A call decides its fate when it starts, and takes effect when it returns."""

    def __init__(self, world):
        self.world = world
        self.buffer = []
        self.running = {}

    def open(self, opening):
        pass

    def prepare(self, batch):
        return list(batch.tuples()[0].values)

    def write(self, write):
        world = self.world
        assert write.lane not in self.running, "two calls on one lane"
        self.running[write.lane] = world.call
        world.call.finally_ = partial(self.running.pop, write.lane)
        records = [record for parcel in write.parcels for record in parcel]
        world.writes.append((world.now, Write(records, write.lane, write.token)))
        world.on_write(records)
        world.call.effect = partial((self.buffer if self.buffered else world.durable).extend, records)

    @property
    def held_bytes(self):
        return (len(self.buffer) + 1) * RECORD_BYTES if self.buffered and not self.flushing else 0

    flushing = False

    def flush(self):
        self.world.on_flush()
        self.world.flushes += 1
        self.world.call.effect = partial(self.world.durable.extend, self.buffer)
        self.buffer, self.flushing = [], True
        self.world.call.soon = partial(setattr, self, "flushing", False)

    def publish(self):
        self.world.published = True

    def interrupt(self, lane):
        if self.world.interruptible and lane in self.running:
            self.world.finish_at(
                self.running[lane], self.world.now, Result(error=TransientError("interrupted"))
            )


class LetterBox(Sink):
    def __init__(self, world):
        self.world = world

    def open(self, opening):
        pass

    def prepare(self, batch):
        return batch.records()

    def write(self, write):
        self.world.on_letters()
        self.world.call.effect = partial(self.world.letters.extend, write.parcels[0])


class Store:
    def __init__(self, world):
        self.world = world

    def save(self, positions):
        self.world.on_commit()
        self.world.commits.append((self.world.now, dict(positions)))
        self.world.call.effect = partial(self.world.committed.update, positions)

    def clear(self):
        self.world.cleared = True


def nothing(*_):
    pass


@dataclass(eq=False)
class Call:
    job: object
    seconds: float
    result: Result | None = None
    effect: object = nothing
    soon: object = nothing
    finally_: object = nothing
    returned: bool = False


@dataclass
class World:
    sizes: dict
    endless: bool = False
    replacing: bool = False
    writers: int = 1
    ordered: bool = True
    buffered: bool = False
    resumable: bool = True
    interruptible: bool = True
    checkpoint: dict = field(default_factory=dict)
    max_bytes: int = 10**9
    retry: dict | None = None
    committed: dict = field(default_factory=dict)
    filtered: set = field(default_factory=set)
    undecodable: set = field(default_factory=set)
    on_poll: object = nothing
    on_write: object = nothing
    on_flush: object = nothing
    on_commit: object = nothing
    on_step: object = nothing
    latency: object = lambda: 0.001
    transform: object = lambda batch: batch
    on_letters: object = nothing
    dlq: dict | None = None
    limit: int | None = None
    batch_size: int = 1
    seed: int = 0

    def __post_init__(self):
        self.now, self.flushes, self.published, self.cleared = 0.0, 0, False, False
        self.durable, self.writes, self.commits, self._agenda = [], [], [], []
        self.letters = []
        self._numbers = itertools.count()
        source, self.sink = ScriptedSource(self), ScriptedSink(self)
        source.resumable = self.resumable
        self.sink.writers, self.sink.ordered, self.sink.buffered = self.writers, self.ordered, self.buffered
        pipeline = Pipeline(
            "simulated",
            JsonlSourceConfig(path="in", follow=self.endless),
            JsonlSinkConfig(path="out", append=not self.replacing),
            MemoryStateConfig(),
            dlq=None if self.dlq is None else DeadLetterQueue(JsonlSinkConfig(path="dlq"), **self.dlq),
            limit=self.limit,
            checkpoint=Checkpoint(**self.checkpoint),
            backpressure=Backpressure(max_inflight_bytes=self.max_bytes),
            retry=None if self.retry is None else Retry(**self.retry),
        )
        ends, saved = (
            Ends(source, self.sink, Store(self), LetterBox(self) if self.dlq is not None else None),
            dict(self.committed),
        )
        self.flow = Flow(
            pipeline, ends, self.transform, [partial(source.open, None)], saved, Random(self.seed), self.now
        )

    def takes(self, seconds):
        """Said by a script: how long the call that it is in lasts."""
        self.call.seconds = seconds

    def finish_at(self, call, at, result=None):
        if at < NEVER:
            heapq.heappush(self._agenda, (at, next(self._numbers), call, result or call.result))

    def step(self, tick=0.05):
        for job in self.flow.advance(self.now):
            self.call = call = Call(job, self.latency())
            call.result = job.attempt()
            if isinstance(call.result.error, AssertionError):
                raise call.result.error
            call.soon()
            self.finish_at(call, self.now + call.seconds)
        if self._agenda and self._agenda[0][0] <= self.now + tick:
            self.now, _, call, result = heapq.heappop(self._agenda)
            if not call.returned:
                call.returned = True
                call.finally_()
                if result.error is None:
                    call.effect()
                call.job.then(result, self.now)
        elif not self.ended:
            self.now += tick
        self.on_step()

    @property
    def ended(self):
        return self.flow.phase is Phase.ENDED

    def run(self, seconds=None, until=lambda: False):
        """Until the run ends, the condition holds or the seconds have passed. Returns the progress."""
        limit = self.now + (seconds or 2000)
        while not self.ended and not until() and self.now < limit:
            self.step()
        assert seconds or self.now < limit, "the flow is stuck"
        return self.progress

    @property
    def progress(self):
        return report(self.flow, self.now, {})

    def partition(self, id_):
        return next(one for one in self.progress.partitions if one.id == id_)

    @property
    def lettered(self):
        """The records in the dead-letter queue."""
        payloads = [letter["payload"] for letter in self.letters]
        return [literal_eval(one) if isinstance(one, str) else (one["p"], one["n"]) for one in payloads]

    def delivered(self, id_):
        return [number for partition, number in self.durable if partition == id_]
