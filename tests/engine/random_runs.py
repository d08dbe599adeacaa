"""A seeded run through random delays, failures, rebalances, repairs and a stop."""

from functools import partial
from random import Random

from faucet_tui.core.errors import FaucetError, RecordError, TransientError
from faucet_tui.core.sizes import MIB
from faucet_tui.engine.repairs import Repairs
from tests.engine.rules import RULES
from tests.engine.simulation import NEVER, RECORD_BYTES, World
from tests.engine.witness import Witness


class RuleBrokenError(Exception):
    pass


def play(seed, rules=tuple(RULES)):
    """Raises RuleBrokenError at the first step that breaks one of `rules`."""

    def check(seen):
        for number in rules:
            try:
                RULES[number](seen)
            except AssertionError as error:
                raise RuleBrokenError(f"rule {number}: {error} (seed {seed}, {world.now:.3f} s)") from error

    random = Random(seed)
    # Some runs are long enough for the timers of a minute or two, and take longer ticks.
    pace = 100 if random.random() < 0.15 else 1
    world = random_world(random, pace)
    fault_free = random.random() < 0.2
    if not fault_free:
        add_faults(world, random, pace)
    seen = Witness(world, check)
    operator = Operator(seen, random, activity=0 if fault_free else random.choice([0, 0.3, 1]))
    stop_at = random.choice([random.uniform(0, 1), 4.5]) * pace
    while not world.ended:
        assert world.now < 10 * pace + 30, f"seed {seed} never ends"
        operator.act()
        if world.now >= stop_at:
            world.flow.stop(world.now)
            seen.stopped()
        world.step()
    return seen


def random_world(random, pace):
    writers = random.choice([1, 1, 2, 4])
    sizes = {f"p{n}": random.randrange(14) for n in range(random.randint(1, 4))}
    record_bytes = random.choice([RECORD_BYTES, RECORD_BYTES, 3 * MIB])
    return World(
        sizes,
        endless=random.random() < 0.5,
        writers=writers,
        ordered=random.random() < 0.5,
        buffered=writers == 1 and random.random() < 0.5,
        interruptible=random.random() < 0.6,
        checkpoint={
            "interval": random.choice(["100ms", "1s", f"{2100 * pace}ms", "1h"]),
            "max_pending_batches": random.choice([1, 2, 5, 1024, 1024]),
            "drain_timeout": f"{pace}s",
            "stalled_fail_after": f"{2 * pace}s",
        },
        record_bytes=record_bytes,
        max_bytes=random.choice([1, 3 * record_bytes, 8 * record_bytes, 10**9]),
        retry=None if pace > 1 else {"max_attempts": 3, "base_ms": 50, "max_ms": 80},
        filtered=some_records(sizes, random, 0.1),
        dlq=random.choice([None, None, {}, {"takes_batches": True}]),
        batch_size=random.choice([1, 1, 3]),
        latency=lambda: random.expovariate(50),
        tick=0.05 * pace,
        seed=random.random(),
    )


def some_records(sizes, random, share):
    return {(id_, n) for id_, size in sizes.items() for n in range(size) if random.random() < share}


def add_faults(world, random, pace):
    def fault(*_):
        roll = random.random()
        if roll < 0.01:
            raise FaucetError("refused")
        if roll < 0.1:
            raise TransientError("reset")
        if roll < 0.115:
            world.takes(random.choice([0.5, 1.5, NEVER]) * pace)

    def write(records):
        fault()
        if refused.intersection(records):
            raise RecordError("constraint")
        if locked.intersection(records) and world.now < locked_until:
            raise TransientError("locked")
        if random.random() < 0.05:
            world.takes(random.choice([0.3, 0.9, 1.5, NEVER]) * pace)

    def commit():
        fault()
        if world.now < store_recovers_at:
            raise TransientError("the store is away")

    store_recovers_at = random.choice([0, 0, 0, random.uniform(0, 5) * pace])
    share = 0.01 if world.dlq is None else 0.07
    world.undecodable, refused = (some_records(world.sizes, random, share) - world.filtered for _ in range(2))
    locked, locked_until = some_records(world.sizes, random, 0.03), random.uniform(0, 2) * pace
    world.on_poll = world.on_flush = world.on_dead_letters = fault
    world.on_write, world.on_commit, world.transform = write, commit, partial(flaky_transform, random)


def flaky_transform(random, batch):
    if random.random() < 0.01:
        raise FaucetError("cannot transform")
    return batch


class Operator:
    """Stands for both the person on call and the consumer group."""

    def __init__(self, seen, random, activity):
        self._seen, self._world, self._random, self._restlessness = seen, seen.world, random, activity
        self._revocations = []

    def act(self):
        busy = self._seen.calls("write", "flush", "dead_letters")
        if self._seen.assignments and self._random.random() < (0.12 if busy else 0.04) * self._restlessness:
            id_ = self._random.choice(list(self._seen.assignments))
            if self._world.endless and self._random.random() < 0.25:
                self._revoke(id_)
            else:
                self._repair(id_)
        for revocation in [one for one in self._revocations if one.watermarks is not None]:
            self._revocations.remove(revocation)
            if self._random.random() < 0.7:
                ids = [one.id for one in revocation.partitions]
                self._world.flow.assignments.assign(ids, last=False, now=self._world.now)

    def _revoke(self, id_):
        drain = self._random.random() < 0.5
        self._revocations.append(self._world.flow.assignments.revoke([id_], drain=drain, now=self._world.now))
        self._seen.releasing(id_)

    def _repair(self, id_):
        action = self._random.choice(
            ["retry", "retry", "skip", "skip", "pause", "resume", "rewind", "extend"]
        )
        world, arguments = self._world, []
        if action == "rewind":
            arguments = [self._random.randint(0, self._seen.assignments[id_].watermark) or None]
        elif action == "extend":
            arguments = [self._random.uniform(0.1, 1) * self._seen.checkpoint.stalled_fail_after]
        try:
            repairs = Repairs(world.flow, id_)
            if action == "skip" and world.dlq is None and self._random.random() < 0.5:
                repairs.check_skippable()
                world.add_dlq()
            getattr(repairs, action)(*arguments, world.now)
        except FaucetError:
            return
        self._seen.repaired(id_, action, *arguments)
