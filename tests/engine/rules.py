"""Rules 1 to 8 of docs/architecture.md. Each is asked at every step, once the flow has started its calls."""

import re

from faucet_tui.core.sizes import MIB
from faucet_tui.engine.flow import Phase
from tests.engine.witness import MINUTE, SLOW

LAST_COMMIT_GRACE = 10.0
STEPS_TO_REACT = 3
"""One part of the flow may see only at the next step what another did in this one."""


def at_least_once(seen):
    world = seen.world
    for call in seen.new("commit"):
        for id_, position in call.subject.items():
            assert all((id_, n) in seen.safe for n in range(position or 0)), (
                "a commit passes an unsafe record"
            )
    for tenure in seen.tenures.values():
        assert (tenure.partition.tracker.watermark or 0) == tenure.watermark, "the watermark is misplaced"
        if flowing(seen) and tenure.uncommitted_since is not None and not seen.calls("commit"):
            waited = world.now - max(tenure.uncommitted_since, seen.commit_returned_at)
            assert waited <= seen.checkpoint.interval + world.tick, "an interval passed with no commit"
    if flowing(seen) and seen.calls("commit") and not seen.new("commit"):
        waited = world.now - seen.calls("commit")[0].began_at
        assert waited <= seen.checkpoint.stalled_fail_after, "it cannot commit, yet goes on"
    if just_failed(seen) and "could not be committed" in world.flow.error:
        assert seen.failed_commits > 1 or seen.calls("commit"), "it gave up on the store after one try"
    if world.ended and world.flow.completed:
        everything = {(id_, n) for id_, size in world.sizes.items() for n in range(size)}
        assert everything <= seen.safe, "it completed short"


def the_ceiling_is_hard(seen):
    for call in seen.new("poll"):
        assert len(seen.tenure_of(call).pending) < seen.checkpoint.max_pending_batches, (
            "polled at the ceiling"
        )


def memory_is_bounded(seen):
    world = seen.world
    for call in seen.new("poll"):
        tenure = seen.tenure_of(call)
        blocked = [one for one in seen.tenures.values() if seen.blocked(one)]
        blocked_bytes = sum(batch.nbytes for one in blocked for batch in one.unwritten)
        if tenure in blocked:
            assert sum(batch.nbytes for batch in tenure.unwritten) < 8 * MIB, "blocked, yet read far ahead"
            assert blocked_bytes < world.max_bytes / 2, "the blocked read past their half"
            continue
        ahead = [batch for one in seen.tenures.values() if one not in blocked for batch in one.unwritten]
        held = sum(batch.nbytes for batch in ahead) + len(world.sink.buffer) * world.record_bytes
        assert len(ahead) < 3 + 2 * world.writers, "read too far ahead"
        assert not held or held + min(blocked_bytes, world.max_bytes / 2) < world.max_bytes, "over the budget"
    assert not lasts(seen, "starved", flowing(seen) and starved(seen)), "a healthy partition is left waiting"


def starved(seen):
    """Whether a partition has work to do, and nothing that is under way can be what it waits for."""
    writes = seen.calls("write")
    if seen.calls("poll", "transform", "flush", "letters") or seen.flushes.count or seen.letters.count:
        return False
    if len(writes) == seen.world.writers or any(seen.world.now - call.began_at < SLOW for call in writes):
        return False
    return any(
        tenure.unwritten or (tenure.read_to < seen.world.sizes[tenure.id] and not tenure.paused)
        for tenure in seen.tenures.values()
        if not (seen.blocked(tenure) or tenure.reads.count or tenure.leaving_since is not None)
    )


def failures_stay_in_their_partition(seen):
    world = seen.world
    for call in seen.new("write"):
        batches = seen.batches_of(call)
        assert call.token not in seen.spent_tokens, "a write was repeated after its last answer"
        assert len(batches) == 1 or not any(batch.alone for batch in batches), "not tried alone"
        others = [
            batch for other in seen.calls("write") if other is not call for batch in seen.batches_of(other)
        ]
        assert not set(batches) & set(others), "a write was raced"
    for tenure in seen.tenures.values():
        assert len(tenure.partition.failed) == len(tenure.failed), (
            "a batch failed, or did not, against the rule"
        )
    if flowing(seen):
        late = [call for call in seen.calls("write") if world.now - call.began_at >= MINUTE]
        assert all(call.interrupted for call in late), "a late write was not interrupted"
        assert not seen.flush_failed, "it goes on after a failed flush"
    assert not lasts(seen, "overdue", flowing(seen) and retry_is_overdue(seen)), "a retry never came"
    if just_failed(seen):
        assert seen.flush_failed or re.search("stalled|commit|answer", world.flow.error), (
            "failed for no cause"
        )


def retry_is_overdue(seen):
    world = seen.world
    longest_wait = world.retry["max_ms"] / 1000 if world.retry else 5
    busy = [batch for call in seen.calls("write") for batch in seen.batches_of(call)]
    return len(seen.calls("write", "flush")) < world.writers and any(
        batch.retry_of and batch not in busy and world.now > batch.attempts.last_at + longest_wait
        for tenure in seen.tenures.values()
        for batch in tenure.pending
    )


