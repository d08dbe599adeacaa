"""Explaining and repairing partitions from the Monitor."""

import re

from msgspec.structs import replace

from faucet_tui.console.monitor.tab import MonitorTab
from faucet_tui.control.messages import Blocker, PartitionSnapshot, Repair, RepairEntry, RowProgress
from tests.support.tabs import Frame, line_with, run_snapshot, screen_text, until, words


class Repairing(Frame):
    def on_repair_requested(self, request):
        self.requests.append(request.command)


def partition(id, state="running", **fields):
    return PartitionSnapshot(**{"id": id, "state": state, "pending": 2, "max_pending": 64, **fields})


def stalled(id, error="no such table"):
    blocker = Blocker(span="5 → 9", stage="write", attempts=1, failed_at=0)
    return partition(id, "stalled", error=error, blocker=blocker, pending=70, batches="fwwirq")


def run(*partitions, dlq="jsonl", **progress):
    row = RowProgress(id="row-0", source="csv", sink="sqlite", state="running", dlq=dlq, rewind_hint="a line")
    return run_snapshot(rows=[row], partitions=list(partitions), **progress)


async def sent(pilot, snapshot, *keys):
    pilot.app.requests.clear()
    pilot.app.tab.show(snapshot)
    await pilot.press(*keys)
    await pilot.pause()
    return pilot.app.requests


def repairs(action, *ids, to="start"):
    return [Repair(action, id, to, "row-0") for id in ids]


async def test_each_key_sends_its_repair_and_those_that_skip_or_repeat_rows_ask_first():
    async with Repairing(MonitorTab()).run_test() as pilot:
        one_cause, two_causes = run(stalled("a"), stalled("b")), run(stalled("a"), stalled("b", "disk full"))
        assert await sent(pilot, one_cause, "r") == repairs("retry", "a", "b")
        await until(pilot, "r retry all 2 d skip y copy p pause w rewind")
        await until(pilot, "✗✓✓▶↻·… ✗ 1 failed ↻ 1 retrying ▶ 1 in flight ✓ 2 written · 1 queued + 64 more")
        assert await sent(pilot, two_causes, "r") == repairs("retry", "a")
        assert await sent(pilot, two_causes, "R") == repairs("retry", "a", "b")
        assert await sent(pilot, two_causes, "d", "enter") == []
        assert await sent(pilot, two_causes, "d", "2") == repairs("skip", "a")
        assert await sent(pilot, run(stalled("a"), dlq=None), "d") == []
        await until(pilot, "There is no dead-letter queue")
        assert await sent(pilot, two_causes, "down", "enter") == [
            Repair("skip", "a", row="row-0", add_dlq=True)
        ]
        assert await sent(pilot, two_causes, "e") == repairs("extend", "a", "b")
        assert await sent(pilot, two_causes, "w", "enter") == []
        await until(pilot, "Go back to a line")
        assert await sent(pilot, two_causes, "4", "enter") == repairs("rewind", "a", to="4")
        assert await sent(pilot, two_causes, "p") == repairs("pause", "a")
        paused = replace(
            run(replace(stalled("a"), paused=True), stalled("b")), repairs=[RepairEntry(0, "a: paused by me")]
        )
        assert await sent(pilot, paused, "p") == repairs("resume", "a")
        await until(pilot, "paused by me")
        for over in (run(stalled("a"), state="failed"), replace(one_cause, kind="backfill")):
            assert await sent(pilot, over, "r", "p") == []
            assert "p pause" not in screen_text(pilot.app)


async def test_idle_slow_stalled_and_unknown_differ_and_a_read_only_monitor_offers_no_key():
    unknown = partition("d", "unknown", pending=None, max_pending=None, rows_written=None)
    snapshot = run(stalled("a"), partition("b", oldest_pending_s=30.0), partition("c", "idle"), unknown)
    async with Repairing(MonitorTab(read_only=True)).run_test(size=(120, 36)) as pilot:
        assert await sent(pilot, snapshot, "r", "p", "x") == []
        screen = words(screen_text(pilot.app))
        assert re.search(r"a ✗ stalled .* b ◔ slow .* c ○ idle .* d \? unknown unknown", screen)
        assert not re.search("retry[ :.]|pause", screen)
        await sent(pilot, snapshot, "end")
        await until(pilot, "batches unknown")
        await sent(pilot, replace(snapshot, responding=False))
        await until(pilot, "These figures are stale")
        assert "? idle" in line_with(screen_text(pilot.app), " c ")
