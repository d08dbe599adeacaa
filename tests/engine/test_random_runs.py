"""Random delays, failures, rebalances and stops, with the rules checked at every step."""

from contextlib import suppress
from random import Random

import pytest

from faucet_tui.core.errors import FaucetError, RecordError, TransientError
from faucet_tui.engine.repairs import Repairs
from faucet_tui.engine.tracker import Outcome, Tracker
from tests.engine.simulation import NEVER, RECORD_BYTES, World


def random_world(random):
    writers = random.choice([1, 1, 2, 4])
    sizes = {f"p{n}": random.randrange(12) for n in range(random.randint(1, 4))}
    records = [(id_, n) for id_, size in sizes.items() for n in range(size)]
    world = World(
        sizes,
        endless=random.random() < 0.5,
        writers=writers,
        ordered=random.random() < 0.5,
        buffered=writers == 1 and random.random() < 0.5,
        interruptible=random.random() < 0.7,
        checkpoint={
            "interval": random.choice(["100ms", "1s"]),
            "max_pending_batches": random.choice([1, 2, 5, 1024]),
            "drain_timeout": "1s",
            "stalled_fail_after": "2s",
        },
        max_bytes=random.choice([1, 3 * RECORD_BYTES, 10**9]),
        retry={"max_attempts": 3, "base_ms": 50},
        filtered={record for record in records if random.random() < 0.1},
        dlq=random.choice([None, None, {}, {"takes_batches": True}]),
        batch_size=random.choice([1, 1, 3]),
        latency=lambda: random.expovariate(50),
    )
    world.calm = random.random() < 0.3

    def mishap(*_):
        luck = 1 if world.calm else random.random()
        if luck < 0.01:
            raise FaucetError("refused")
        if luck < 0.1:
            raise TransientError("reset")
        if luck < 0.12:
            world.takes(random.choice([0.5, 1.5, NEVER]))

    def write(records):
        mishap()
        if refused & set(records):
            raise RecordError("constraint")

    unwanted = [] if world.dlq is None else [record for record in records if random.random() < 0.15]
    world.undecodable, refused = set(unwanted[::2]), set(unwanted[1::2])
    world.on_poll = world.on_flush = world.on_commit = world.on_letters = mishap
    world.on_write = write
    return world


def check_rules(world, positions):
    safe = {*world.durable, *world.filtered, *world.lettered}
    for id_, position in positions.items():
        assert all((id_, n) in safe for n in range(position or 0)), (
            "rule 1: a watermark passed an unwritten record"
        )
    ceiling = world.flow.pipeline.checkpoint.max_pending_batches
    assert all(one.tracker.pending <= ceiling for one in world.flow.board.partitions.values()), "rule 2"


def repair_something(world, random):
    """The partitions whose records may now come again."""
    id_, action = (
        random.choice(list(world.sizes)),
        random.choice(["retry", "retry", "skip", "pause", "resume", "rewind"]),
    )
    with suppress(FaucetError):
        repairs = Repairs(world.flow, id_)
        if action == "rewind":
            repairs.rewind(random.randint(0, repairs.partition.tracker.watermark or 0) or None, world.now)
            return {id_}
        getattr(repairs, action)(world.now)
    return set()


def play(seed):
    random = Random(seed)
    world = random_world(random)
    revocations, moved, given_up = [], set(), {}
    stop_at = random.choice([random.uniform(0, 1), 8])
    while not world.ended:
        assert world.now < 30, "rule 6: the drain has no end"
        world.step()
        check_rules(world, world.committed)
        if world.now >= stop_at:
            world.flow.stop(world.now)
        if world.endless and not world.calm and random.random() < 0.01 and world.flow.board.partitions:
            leaving = random.choice(list(world.flow.board.partitions))
            revocations.append(
                world.flow.ownership.revoke([leaving], drain=random.random() < 0.8, now=world.now)
            )
            moved.add(leaving)
        if not world.calm and random.random() < 0.03:
            moved |= repair_something(world, random)
        for revocation in [one for one in revocations if one.watermarks is not None]:
            revocations.remove(revocation)
            check_rules(world, revocation.watermarks)
            given_up |= {one: one.tracker.watermark for one in revocation.partitions}
            if random.random() < 0.5:
                world.flow.ownership.assign(
                    [one.id for one in revocation.partitions], last=False, now=world.now
                )
        assert all(one.tracker.watermark == mark for one, mark in given_up.items()), "rule 7"
    check_outcome(world, moved, in_time=stop_at == 8)


def check_outcome(world, moved, in_time):
    for id_, size in world.sizes.items():
        delivered = world.delivered(id_)
        if world.ordered and id_ not in moved:
            assert delivered == sorted(set(delivered)), "rule 8"
        if world.progress.state == "completed" or (world.calm and in_time):
            assert (world.committed.get(id_) or 0) == size, "rule 1: it ended short"
            assert len(delivered) == len(set(delivered)) or id_ in moved


def test_the_rules_hold_whatever_happens():
    for seed in range(400):
        try:
            play(seed)
        except AssertionError as error:
            error.add_note(f"seed {seed}")
            raise


def test_a_tracker_that_takes_failure_for_success_is_caught(monkeypatch):
    settle = Tracker.settle
    monkeypatch.setattr(
        Tracker, "settle", lambda self, ticket, _, now: settle(self, ticket, Outcome.DURABLE, now)
    )
    with pytest.raises(AssertionError, match="rule 1"):
        test_the_rules_hold_whatever_happens()


def test_a_tracker_that_ignores_its_fence_is_caught(monkeypatch):
    settle = Tracker.settle

    def unfenced(self, *arguments):
        fenced, self.fenced = self.fenced, False
        settle(self, *arguments)
        self.fenced = fenced

    monkeypatch.setattr(Tracker, "settle", unfenced)
    with pytest.raises(AssertionError, match="rule 7"):
        test_the_rules_hold_whatever_happens()