def a_stall_is_timed(seen):
    world, tenures = seen.world, seen.tenures.values()
    for call in seen.new("transform", "write", "letters"):
        assert not any(batch.failure for batch in seen.batches_of(call)), "a failed batch was retried unasked"
    for tenure in tenures:
        since = tenure.stall and tenure.stall[1]
        assert tenure.partition.tracker.stalled_since == since, "the stall timer is wrong"
    stalled = [tenure for tenure in tenures if tenure.stall]
    unfinished = [one for one in tenures if one.pending or not one.ended or one.leaving_since is not None]
    due = [one for one in stalled if world.now - one.stall[1] >= seen.checkpoint.stalled_fail_after]
    fatal = stalled if not world.endless and stalled == unfinished else due
    assert not (fatal and flowing(seen)), "it outlives a stall"
    if just_failed(seen) and "stalled" in world.flow.error and seen.stopped_at is None:
        assert any(names(world.flow.error, tenure) for tenure in fatal), (
            "it failed early, or for another cause"
        )


def names(error, tenure):
    places = [f"offset {tenure.watermark}", *([] if tenure.watermark else ["its start"])]
    return tenure.stall[0].failure in error and any(f"{tenure.id} stalled at {at}:" in error for at in places)


def a_drain_has_a_deadline(seen):
    world, timeout = seen.world, seen.checkpoint.drain_timeout
    for call in seen.new("poll"):
        assert seen.stopped_at is None, "polled in a drain"
        assert seen.tenure_of(call).leaving_since is None, "polled a partition that is leaving"
    polled = [seen.tenure_of(call) for call in seen.calls("poll")]
    for tenure in seen.tenures.values():
        if tenure.leaving_since is not None and tenure not in polled:
            assert world.now < tenure.leaving_since + timeout, "a partition outstays its drain"
    if seen.stopped_at is not None and seen.drained_at is None:
        assert world.now < seen.stopped_at + timeout, "the drain outlasts its deadline"
    if seen.drained_at is not None and not world.ended:
        assert world.now < seen.drained_at + LAST_COMMIT_GRACE + 1, "the last commit has no end"
    if seen.drained_at is not None and seen.phase_before in (Phase.FLOWING, Phase.DRAINING):
        check_what_is_left(seen)
    if world.ended and seen.commit_trouble_since is None:
        for tenure in seen.tenures.values():
            assert tenure.uncommitted_since is None, "what was safe was not committed"


def check_what_is_left(seen):
    world, tenures = seen.world, seen.tenures.values()
    left = sum(not batch.durable for tenure in tenures for batch in tenure.pending)
    assert world.flow.abandoned >= left, "abandoned batches are not counted"
    stopped_at = world.now if seen.stopped_at is None else seen.stopped_at
    if world.now < stopped_at + seen.checkpoint.drain_timeout and not seen.flush_failed:
        assert all(tenure.stall or not tenure.pending for tenure in tenures), "the drain gave up early"


def old_owners_cannot_commit(seen):
    for tenure in seen.everyone:
        if tenure.gone:
            assert (tenure.partition.tracker.watermark or 0) == tenure.watermark, "a late answer counted"
    # A change of phase lets leaving partitions go, after the same step has started their last calls.
    if seen.phase is seen.phase_before:
        for call in seen.new("commit"):
            for id_, position in call.subject.items():
                assert id_ in seen.tenures, "committed for a partition that it does not own"
                assert (position or 0) <= seen.tenures[id_].watermark, "committed an old owner's position"
        for call in seen.new("write"):
            assert not any(batch.tenure.gone for batch in seen.batches_of(call)), "wrote for an old owner"


def order_holds(seen):
    world = seen.world
    for call in seen.new("write"):
        for batch in seen.batches_of(call):
            tenure = batch.tenure
            earlier = tenure.pending[: tenure.pending.index(batch)]
            assert batch.retry_of or not any(one.failure for one in earlier), "it overtook a failed batch"
            if world.ordered:
                numbers = tenure.accepted[-1:] + [row[1] for row in call.subject if row[0] == tenure.id]
                assert numbers == sorted(set(numbers)), "written out of order"
                assert seen.writes_of(tenure) == [call], "two writes of one partition at once"
    if not world.endless:
        check_files_take_turns(seen)


def check_files_take_turns(seen):
    for tenure in seen.tenures.values():
        at_ceiling = len(tenure.pending) >= seen.checkpoint.max_pending_batches
        if at_ceiling or seen.blocked(tenure) or tenure.reads.count or tenure.paused or tenure.leaving_since:
            seen.notes["held up"] = True
    if len(seen.everyone) == len(seen.world.sizes) and not seen.notes.get("held up"):
        for call in seen.new("poll"):
            earlier = [one for one in seen.tenures.values() if one.id < call.subject[0]]
            assert all(one.ended for one in earlier), "a file was read before its turn"


def flowing(seen):
    return seen.phase is Phase.FLOWING


def just_failed(seen):
    return seen.world.flow.error and seen.phase_before is Phase.FLOWING


def lasts(seen, what, condition):
    seen.notes[what] = seen.notes.get(what, 0) + 1 if condition else 0
    return seen.notes[what] >= STEPS_TO_REACT


RULES = {
    1: at_least_once,
    2: the_ceiling_is_hard,
    3: memory_is_bounded,
    4: failures_stay_in_their_partition,
    5: a_stall_is_timed,
    6: a_drain_has_a_deadline,
    7: old_owners_cannot_commit,
    8: order_holds,
}
