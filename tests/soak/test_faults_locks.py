"""Another program holds a SQLite database locked: the source's, the sink's or the state store."""

from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.support.backfills import make_orders, query
from tests.support.faults import (
    CONFIG,
    FOLLOWED,
    add_rows,
    cases,
    committed,
    configure,
    delivered,
    ending,
    locked,
    logged,
    run_here,
    seen,
    stopped,
    the_error,
)

LOCKED = "another connection has the database locked"
DATABASES = {"source": "app.db", "sink": "out/t.db", "state": "state/state.db"}


def copied_orders(**blocks):
    """The ids of a table that is to be copied, by a pipeline whose three databases exist."""
    ids = make_orders(3)
    configure("upsert", tuple(query("id < 0").values()))
    run_here()
    configure("upsert", tuple(query("1").values()), **blocks)
    assert all(Path(path).exists() for path in DATABASES.values())
    return ids


@pytest.mark.parametrize("which", cases(["source", "sink"], in_ci=["source"]))
def test_a_lock_that_is_released_is_waited_out(which, start):
    ids = copied_orders()
    with locked(DATABASES[which]):
        worker = start("run", CONFIG)
        seen(worker, logged(LOCKED))
    assert ending(worker)[0] == 0
    assert delivered() == Counter(ids)


@pytest.mark.parametrize("which", cases(DATABASES, in_ci=["sink"]))
def test_a_lock_that_lasts_ends_the_run(which, start):
    ids = copied_orders(resilience={"retry": {"max_attempts": 1}})
    with locked(DATABASES[which]):
        assert f"{DATABASES[which]}: {LOCKED}" in the_error(start("run", CONFIG))
    run_here()
    assert delivered() == Counter(ids)


@pytest.mark.parametrize("which", cases(["sink", "state"]))
def test_a_lock_taken_during_a_run_is_waited_out(which, start):
    configure("upsert", FOLLOWED)
    add_rows(range(10))
    worker = start("run", CONFIG)
    seen(worker, committed(10))
    with locked(DATABASES[which]):
        add_rows(range(10, 20))
        seen(worker, logged(LOCKED))
    seen(worker, committed(20))
    stopped(worker)
    assert delivered() == Counter(range(20))


@pytest.mark.soak
def test_a_backfill_whose_ledger_is_locked_under_it_resumes(start):
    ids = make_orders(3)
    configure("upsert", tuple(query().values()))
    backfill = ("backfill", CONFIG, "--from", "2026-05-01", "--to", "2026-05-04", "--window", "1d")
    with ExitStack() as later:
        with locked("app.db"):
            worker = start(*backfill)
            seen(worker, lambda run: run.progress.backfill and run.progress.backfill.counts["running"])
            later.enter_context(locked(DATABASES["state"]))
        assert f"state/state.db: {LOCKED}" in the_error(worker)
    assert ending(start(*backfill, "--resume"))[0] == 0
    assert delivered() == Counter(ids)
