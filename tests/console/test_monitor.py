import re

import pytest
from msgspec.structs import replace

from faucet_tui.console.monitor.log import MAX_LINES, RunLog
from faucet_tui.console.monitor.tab import MonitorTab
from faucet_tui.console.monitor.table import PartitionTable
from faucet_tui.control.messages import Blocker, LogLine, PartitionSnapshot
from tests.support.tabs import (
    HOSTILE,
    HOSTILE_SHOWN,
    Frame,
    line_with,
    run_snapshot,
    screen_text,
    type_ahead,
    until,
    words,
)


def partition(id, state="running", **fields):
    return PartitionSnapshot(**{"id": id, "state": state, "pending": 2, "max_pending": 64, **fields})


def stalled(id, seconds=47.0, error="CHECK constraint failed: amount >= 0", record='{"id": 88121}'):
    blocker = Blocker(span="rows 1,204–1,629", stage="write", attempts=3, failed_at=0, record=record)
    timers = {"stalled_s": seconds, "fails_in_s": 120 - seconds}
    return partition(id, "stalled", pending=64, error=error, blocker=blocker, **timers)


@pytest.fixture
def app():
    return Frame(MonitorTab())


async def show(pilot, snapshot):
    pilot.app.tab.show(snapshot)
    await pilot.pause()
    await pilot.pause()
    return screen_text(pilot.app)


def names(app):
    return [each.id for each in app.query_one(PartitionTable).rows]


async def test_an_empty_monitor_says_what_to_press(app):
    async with app.run_test() as pilot:
        assert "ctrl+r runs this pipeline" in await show(pilot, None)


async def test_unknown_lag_is_never_shown_as_zero(app):
    async with app.run_test(size=(120, 30)) as pilot:
        lags = [partition("a", lag=10), partition("b", lag=20), partition("c")]
        screen = await show(pilot, run_snapshot(partitions=lags))
        assert "at least 30" in screen
        assert "unknown" in line_with(screen, r" c +● running")
        sizes = [partition("a", lag_bytes=2**20), partition("b", lag_bytes=2**21)]
        screen = await show(pilot, run_snapshot(partitions=sizes))
        assert "3MiB" in screen
        assert "at least" not in screen


@pytest.mark.parametrize(("width", "title"), [(80, "OLDEST"), (120, "OLDEST BATCH")])
async def test_a_lag_in_bytes_and_the_oldest_batch_fit_their_columns(app, width, title):
    async with app.run_test(size=(width, 24)) as pilot:
        waiting = partition("a", lag_bytes=106, oldest_pending_s=3)
        screen = await show(pilot, run_snapshot(partitions=[waiting]))
        titles = line_with(screen, "PARTITION")
        assert title in titles
        assert ("BATCH" in titles) == (width == 120)
        assert "106 bytes" in line_with(screen, r" a +● running")
        assert "3.0s" in line_with(screen, r" a +● running")


async def test_state_pending_and_timer_outlast_a_long_name_and_a_tiny_terminal(app):
    snapshot = run_snapshot(partitions=[partition("short"), stalled("n" * 55 + "_last")])
    async with app.run_test(size=(80, 24)) as pilot:
        for size in ((80, 24), (40, 10), (5, 3), (80, 24)):
            await pilot.resize_terminal(*size)
            screen = await show(pilot, snapshot)
            if size[0] >= 40:
                assert re.search(r"✗ stalled .*64/64 .*0:47 / 2:00", screen)
        assert re.search(r"n…n*_last +✗ stalled", screen)


@pytest.mark.thorough
@pytest.mark.parametrize("count", [1, 4, 40])
async def test_no_pane_runs_off_the_screen(app, count):
    partitions = [stalled("s", error="word " * 90), *(partition(f"p{n}") for n in range(1, count))]
    async with app.run_test() as pilot:
        for size in ((80, 24), (140, 40), (40, 10), (60, 18)):
            await pilot.resize_terminal(*size)
            for error in (None, "word " * 90):
                screen = await show(pilot, run_snapshot(partitions=partitions, error=error))
                assert screen.count("╭") == screen.count("╰") > 0, screen


async def test_keys_typed_ahead_reach_the_filter(app):
    async with app.run_test() as pilot:
        await show(pilot, run_snapshot(partitions=[partition("logs/a"), partition("logs-b")]))
        type_ahead(app, "slash", "s", "slash")
        await until(pilot, "1 of 2 partitions · /s/")


async def test_a_stall_comes_first_and_shows_its_cause_without_a_key_press(app):
    async with app.run_test() as pilot:
        await show(pilot, run_snapshot(partitions=[partition("p0"), partition("p1")]))
        screen = await show(pilot, run_snapshot(partitions=[partition("p0"), stalled("p1")]))
        assert names(app) == ["p1", "p0"]
        for fact in ("CHECK constraint failed", "rows 1,204–1,629", "3 attempts", "88121", "fails in 1:13"):
            assert fact in words(screen)
        screen = await show(pilot, run_snapshot(partitions=[partition("p0"), stalled("p1", 48.2)]))
        assert "0:48 / 2:00" in screen


