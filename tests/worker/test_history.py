"""The history that a run keeps, driven by a clock of the test's own."""

import json
import stat
from pathlib import Path

import pytest

from faucet_tui.control.history import MOST_EVENTS, MOST_PARTITIONS, History
from faucet_tui.control.messages import GetTimeline, PartitionSnapshot, Progress, RowProgress, StageStats
from faucet_tui.control.recorder import Recorder
from faucet_tui.control.records import RunFiles, files_of_runs
from faucet_tui.control.runs import list_runs
from faucet_tui.control.timeline import get_tail, get_timeline
from faucet_tui.core import secrets
from tests.support.processes import faucet
from tests.worker.test_run import FILE, WHOLE, append, configure

DAY = 86_400


def partition(id_="p", error=None, stalled_s=0.0, **more):
    state, stalled_s = ("stalled", stalled_s) if error else ("running", None)
    fields = {"state": state, "pending": 1, "max_pending": 64, "error": error, "stalled_s": stalled_s}
    return PartitionSnapshot(id=id_, **fields | more)


def observe(recorder, now, *partitions, rate=100.0, retries=0, cause="reset", **row):
    effort = {"write": StageStats(durations=[], passing_errors=retries, last_transient_error=cause)}
    rows = [RowProgress(id="row-0", source="a", sink="b", state="running", effort=effort, **row)]
    progress = Progress(
        state="running",
        rows_written=int(now * 100),
        read_rate=rate,
        write_rate=rate,
        partitions=list(partitions),
        rows=rows,
    )
    recorder.observe(progress, now, 0.5, 1000)


def timeline(recorder, span_s=None, points=10, *partitions):
    return recorder.timeline(GetTimeline(span_s, points, [("row-0", id_) for id_ in partitions]), 0.0)


def events(recorder, span_s=None):
    return [(one.kind, one.at, one.count, one.ongoing) for one in timeline(recorder, span_s).events]


@pytest.fixture
def files():
    files = RunFiles.of(Path("p.yaml"), "run")
    files.make_folder()
    return files


def test_one_bad_second_shows_at_every_range_of_a_long_run(files):
    recorder = Recorder()
    observe(recorder, 1, partition())
    observe(recorder, 2, partition(error="gone", lag=9000), rate=0.0)
    observe(recorder, 3, partition(position="1", lag=1), rate=5000.0)
    for now in [*range(4, 100), *range(100, 3 * DAY, 1800)]:
        observe(recorder, now, partition(position="1", lag=1))
    whole = timeline(recorder)
    assert (whole.stalled[0], whole.lag[0], whole.write_rate_min[0], whole.write_rate_max[0]) == (
        1,
        9000,
        0,
        5000,
    )
    assert (whole.stalled[1:], whole.write_rate[1:]) == ([0] * 9, [100] * 9)
    assert events(recorder) == [("stall", 2, 1, False), ("recovery", 3, 1, False)]


@pytest.mark.thorough
def test_the_history_of_a_month_is_bounded_and_fine_at_its_end(files):
    recorder = Recorder()
    for now in [*range(1800, 30 * DAY, 1800), *range(30 * DAY, 30 * DAY + 1000)]:
        observe(recorder, now, partition(rows_written=now * 100, lag=now))
    recorder.save(files, last=True)
    history = History.decode(files.path("history").read_bytes())
    assert all(len(tier.buckets) <= tier.size for tier in history.tiers)
    assert files.path("history").stat().st_size < 2**20
    assert len(set(timeline(recorder, 60, 60).lag)) == 60
    assert None not in timeline(recorder).lag


def test_time_before_the_start_is_unknown():
    observe(recorder := Recorder(), 2, partition())
    assert timeline(recorder, 4, 4).write_rate == [None, None, 100, 100]


def test_repeats_fold_and_push_out_no_stall():
    recorder = Recorder()
    observe(recorder, 10, partition(error="gone", stalled_s=4))
    for n in range(1, 4):
        observe(recorder, 10 + n, partition(error="gone"), retries=2 * n, cause=f"reset after {n} s")
    assert events(recorder) == [("stall", 6, 1, True), ("retry", 11, 6, False)]
    for n in range(1, MOST_EVENTS + 10):
        observe(recorder, 100 * n, partition(error="gone"), retries=6 + n)
    assert len(events(recorder)) == MOST_EVENTS
    assert events(recorder, 60)[0] == ("stall", 6, 1, True)


