"""A sink that takes its columns from a write gets the oldest batch, alone (rule 8)."""

import pytest

from faucet_tui.core.errors import TransientError
from tests.engine.simulation import NEVER, World
from tests.engine.test_rules import failing, refusing

FIRST = ("a", 0)


def new_table(writers=3, **more):
    return World({"a": 9, "b": 9}, endless=True, writers=writers, ordered=False, new_table=True, **more)


def test_no_write_starts_before_or_beside_the_first_batch_and_later_ones_overlap():
    world = new_table()
    world.transform = lambda batch: world.takes(0.5 * (batch.tuples()[0].values[0][:2] == FIRST)) or batch
    world.on_write = lambda records: world.takes(3)
    world.run(60)
    (began, first), (second_at, _), (third_at, _), *_ = world.writes
    assert first.parcels == [FIRST]
    assert began + 3 <= second_at == third_at
    assert len(world.durable) == 18


@pytest.mark.parametrize("writers", [1, 3])
def test_the_first_batch_keeps_its_turn_while_it_is_retried(writers):
    world = new_table(writers, on_write=failing(2, TransientError("locked")))
    world.run(30)
    assert [write.parcels for _, write in world.writes[:3]] == [[FIRST]] * 3
    assert len(world.durable) == 18


def test_a_first_batch_that_fails_holds_up_only_its_own_partition():
    world = new_table(on_write=refusing(FIRST))
    world.run(5)
    assert (world.delivered("a"), sorted(world.delivered("b"))) == ([], list(range(9)))


def test_a_first_write_that_never_returns_holds_up_the_others_only_until_it_is_given_up():
    world = new_table(interruptible=False)
    world.on_write = lambda records: world.takes(NEVER if FIRST in records else 0.01)
    world.run(130)
    assert (world.delivered("a"), sorted(world.delivered("b"))) == ([], list(range(9)))
