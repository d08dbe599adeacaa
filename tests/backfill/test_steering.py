"""Steering and halting, with windows that end when the test says so."""

import errno
import subprocess
from dataclasses import replace
from datetime import date, timedelta

import pytest

from faucet_tui.backfill.plan.planner import Request, make_plan
from faucet_tui.backfill.run.executor import Report
from faucet_tui.backfill.run.pool import ProcessPool
from faucet_tui.backfill.run.summary import of_launch
from faucet_tui.config.loader import require_config
from faucet_tui.control.messages import Progress, RowProgress, RunSnapshot, StageStats, SteerBackfill
from faucet_tui.core.errors import FaucetError
from faucet_tui.worker.metrics import RunCollector
from tests.support.coordinating import DONE, TEN_DAYS, Scripted, coordinator_for, finish, stored
from tests.support.processes import wait_until

MONTH = Request("2026-04-25", "2026-05-25", "1d", 1)


def failure(error="connection reset"):
    return Progress(state="failed", error=error)


def reach(coordinator, executor, states):
    def reached():
        backfill = coordinator.progress().backfill
        return backfill and backfill.states == states and len(executor.running) == states.count("r")

    wait_until(reached)


def counts_in_json(coordinator):
    summary = of_launch(make_plan(require_config(None), TEN_DAYS), coordinator).as_json()
    return summary["succeeded"], summary["failed"], len(summary["units"])


@pytest.fixture
def begin(in_background):
    def launch(endings, states, *mode, **options):
        executor = Scripted(endings)
        coordinator = coordinator_for(executor, *mode, **options)
        result = in_background(coordinator)
        reach(coordinator, executor, states)
        return coordinator, executor, result

    return launch


def test_a_pause_lets_running_windows_finish_and_starts_none_until_a_resume(begin):
    coordinator, executor, result = begin([], "rrqqqqqqqq")
    assert coordinator.execute(SteerBackfill("pause")) == "paused; 2 running windows will finish"
    executor.end(DONE)
    executor.end(DONE)
    reach(coordinator, executor, "ddqqqqqqqq")
    assert (coordinator.progress().backfill.paused, result.done()) == (True, False)
    coordinator.execute(SteerBackfill("resume"))
    reach(coordinator, executor, "ddrrqqqqqq")
    assert not coordinator.progress().backfill.paused


def test_a_paused_backfill_can_be_cancelled_and_then_takes_no_command(begin):
    coordinator, _, result = begin([], "rrqqqqqqqq")
    coordinator.execute(SteerBackfill("pause"))
    coordinator.stop()
    with pytest.raises(FaucetError, match="--resume"):
        coordinator.execute(SteerBackfill("resume"))
    assert (result.result().state, result.result().backfill.paused) == ("stopped", False)


def test_raising_concurrency_starts_windows_and_lowering_it_ends_none(begin):
    coordinator, executor, _ = begin([], "rrqqqqqqqq")
    coordinator.execute(SteerBackfill("concurrency", concurrency=3))
    reach(coordinator, executor, "rrrqqqqqqq")
    coordinator.execute(SteerBackfill("concurrency", concurrency=1))
    for states in ("drrqqqqqqq", "ddrqqqqqqq", "dddrqqqqqq"):
        executor.end(DONE)
        reach(coordinator, executor, states)
    for count in (0, None, 10**9):
        with pytest.raises(FaucetError, match="out of range"):
            coordinator.execute(SteerBackfill("concurrency", concurrency=count))
    assert coordinator.progress().backfill.concurrency == 1


def test_retried_windows_go_first_and_count_once(begin):
    coordinator, executor, result = begin([failure()] * 3 + [DONE] * 4, "fffddddrrq")
    coordinator.execute(SteerBackfill("retry", unit="20260502T000000Z"))
    executor.end(DONE)
    reach(coordinator, executor, "frfdddddrq")
    assert coordinator.execute(SteerBackfill("retry")) == "2 failed windows will run again next"
    for _ in range(5):
        wait_until(lambda: executor.running)
        executor.end(DONE)
    progress = result.result()
    assert (progress.state, progress.error, progress.backfill.states) == ("completed", None, "d" * 10)
    assert counts_in_json(coordinator) == (10, 0, 10)
    assert [unit.attempts for _, unit in sorted(stored(progress).items())] == [2] * 3 + [1] * 7


def test_a_retry_that_never_began_leaves_its_window_failed(begin):
    coordinator, _, result = begin([failure()], "frrqqqqqqq")
    coordinator.execute(SteerBackfill("retry"))
    coordinator.stop()
    assert result.result().backfill.states == "fqqqqqqqqq"
    assert counts_in_json(coordinator) == (0, 1, 3)