def test_a_retry_that_fails_is_no_recovery():
    recorder = Recorder()
    for now, error in enumerate(["gone", None, "gone"], start=1):
        observe(recorder, now, partition(error=error))
    assert events(recorder) == [("stall", 1, 1, True)]


def test_many_stalls_of_one_cause_are_one_event_until_the_last_has_ended():
    recorder = Recorder()
    observe(recorder, 1, *(partition(f"p{n}", f"p{n} is refused") for n in range(1000)))
    observe(
        recorder, 2, partition("p0", "refused"), *(partition(f"p{n}", position="1") for n in range(1, 1000))
    )
    assert events(recorder) == [("stall", 1, 1000, True), ("recovery", 2, 999, False)]


def test_a_rebalance_between_two_samples_is_marked():
    observe(recorder := Recorder(), 1, partition(), rebalances=2)
    assert timeline(recorder).events[0].message == "rebalanced: 1 partition assigned"


def test_each_partition_has_its_own_rates_while_it_is_assigned():
    recorder = Recorder()
    for now, (p, q) in enumerate([(10, 1), (30, None), (30, 5)], start=1):
        observe(recorder, now, partition(rows_written=p), *([partition("q", rows_written=q)] if q else []))
    assert timeline(recorder, None, 3, "p", "q", "r").partitions == [[10, 20, 0], [1, None, 5], [None] * 3]


def test_partitions_that_are_done_make_room_for_new_ones():
    recorder, old = Recorder(), range(MOST_PARTITIONS - 1)
    observe(recorder, 1, *(partition(f"old{n}") for n in old), partition(rows_written=3))
    done = [partition(f"old{n}", state="done") for n in old]
    observe(recorder, 2, *done, partition(rows_written=4), partition("new", rows_written=7))
    assert timeline(recorder, None, 2, "p", "new").partitions == [[3, 1], [None, 7]]


def test_the_file_is_private_has_no_secret_and_survives_a_torn_line(files):
    secrets.register("hunter2-hunter2")
    recorder = Recorder()
    for now in range(1, 6):
        observe(recorder, now, partition(error="bad login hunter2-hunter2", rows_written=now))
        recorder.save(files)
    stored = files.path("history").read_bytes()
    query = GetTimeline(None, 5, [("row-0", "p")])
    assert History.decode(stored + b'{"sample":[5,').timeline(query, 0, live=False) == recorder.timeline(
        query, 0
    )
    assert b"hunter2" not in stored
    assert stat.S_IMODE(files.path("history").stat().st_mode) == 0o600


@pytest.mark.parametrize("stored", [b"", b"\xff", b"[1]", b'{"format": 2, "frames": [[1, []]]}'])
def test_a_history_that_is_damaged_or_of_a_later_format_is_empty(stored):
    assert History.decode(stored).timeline(GetTimeline(60, 5), 0, live=False).empty


def test_an_ended_matrix_has_its_history_stages_and_dependencies_and_opens_without_them():
    append(range(20))
    config = configure(WHOLE, FILE)
    document = json.loads(config.read_text())
    document["pipeline"]["transforms"] = [
        {"type": "filter", "config": {"path": "id", "op": "ne", "value": 0}}
    ]
    document["matrix"] = [
        {"id": "a"},
        {"id": "b", "depends_on": ["a"], "sink": {"config": {"path": "b.jsonl"}}},
    ]
    config.write_text(json.dumps(document))
    assert faucet("run", config).returncode == 0
    [run] = list_runs(config)
    row = run.progress.rows[1]
    assert (row.depends_on, [one.rows_out for one in row.stages]) == (["a"], [20, 19, 19])
    assert row.stages[1].dropped == pytest.approx(0.05)
    found = get_timeline(config, run.id, None, 10)
    assert (found.empty, [one.message for one in found.events]) == (False, ["completed"])
    assert found.end == pytest.approx(run.taken_at, abs=5)
    assert "has ended" in get_tail(config, run.id, "a", 0).note
    files_of_runs(config)[0].path("history").unlink()
    assert get_timeline(config, run.id, 60, 10).empty


def test_time_that_was_skipped_is_a_gap_and_its_rows_are_no_spike():
    recorder = Recorder()
    recorder.skip_to(Progress(rows_written=1_000_000), 10)
    recorder.observe(Progress(rows_written=1_000_070), 20, None, None)
    assert recorder.timeline(GetTimeline(20, 2), 0).write_rate == [None, 7]
