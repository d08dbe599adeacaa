import pytest

from faucet_tui.core.errors import FaucetError, RecordError, TransientError
from faucet_tui.engine.repairs import Repairs
from tests.engine.simulation import NEVER, World, nothing
from tests.engine.test_dead_letters import rejecting
from tests.engine.test_rules import failing

GONE = FaucetError("no such table")


def stalled(**more):
    world = World({"p": 10}, endless=True, checkpoint={"interval": "1s"}, **more)
    world.run(3)
    assert world.partition("p").state == "stalled"
    return world


def repair(world, action, *arguments):
    return getattr(Repairs(world.flow, "p"), action)(*arguments, world.now)


def test_a_retry_clears_the_timer_and_the_partition_catches_up():
    world = stalled(on_write=failing(999, GONE))
    assert world.partition("p").batches == "f" + "q" * 9
    world.on_write = nothing
    repair(world, "retry")
    assert world.partition("p").stalled_s is None
    assert world.run(200).state == "running"
    assert (world.delivered("p"), world.committed) == (list(range(10)), {"p": 10})


def test_a_retry_that_fails_again_starts_a_new_timer():
    world = stalled(on_write=failing(999, GONE))
    repair(world, "retry")
    world.run(1)
    assert (round(world.partition("p").stalled_s), world.committed) == (1, {})


def test_a_retry_reads_a_corrected_record_again():
    world = stalled(undecodable={("p", 4)})
    world.undecodable.clear()
    repair(world, "retry")
    world.run(3)
    assert (world.delivered("p"), world.committed) == (list(range(10)), {"p": 10})


def test_a_retry_cuts_a_back_off_short():
    world = World(
        {"p": 1}, retry={"base_ms": 30_000, "jitter": False}, on_write=failing(1, TransientError("locked"))
    )
    world.run(1)
    repair(world, "retry")
    assert (world.run().state, round(world.now)) == ("completed", 1)


def test_a_skip_is_refused_without_a_queue():
    with pytest.raises(FaucetError, match="skipping would lose rows"):
        repair(stalled(on_write=failing(999, GONE)), "skip")


def test_a_queue_that_is_added_takes_a_skipped_batch():
    world = stalled(on_write=failing(1, GONE))
    world.add_dlq()
    repair(world, "skip")
    world.run(3)
    assert (world.dead_lettered, world.delivered("p")) == ([("p", 0)], list(range(1, 10)))
    assert world.committed == {"p": 10}


def refusing_the_fifth(records):
    if ("p", 4) in records:
        raise RecordError("constraint")


@pytest.mark.parametrize(
    "fault", [{"undecodable": {("p", 4)}}, {"transform": rejecting(4)}, {"on_write": refusing_the_fifth}]
)
def test_a_queue_that_is_added_takes_only_the_bad_record_of_a_batch(fault):
    world = stalled(batch_size=3, **fault)
    assert world.partition("p").blocker.skippable
    world.add_dlq()
    assert "writing the rest" in repair(world, "skip")
    world.run(3)
    assert (world.dead_lettered, world.delivered("p")) == ([("p", 4)], [0, 1, 2, 3, *range(5, 10)])
    assert world.committed == {"p": 10}


def test_an_extension_adds_to_the_timer_and_outlasts_a_retry_that_fails():
    world = stalled(on_write=failing(999, GONE))
    repair(world, "extend", 100)
    repair(world, "extend", 100)
    assert round(world.partition("p").fails_in_s) == 317
    repair(world, "retry")
    assert (world.run().state, round(world.now)) == ("failed", 320)


def test_a_revocation_counts_as_a_rebalance_and_a_rewind_does_not():
    world = World({"p": 10}, endless=True)
    world.run(1)
    repair(world, "rewind", None)
    assert world.run(1).rows[0].rebalances == 0
    world.flow.assignments.revoke(["p"], drain=True, now=world.now)
    assert world.run(1).rows[0].rebalances == 1