async def test_the_cursor_stays_on_its_partition_when_rows_move(app):
    async with app.run_test() as pilot:
        await show(pilot, run_snapshot(partitions=[partition("a"), partition("b"), partition("c")]))
        await pilot.press("down")
        screen = await show(pilot, run_snapshot(partitions=[partition("a"), partition("b"), stalled("c")]))
        assert names(app) == ["c", "a", "b"]
        assert "▸ b" in screen


async def test_keys_and_mouse_filter_sort_and_pick(app):
    partitions = [partition("p10", lag=5), partition("p2", lag=1), stalled("q1")]
    async with app.run_test(size=(120, 30)) as pilot:
        await show(pilot, run_snapshot(partitions=partitions))
        await pilot.press("s")
        assert names(app) == ["p2", "p10", "q1"]
        await pilot.press("slash", "s", "t", "enter")
        assert names(app) == ["q1"]
        await pilot.press("escape")
        await pilot.click(PartitionTable, offset=(line_with(screen_text(app), "PARTITION").index("LAG"), 1))
        assert names(app) == ["p10", "p2", "q1"]
        await pilot.click(PartitionTable, offset=(6, 4))
        await pilot.pause()
        assert "CHECK constraint failed" in screen_text(app)


async def test_data_is_shown_literally(app):
    log = [LogLine(1, 0, "ERROR", "log" + HOSTILE)]
    blocked = stalled("id" + HOSTILE, error="error" + HOSTILE, record="record" + HOSTILE)
    snapshot = run_snapshot(partitions=[blocked], error="run" + HOSTILE)
    async with app.run_test(size=(160, 50)) as pilot:
        screen = await show(pilot, replace(snapshot, log=log, source="source" + HOSTILE))
        for place in ("log", "▸ id", "· id", "error", "record", "run", "source"):
            assert place + HOSTILE_SHOWN in screen
        assert "\x1b" not in screen


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("progress", "expected"),
    [
        ({"state": "draining", "drain_left_s": 21.5}, "0:21 left to drain"),
        ({"state": "stopped", "abandoned_batches": 3}, "3 batches abandoned"),
        ({"replacing": True}, "staged"),
        ({"last_commit_s": 2.2}, "2s ago"),
        ({"state": "crashed"}, "Press ctrl+r"),
        ({"state": "failed", "error": "word " * 40 + "the end"}, "the end"),
    ],
)
async def test_the_summary_shows_the_runs_state_and_totals(app, progress, expected):
    async with app.run_test() as pilot:
        assert expected in words(await show(pilot, run_snapshot(partitions=[partition("a")], **progress)))


async def test_batches_abandoned_by_one_window_are_not_an_error_of_a_live_backfill(app):
    async with app.run_test() as pilot:
        screen = await show(pilot, run_snapshot("backfill", abandoned_batches=1))
        assert "1 batch abandoned" in screen
        assert "in the way" not in screen


async def test_a_run_that_is_dead_or_unresponsive_is_not_shown_as_active(app):
    moving = {"partitions": [partition("a", rate=2100.0)], "read_rate": 48200.0}
    async with app.run_test(size=(120, 30)) as pilot:
        assert "48.2k/s" in await show(pilot, run_snapshot(**moving))
        screen = await show(pilot, replace(run_snapshot(**moving), responding=False))
        assert "not responding" in screen
        assert "48.2k/s" not in screen
        screen = await show(pilot, run_snapshot(state="crashed", **moving))
        assert not re.search(r"running|48\.2k|2\.1k", screen)


async def test_the_log_is_bounded_follows_its_tail_and_starts_over_with_a_run(app):
    def logged(numbers):
        return replace(run_snapshot(), log=[LogLine(n, 0, "INFO", f"line {n}.") for n in numbers])

    async with app.run_test() as pilot:
        await show(pilot, logged(range(1, 901)))
        assert "line 1800." in await show(pilot, logged(range(901, 1801)))
        assert app.query_one(RunLog).virtual_size.height == MAX_LINES
        await pilot.press("l")
        app.query_one(RunLog).scroll_to(y=500, animate=False)
        await pilot.pause()
        screen = await show(pilot, logged(range(1801, 1811)))
        assert "line 1301." in screen
        assert "line 1810." not in screen
        assert "line" not in await show(pilot, replace(run_snapshot(), id="another"))


async def test_the_last_of_ten_thousand_partitions_is_a_key_away(app):
    async with app.run_test() as pilot:
        await show(pilot, run_snapshot(partitions=[partition(f"p{n}") for n in range(10_000)]))
        await pilot.press("end")
        await pilot.pause()
        assert "▸ p9999" in screen_text(app)


async def test_keys_typed_ahead_follow_the_focus_into_the_log_and_its_form(app):
    lines = [LogLine(1, 0, "ERROR", "east failed"), LogLine(2, 0, "ERROR", "west failed")]
    async with app.run_test() as pilot:
        await show(pilot, replace(run_snapshot(partitions=[partition("p0")]), log=lines))
        type_ahead(app, "l", "v", "f", *"east", "enter")
        await until(pilot, 'Log · warnings and errors · "east" · 1 of 2')


async def test_a_past_run_does_not_say_to_run_again(app):
    failed = run_snapshot(state="failed", error="no table")
    async with app.run_test() as pilot:
        assert "ctrl+r" in await show(pilot, failed)
        app.tab.show(failed, past=True)
        await until(pilot, lambda: "ctrl+r" not in screen_text(app))
        assert "no table" in screen_text(app)