@pytest.mark.parametrize(
    ("unit", "told"),
    [
        ("20260502T000000Z", "is done, not failed"),
        ("20260503T000000Z", "is running"),
        ("May", "no window 'May'"),
    ],
)
def test_only_a_failed_window_is_retried(begin, unit, told):
    coordinator, _, _ = begin([failure(), DONE], "fdrrqqqqqq")
    with pytest.raises(FaucetError, match=f"{told}.*; failed: 20260501T000000Z"):
        coordinator.execute(SteerBackfill("retry", unit=unit))


def test_the_newest_window_can_run_first(begin):
    begin([DONE], "qqqqqqqrrd", request=replace(TEN_DAYS, order="newest"))


def test_ten_failures_with_one_cause_halt_it_and_a_resume_continues(caplog):
    days = [date(2026, 4, 25) + timedelta(days=count) for count in range(30)]
    endings = [
        failure(f"raw/{day:%b/%a-%F}.csv, line {day.day**3}: pid 0x{day.day:x}a denied") for day in days
    ]
    progress = coordinator_for(Scripted(endings), request=MONTH).run()
    assert (progress.state, progress.backfill.states) == ("failed", "f" * 10 + "q" * 20)
    assert "10 windows in a row" in progress.backfill.halted
    assert all(words in progress.error for words in ("halted with 20 windows", "denied", "--resume"))
    assert "halted, so no more windows start" in caplog.text
    assert finish("resume", request=MONTH)[0].backfill.states == "d" * 30


@pytest.mark.parametrize("tenth", [DONE, failure("disk full")])
def test_a_success_or_another_cause_starts_the_count_again(tenth):
    progress = coordinator_for(Scripted([*[failure()] * 9, tenth] * 3), request=MONTH).run()
    assert (progress.backfill.halted, progress.backfill.counts["queued"]) == (None, 0)


def test_a_halted_backfill_waits_for_running_windows_and_a_retry_lifts_the_halt(begin):
    coordinator, executor, _ = begin(
        [failure()] * 10, "f" * 10 + "r" + "q" * 19, request=replace(MONTH, concurrency=2)
    )
    assert coordinator.progress().backfill.halted
    coordinator.execute(SteerBackfill("retry"))
    reach(coordinator, executor, "r" + "q" * 9 + "r" + "q" * 19)
    assert coordinator.progress().backfill.halted is None


def test_metrics_sum_ended_and_running_windows_and_leave_out_skipped_ones(begin):
    def worked(state, **more):
        effort = StageStats(durations=[2] + [0] * 8, seconds=0.5, in_flight=1, passing_errors=1)
        row = RowProgress(id="row-0", source="sqlite", sink="sqlite", state=state, effort={"write": effort})
        return Progress(state=state, rows_read=4, rows_written=3, rows=[row], **more)

    coordinator_for(Scripted([DONE] * 3 + [failure()] * 7)).run()
    coordinator, executor, _ = begin([worked("completed")] * 2, "dddddrrqqq", "resume")
    executor.waiting.put(Report(executor.running[0], worked("running", unacknowledged_s=200.0)))
    assert wait_until(lambda: coordinator.progress().unacknowledged_s) == 200
    names = dict.fromkeys(("id", "pipeline", "source", "sink"), "orders")
    run = RunSnapshot(
        **names, kind="backfill", pid=1, started_at=0, taken_at=0, progress=coordinator.progress()
    )
    samples = {
        (
            sample.name.removeprefix("faucet_"),
            sample.labels.get("outcome") or sample.labels.get("kind"),
        ): sample.value
        for family in RunCollector(lambda: run).collect()
        for sample in family.samples
    }
    expected = {
        ("source_records_total", None): 12,
        ("sink_records_total", None): 9,
        ("sink_writes_total", None): 6,
        ("sink_in_flight", None): 1,
        ("sink_errors_total", "passing"): 3,
        ("sink_write_duration_seconds_sum", None): 1.5,
        ("backfill_units_total", "ok"): 2,
        ("backfill_units_total", "skipped"): 3,
    }
    assert {key: samples[key] for key in expected} == expected


def test_an_outcome_is_saved_even_if_the_next_window_cannot_be_handed_over():
    class Broken(Scripted):
        def start(self, task):
            if self.tasks:
                raise FaucetError("the cluster is gone")
            super().start(task)

    coordinator = coordinator_for(Broken([DONE]), request=MONTH)
    with pytest.raises(FaucetError, match="gone"):
        coordinator.run()
    assert stored(coordinator.progress())["20260425T000000Z"].state == "done"


def test_a_process_that_cannot_be_started_fails_its_window(monkeypatch):
    def refuse(*_, **__):
        raise OSError(errno.EMFILE, "Too many open files")

    monkeypatch.setattr(subprocess, "Popen", refuse)
    progress = coordinator_for(ProcessPool(), request=MONTH).run()
    assert "Too many open files; lower the concurrency" in progress.backfill.halted
