import pytest

from faucet_tui.console.status_bars import header_items
from faucet_tui.control.messages import BackfillSnapshot, PartitionSnapshot, Progress, RunSnapshot


def run(state="running", kind="run", responding=True, **progress):
    names = dict.fromkeys(("id", "pipeline", "source", "sink"), "x")
    progress = Progress(state=state, **progress)
    return RunSnapshot(
        **names, kind=kind, pid=1, started_at=0, taken_at=0, progress=progress, responding=responding
    )


def partitions(state, *timers):
    return [
        PartitionSnapshot(id="p", state=state, pending=1, max_pending=1, fails_in_s=each) for each in timers
    ]


def backfill(states, state="running"):
    return run(state, "backfill", backfill=BackfillSnapshot(ledger_id="x", states=states, concurrency=1))


@pytest.mark.parametrize(
    ("other", "worst"),
    [
        (run(partitions=partitions("stalled", 99, 73)), "✗ 2 stalled · run fails in 1:13"),
        (run(partitions=partitions("retrying", None)), "↻ 1 retrying"),
        (run(responding=False), "? run not responding"),
        (run("draining", drain_left_s=9), "◐ draining · 0:09 left"),
        (run("crashed"), "✗ run crashed 2h ago"),
        (run("stopped", abandoned_batches=2), "✗ stopped · 2 batches abandoned"),
        (run("failed", remedies=["--restart"]), "! run refused 2h ago"),
        (backfill("ddfq"), "✗ backfill running · 1 failed"),
        (backfill("ddfq", "stopped"), "✗ backfill stopped · 1 failed"),
        (run("completed"), "● backfill 1/3"),
    ],
)
def test_the_worst_status_comes_first(other, worst):
    assert header_items(None, False, [backfill("drq"), other], now=7200)[0].text == worst
