from pathlib import Path

from msgspec.structs import replace

from faucet_tui.control.records import Record, RunFiles
from faucet_tui.control.runs import list_runs
from tests.support.tabs import run_snapshot


def test_a_long_run_is_listed_before_one_that_it_turned_away():
    config = Path("orders.yaml")
    for name, started, ended in (("earlier", 1, 2), ("long", 10, 90), ("refused", 20, 21)):
        files = RunFiles.of(config, name)
        files.make_folder()
        run = replace(run_snapshot(state="failed"), id=name, started_at=started, taken_at=ended)
        files.save(Record(socket="", snapshot=run))
    assert [run.id for run in list_runs(config)] == ["long", "refused", "earlier"]
