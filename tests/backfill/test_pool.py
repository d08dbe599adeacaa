import time
from contextlib import closing
from pathlib import Path

from faucet_tui.backfill.run.executor import ConfigSnapshot, Task
from faucet_tui.backfill.run.pool import ProcessPool
from faucet_tui.config.loader import require_config
from tests.support.backfills import gated_source, make_orders, plan_of
from tests.support.processes import wait_until


def test_a_process_ends_itself_when_its_lease_runs_out():
    make_orders(1)
    plan = plan_of("2026-05-01", "2026-05-02", "1d", source=gated_source(0))
    with closing(ProcessPool()) as pool:
        pool.lease(time.monotonic() + 3600)
        pool.start(
            Task(ConfigSnapshot.of(require_config(Path("faucet.json"))), plan.units[0], may_create=True)
        )
        wait_until(lambda: any(report.progress.partitions for report in pool.reports(0.1)))
        pool.lease(time.monotonic())
        [last] = wait_until(lambda: [report for report in pool.reports(0.1) if not report.progress.live])
    assert (last.progress.state, "exited with status" in last.progress.error) == ("failed", True)
