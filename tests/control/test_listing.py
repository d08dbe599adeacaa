from pathlib import Path

from msgspec.structs import replace

from faucet_tui.control.messages import PartitionSnapshot
from faucet_tui.control.records import Record, RunFiles
from faucet_tui.control.runs import get_snapshot, list_runs
from tests.support.tabs import run_snapshot


def test_a_long_run_is_listed_before_one_that_it_turned_away():
    config = Path("orders.yaml")
    for name, started, ended in (("earlier", 1, 2), ("long", 10, 90), ("refused", 20, 21)):
        files = RunFiles.of(config, name)
        files.make_folder()
        run = replace(run_snapshot(state="failed"), id=name, started_at=started, taken_at=ended)
        files.save(Record(socket="", snapshot=run))
    assert [run.id for run in list_runs(config)] == ["long", "refused", "earlier"]


def test_a_brief_listing_keeps_only_the_partition_that_says_why_a_run_failed():
    config = Path("orders.yaml")
    fine = PartitionSnapshot(id="a", state="done", pending=0, max_pending=8)
    stalled = replace(fine, id="b", state="stalled", error="no such table")
    files = RunFiles.of(config, "one")
    files.make_folder()
    files.save(Record(socket="", snapshot=run_snapshot(state="failed", partitions=[fine, stalled])))
    assert list_runs(config, brief=True)[0].progress.partitions == [stalled]
    assert list_runs(config)[0].progress.partitions == [fine, stalled]
    assert get_snapshot(config, "one").progress.partitions == [fine, stalled]
