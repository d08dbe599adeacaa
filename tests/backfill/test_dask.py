"""`backfill --scheduler`, on a real scheduler and two worker processes."""

import json
import signal
import subprocess
import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest

from faucet_tui.backfill import dask_link
from faucet_tui.backfill.dask_fitness import job_for, problem_here, remarks
from faucet_tui.backfill.executor import Task
from faucet_tui.backfill.executors import executor_for
from faucet_tui.control.runs import list_runs
from faucet_tui.core.errors import FaucetError
from tests.support.backfills import BETWEEN, loaded_ids, make_orders, plan_of, query, sql, write_config
from tests.support.dask import Cluster
from tests.support.processes import faucet, wait_until
from tests.support.servers import free_port

pytestmark = pytest.mark.xdist_group("dask")

ON_WORKERS = {"ORDERS_DB": "hunter2.db"}
RANGE = ("2026-05-01", "2026-05-03", "1d")


@pytest.fixture(scope="module")
def shared_cluster(tmp_path_factory):
    with closing(Cluster(tmp_path_factory.mktemp("dask"), free_port(), ON_WORKERS)) as cluster:
        yield cluster
    assert "leaving the loopback" not in cluster.log()


@pytest.fixture
def cluster(shared_cluster):
    shared_cluster.mend()
    return shared_cluster


def days(count, cluster, concurrency=2):
    bounds = ("--from", "2026-05-01", "--to", f"2026-05-{1 + count:02}", "--window", "1d")
    return ("backfill", *bounds, "--concurrency", concurrency, "--scheduler", cluster.address)


def gated_source(*shut_at):
    """Its query spins at each of these orders, until it is interrupted or the table `gate` is emptied."""
    sql("app.db", "PRAGMA journal_mode = WAL")
    sql("app.db", f"CREATE TABLE gate AS SELECT value AS shut_at FROM json_each('{list(shut_at)}')")
    spin = "SELECT 1 UNION ALL SELECT n + 1 FROM spin, gate WHERE shut_at = id"
    return query(
        f"CASE WHEN {BETWEEN} THEN (WITH RECURSIVE spin(n) AS ({spin}) SELECT count(*) FROM spin) END"
    )


def wait_for_states(config, states):
    """Until the units stand so, and each running one has told of its partition."""

    def reached():
        progress = next((run.progress for run in list_runs(config) if run.progress.live), None)
        matches = progress and progress.backfill and progress.backfill.states == states
        return matches and len(progress.partitions) == states.count("r")

    wait_until(reached)


def parents():
    listed = subprocess.check_output(["ps", "-A", "-o", "pid=,ppid=,stat="], text=True).splitlines()
    return {int(pid): int(parent) for pid, parent, state in map(str.split, listed) if state[0] != "Z"}


def unit_processes(cluster):
    """The address of each one's worker, by its id."""
    workers = {process.pid: address for address, process in cluster.workers.items()}
    return {pid: workers[parent] for pid, parent in parents().items() if parent in workers}


def first_task(plan):
    return Task(Path("faucet.json"), Path("faucet.json").read_text(), plan.units[0], may_create=True)


def test_units_run_on_the_workers_with_the_workers_secrets_and_dask_learns_none(cluster, monkeypatch):
    from distributed import Client

    ids = make_orders(6)
    Path("app.db").rename("hunter2.db")
    monkeypatch.setenv("ORDERS_DB", "a-stand-in.db")
    write_config(query(database_url="${secret:ORDERS_DB}"), vars={"password": "opensesame"})
    ended = faucet(*days(6, cluster), "--json")
    assert ended.returncode == 0, ended.stderr
    assert (json.loads(ended.stdout)["succeeded"], loaded_ids()) == (6, ids)
    assert "sink.database_url is a local path, which Dask workers may not share" in ended.stderr
    assert "travels to the Dask workers unencrypted" in ended.stderr
    assert unit_processes(cluster) == {}
    with Client(cluster.address, set_as_default=False) as client:
        story = client.run_on_scheduler(lambda dask_scheduler: repr(dask_scheduler.transition_log))
        seen = story + repr(client.get_events()) + cluster.log() + ended.stderr
    assert "20260506T000000Z" in story
    assert [word for word in ("hunter2", "opensesame", "collect_news") if word in seen] == []


def test_a_killed_workers_unit_runs_again_on_the_other(cluster, start):
    ids = make_orders(3)
    config = write_config(gated_source(3))
    backfill = start(*days(3, cluster, concurrency=1))
    wait_for_states(config, "drq")
    [victim] = unit_processes(cluster).values()
    sql("app.db", "DELETE FROM gate")
    cluster.kill_worker(victim)
    out, log = backfill.communicate()
    assert backfill.returncode == 0, log
    assert f"20260502T000000Z runs again, since worker {victim} was lost" in log
    assert "3 done" in out
    assert loaded_ids() == ids


