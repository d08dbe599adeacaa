"""Backfills on a real Dask cluster, which a module's tests share."""

from contextlib import closing
from pathlib import Path

import pytest

from faucet_tui.backfill.executors import executor_for
from faucet_tui.config.loader import require_config
from tests.support.backfills import days, parents
from tests.support.dask import Cluster
from tests.support.servers import free_port

ON_WORKERS = {"ORDERS_DB": "hunter2.db"}
RANGE = ("2026-05-01", "2026-05-03", "1d")


@pytest.fixture(scope="module", name="shared_cluster")
def shared_cluster_fixture(tmp_path_factory):
    with closing(Cluster(tmp_path_factory.mktemp("dask"), free_port(), ON_WORKERS)) as cluster:
        yield cluster
    assert "leaving the loopback" not in cluster.log()


@pytest.fixture(name="cluster")
def cluster_fixture(shared_cluster):
    shared_cluster.mend()
    return shared_cluster


def days_on(count, cluster, concurrency=2):
    return (*days(count), "--concurrency", concurrency, "--scheduler", cluster.address)


def executor_of(plan):
    return executor_for(require_config(Path("faucet.json")), plan)


def unit_processes(cluster):
    """The address of each one's worker, by its id."""
    workers = {process.pid: address for address, process in cluster.workers.items()}
    return {pid: workers[parent] for pid, parent in parents().items() if parent in workers}
