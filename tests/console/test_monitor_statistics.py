"""The Monitor's lag trend, bottleneck diagnosis and redraw rate."""

import pytest
from msgspec.structs import replace

from faucet_tui.console.monitor.statistics import (
    Lag,
    RateHistory,
    can_defer_redraw,
    diagnose,
    lag_forecast,
    lag_slope,
)
from faucet_tui.control.messages import PartitionSnapshot, RowProgress, StageStats
from tests.support.tabs import run_snapshot

GROWING = [10, 20, 30, 40, 50, 60]


def watched(lags, state="running", config=None, **busy):
    effort = {stage: StageStats(durations=[], busy=share) for stage, share in busy.items()}
    rows = [RowProgress(id="row-0", source="csv", sink="sqlite", state="running", effort=effort)]
    history = RateHistory()
    for second, lag in enumerate(lags, 1):
        partitions = [PartitionSnapshot(id="p", state=state, pending=1, max_pending=9, lag=lag)]
        run = replace(run_snapshot(rows=rows, partitions=partitions), taken_at=second, config=config or {})
        history.add(run)
    return run, history


@pytest.mark.parametrize(
    ("lags", "slope"),
    [
        ([9, 8, 7], None),
        ([500, 400, 300, 200, 100], -100),
        ([7] * 20, 0),
        ([0, 500, 20, 480, 10] * 4, 0),
        ([*range(0, 1500, 100), 1490, 1480, 1470, 1460, 1450], -10),
        ([*range(1500, 0, -100), 0, 0, 0, 0, 0], 0),
        ([2000 - 50 * n + 60 * (n % 2) for n in range(20)], pytest.approx(-50, abs=1)),
    ],
)
def test_lag_has_a_slope_only_while_it_really_moves(lags, slope):
    assert lag_slope(list(enumerate(lags))) == slope


@pytest.mark.parametrize(
    ("lag", "slope", "words"),
    [
        (Lag(9000, None, False), -100, "caught up in about 1m30s"),
        (Lag(60_500, None, True), -100, "caught up in at least 10m"),
        (Lag(9000, None, False), 0, "lag steady"),
        (Lag(None, 9000, False), 2048, "lag grows 2KiB/s"),
        (Lag(None, 9000, False), 106, "lag grows 106 bytes/s"),
        (Lag(0, None, False), -100, ""),
        (Lag(None, None, True), None, ""),
    ],
)
def test_a_time_to_catch_up_is_given_only_while_lag_falls(lag, slope, words):
    assert lag_forecast(lag, slope) == words


@pytest.mark.parametrize(
    ("seen", "words"),
    [
        (watched([5], read=0.8, write=0.95), "● The sink is the bottleneck, 95% busy"),
        (watched(GROWING, read=0.9, write=0.1), "◔ The source is the bottleneck"),
        (watched([5], config={"name": "a"}, transform=1), "● Encoding is"),
        (watched([5], config={"pipeline.transforms.0.type": "cast"}, transform=1), "● The transforms are"),
        (watched([5] * 6, write=0.2), "● Keeping up"),
        (watched([0], "idle", read=1), "○ Idle"),
        (watched(GROWING, write=0.2), "◔ Falling behind"),
        (watched([5], "stalled", write=0), "✗ Blocked by 1 stalled partition"),
        (watched(GROWING, "paused", write=0), "‖ 1 partition paused"),
        (watched([None]), "? Bottleneck unknown"),
    ],
)
def test_the_diagnosis_names_the_bottleneck(seen, words):
    assert str(diagnose(*seen)).startswith(words)


def test_a_partition_is_slow_only_while_its_lag_keeps_growing():
    assert watched(GROWING)[1].slow == {("row-0", "p")}
    assert not watched([*GROWING, 5])[1].slow


def test_a_large_runs_figures_can_wait_a_second_but_a_stall_cannot():
    def large(at, last="running"):
        states = [*["running"] * 200, last]
        partitions = [
            PartitionSnapshot(id=str(n), state=s, pending=1, max_pending=9) for n, s in enumerate(states)
        ]
        return replace(run_snapshot(partitions=partitions), taken_at=at)

    assert can_defer_redraw(large(0), large(0.25))
    assert not can_defer_redraw(large(0), large(1))
    assert not can_defer_redraw(large(0), large(0.25, "stalled"))