def test_the_cap_holds_a_cancel_drains_and_kill_9_leaves_no_unit_running(cluster, start):
    make_orders(5)
    config = write_config(gated_source(3, 6, 9), checkpoint={"drain_timeout": "1s"})
    backfill = start(*days(5, cluster))
    wait_for_states(config, "drrqq")
    assert sorted(unit_processes(cluster).values()) == sorted(cluster.workers)
    backfill.send_signal(signal.SIGTERM)
    _, log = backfill.communicate()
    assert (backfill.returncode, log.count("was cancelled")) == (1, 2), log
    assert unit_processes(cluster) == {}

    backfill = start(*days(5, cluster), "--resume")
    wait_for_states(config, "drrqq")
    backfill.kill()
    wait_until(lambda: not unit_processes(cluster))


def test_a_worker_that_lacks_a_variable_is_named_before_any_unit_runs(cluster, monkeypatch):
    make_orders(2)
    monkeypatch.setenv("ONLY_HERE", "app.db")
    write_config(query(database_url="${secret:ONLY_HERE}"))
    ended = faucet(*days(2, cluster))
    assert ended.returncode == 1
    for worker in cluster.workers:
        assert f"worker {worker}: the variable ONLY_HERE is not set" in ended.stderr
    assert not Path("out.db").exists()


def test_workers_without_this_version_are_named(cluster):
    [bare], [old] = cluster.add_workers(version="none"), cluster.add_workers(version="0.0.1")
    try:
        with pytest.raises(FaucetError, match="2 Dask workers cannot run") as refusal:
            executor_for(plan_of(*RANGE, scheduler=cluster.address))
    finally:
        cluster.kill_worker(bare)
        cluster.kill_worker(old)
    assert f"worker {bare} has no faucet-tui" in str(refusal.value)
    assert f"worker {old} has faucet-tui 0.0.1" in str(refusal.value)


def test_a_unit_that_keeps_losing_workers_waits_for_one_and_fails_in_the_end(cluster, monkeypatch):
    monkeypatch.setattr(dask_link, "_LAPSE_SECONDS", 0)
    make_orders(2)
    plan = plan_of(*RANGE, source=gated_source(0), scheduler=cluster.address)
    with closing(executor_for(plan)) as executor:

        def until(condition):
            return wait_until(lambda: [each for each in executor.reports(0.1) if condition(each.progress)])

        def kill_its_worker():
            until(lambda progress: progress.partitions)
            [worker] = unit_processes(cluster).values()
            cluster.kill_worker(worker)
            until(lambda progress: "stopped answering" in (progress.error or ""))

        executor.start(first_task(plan))
        kill_its_worker()
        kill_its_worker()
        until(lambda progress: "has no worker to use" in (progress.error or ""))
        cluster.add_workers()
        kill_its_worker()
        [last] = until(lambda progress: not progress.live)
    assert last.progress.state == "failed"
    assert "lost 3 times" in last.progress.error


def test_losing_the_scheduler_ends_the_units_and_says_so(cluster, start):
    make_orders(1)
    config = write_config(gated_source(0))
    backfill = start(*days(1, cluster))
    wait_for_states(config, "r")
    [unit] = unit_processes(cluster)
    cluster.scheduler.kill()
    _, log = backfill.communicate()
    assert backfill.returncode == 1
    assert f"lost the Dask scheduler at {cluster.address}" in log
    assert "Traceback" not in log
    assert "distributed." not in log
    assert unit not in parents()


def test_an_unreachable_scheduler_is_named(monkeypatch):
    monkeypatch.setattr("faucet_tui.backfill.dask.LEASE_SECONDS", 0.3)
    address = f"tcp://127.0.0.1:{free_port()}"
    with pytest.raises(FaucetError, match=f"cannot reach the Dask scheduler at {address}"):
        executor_for(plan_of(*RANGE, scheduler=address))


def test_what_cannot_run_on_dask_is_refused_without_a_connection(monkeypatch):
    with pytest.raises(FaucetError, match="is not an address"):
        executor_for(plan_of(*RANGE, scheduler="no address"))
    plan = plan_of(*RANGE, sink={"type": "stdout"}, scheduler=f"127.0.0.1:{free_port()}")
    with pytest.raises(FaucetError, match="would print on the Dask workers"):
        executor_for(plan)
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(FaucetError, match=r"pip install 'faucet-tui\[dask\]'"):
        executor_for(plan)


def test_a_local_backfill_never_imports_dask():
    code = "import sys, faucet_tui.backfill.executors; sys.exit('distributed' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_a_worker_is_unfit_if_the_config_would_mean_something_else_there(monkeypatch, tmp_path):
    monkeypatch.setenv("REGION", "south")
    source = query(f"{BETWEEN} AND region = '${{env:REGION}}'", database_url=f"sqlite://{tmp_path}/app.db")
    plan = plan_of(*RANGE, source=source)
    job = job_for(first_task(plan), plan.pipeline)
    assert [remark.rpartition(" at ")[2] for remark in remarks(job, plan.pipeline, "")] == [
        str(tmp_path / "app.db"),
        str(tmp_path / "out.db"),
    ]
    assert "which sink.database_url is relative to" in problem_here(replace(job, folder=str(tmp_path / "no")))
    monkeypatch.setenv("REGION", "north")
    assert "source.query" in problem_here(job)
