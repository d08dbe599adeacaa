from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from faucet_tui.engine.tracker import Outcome, Tracker


class AgainstANaiveModel(RuleBasedStateMachine):
    """The model forgets nothing, and works every answer out from the start."""

    def __init__(self):
        super().__init__()
        self.tracker, self.now = Tracker("saved"), 0
        self.batches, self.fenced, self.stalls = [], False, {}

    @property
    def passed(self):
        return next((at for at, one in enumerate(self.batches) if one["is"] != "durable"), len(self.batches))

    @rule()
    def add(self):
        self.now += 1
        position = f"after {len(self.batches)}"
        ticket = self.tracker.add(position, self.now)
        self.batches.append({"ticket": ticket, "position": position, "at": self.now, "is": "open"})

    @precondition(lambda self: self.batches)
    @rule(pick=st.integers(0, 99), outcome=st.sampled_from([*Outcome, Outcome.DURABLE]))
    def settle(self, pick, outcome):
        self.now += 1
        batch = self.batches[pick % len(self.batches)]
        self.tracker.settle(batch["ticket"], outcome, self.now)
        if not self.fenced and batch["is"] != "durable":
            batch["is"] = outcome.value
        head = self.batches[self.passed : self.passed + 1]
        stalled = head and head[0]["is"] == "failed"
        self.stalls = {self.passed: self.stalls.get(self.passed, self.now)} if stalled else {}

    @precondition(lambda self: len(self.batches) > 8)
    @rule()
    def fence(self):
        self.tracker.fence()
        self.fenced = True

    @invariant()
    def agrees(self):
        tracker, pending = self.tracker, self.batches[self.passed :]
        assert tracker.watermark == (self.batches[self.passed - 1]["position"] if self.passed else "saved")
        assert tracker.pending == len(pending)
        assert tracker.undelivered == sum(one["is"] != "durable" for one in pending)
        assert tracker.oldest_since == (pending[0]["at"] if pending else None)
        assert tracker.stalled_since == self.stalls.get(self.passed)


TestAgainstANaiveModel = AgainstANaiveModel.TestCase


def test_the_timer_starts_when_the_failed_batch_becomes_the_oldest_rule_5():
    tracker = Tracker()
    first, second = tracker.add(1, now=0), tracker.add(2, now=0)
    tracker.settle(second, Outcome.FAILED, now=1)
    assert tracker.stalled_since is None
    tracker.settle(first, Outcome.DURABLE, now=7)
    assert (tracker.watermark, tracker.stalled_since) == (1, 7)