def test_an_extension_ends_with_its_stall():
    world = stalled(on_write=failing(1, GONE), undecodable={("p", 4)})
    repair(world, "extend", 1000)
    repair(world, "retry")
    assert (world.run().state, round(world.now)) == ("failed", 123)


def test_an_extension_does_not_spare_another_partition():
    world = World({"p": 1, "q": 1}, endless=True, on_write=failing(999, GONE))
    world.run(3)
    repair(world, "extend", 1000)
    assert "partition q stalled" in world.run().error
    assert round(world.now) == 120


def test_an_extension_keeps_a_bounded_run_open():
    world = World({"p": 1, "q": 200}, on_write=failing(1, GONE), latency=lambda: 0.01)
    world.run(0.5)
    repair(world, "extend", 60)
    assert (world.run(150).state, world.partition("q").state) == ("running", "done")
    repair(world, "retry")
    assert world.run().state == "completed"


@pytest.mark.parametrize("seconds", [0, -1, float("nan"), 10**6])
def test_an_extension_of_an_absurd_length_is_refused(seconds):
    with pytest.raises(FaucetError, match="up to 1d"):
        repair(stalled(on_write=failing(999, GONE)), "extend", seconds)


def test_a_skip_sends_the_failed_batch_alone_to_the_queue():
    def write(records):
        if ("p", 2) in records:
            raise GONE

    world = stalled(on_write=write, dlq={}, batch_size=2)
    assert repair(world, "skip") == "p: sending 2 records to the dead-letter queue"
    world.run(3)
    assert (world.dead_lettered, world.delivered("p")) == ([("p", 2), ("p", 3)], [0, 1, *range(4, 10)])
    assert (world.dead_letters[0]["reason"], world.committed) == ("skipped", {"p": 10})


def test_a_batch_that_could_not_be_transformed_is_transformed_again():
    broken = [rejecting(3)]
    world = stalled(transform=lambda batch: broken[0](batch))
    broken[0] = rejecting(None)
    repair(world, "retry")
    world.run(3)
    assert world.delivered("p") == list(range(10))


def test_a_write_that_may_still_land_is_not_tried_again():
    world = World({"p": 1}, endless=True, interruptible=False)
    world.on_write = lambda records: world.takes(NEVER)
    world.run(130)
    with pytest.raises(FaucetError, match="may still land"):
        repair(world, "retry")


def test_a_paused_partition_is_not_read_and_keeps_a_bounded_run_open():
    world = World({"p": 1000}, latency=lambda: 0.01)
    world.run(0.5)
    repair(world, "pause")
    read = world.run(1).rows_read
    assert (world.run(60).rows_written, world.partition("p").state) == (read, "paused")
    assert world.partition("p").paused
    repair(world, "resume")
    assert (world.run().state, world.delivered("p")) == ("completed", list(range(1000)))


@pytest.mark.parametrize("position", [None, 6])
def test_a_rewind_is_committed_and_reads_again_from_there(position):
    world = World({"p": 10}, endless=True, checkpoint={"interval": "1s"})
    world.run(2)
    repair(world, "pause")
    repair(world, "rewind", position)
    world.run(2)
    assert world.committed == {"p": position}
    repair(world, "resume")
    world.run(2)
    assert world.delivered("p") == [*range(10), *range(position or 0, 10)]


def test_a_revocation_wins_over_a_rewind_rule_7():
    world = World({"p": 1000}, endless=True, latency=lambda: 0.1)
    world.run(2)
    repair(world, "rewind", None)
    revocation = world.flow.assignments.revoke(["p"], drain=True, now=world.now)
    assert world.run(5).partitions == []
    assert revocation.watermarks == {"p": len(world.durable)}


@pytest.mark.parametrize("kind", [{"replacing": True}, {"resumable": False}])
def test_a_rewind_is_refused_where_it_cannot_be_exact(kind):
    world = World({"p": 1000}, latency=lambda: 0.01, **kind)
    world.run(0.5)
    with pytest.raises(FaucetError, match="run it again"):
        repair(world, "rewind", None)
