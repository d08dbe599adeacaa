import json
import os
import re
import signal
from contextlib import contextmanager

import pytest

from faucet_tui.backfill.plan.planner import Request, make_plan
from faucet_tui.backfill.plan.saved import done_by_others, plan_for, reading_ledger
from faucet_tui.backfill.run.admission import admit
from faucet_tui.control.launch import launch
from faucet_tui.control.messages import SteerBackfill, Stop
from faucet_tui.control.runs import get_snapshot, send
from faucet_tui.core.errors import FaucetError, RefusedError
from faucet_tui.state.ledger import Ledger
from tests.support.backfill_tab import APPENDING, TEN_DAYS, config, interrupt, record
from tests.support.backfills import (
    BETWEEN,
    days,
    gated_source,
    loaded_ids,
    make_orders,
    query,
    result,
    sql,
    wait_for_states,
    write_config,
)
from tests.support.processes import faucet, wait_until

APPEND = {"type": "sqlite", "config": {"database_url": "out.db", "table_name": "orders"}}


def later(valid, request, outcomes):
    with valid.state.open() as database:
        record(database, make_plan(valid, request), outcomes)


@contextmanager
def held_at_the_third_day():
    make_orders(4)
    path = write_config(gated_source(6), APPEND).absolute()
    run_id = launch(path, "backfill", days(4)[1:])
    try:
        wait_for_states(path, "ddrq")
        yield path, run_id
    finally:
        sql("app.db", "DELETE FROM gate")
        if get_snapshot(path, run_id).progress.live:
            send(path, run_id, Stop())
        wait_until(lambda: not get_snapshot(path, run_id).progress.live)


@pytest.mark.thorough
def test_a_crashed_backfill_whose_gaps_were_filled_is_complete_everywhere_and_is_not_redone():
    with held_at_the_third_day() as (path, run_id):
        os.kill(get_snapshot(path, run_id).pid, signal.SIGKILL)
        wait_until(lambda: not get_snapshot(path, run_id).progress.live)
    assert "2 missing" in faucet("status", path).stdout
    assert "2 done, 2 missing" in faucet("backfills", path).stdout
    assert result("backfill", path, "--fill-gaps")["succeeded"] == 2
    status = faucet("status", path).stdout
    assert "2 done · 2 done by later backfills" in status
    assert "nothing to resume" in status
    assert "resume it" not in status
    listed = faucet("backfills", path).stdout
    assert "2 done, 2 done by later backfills" in listed
    assert not re.search("missing|queued", listed)
    for _ in range(2):
        resumed = result(*days(4), path, "--resume")
        assert (resumed["skipped"], resumed["succeeded"]) == (4, 0)
    assert loaded_ids() == list(range(12))


@pytest.mark.thorough
def test_status_calls_a_paused_backfill_paused_and_a_window_that_awaits_its_query_not_idle():
    with held_at_the_third_day() as (path, run_id):
        send(path, run_id, SteerBackfill("pause"))
        status = faucet("status", path).stdout
    assert status.startswith("paused ")
    assert "waiting for its first rows" in status
    assert "idle" not in status


@pytest.mark.thorough
def test_one_failed_and_one_empty_window_do_not_suggest_a_wrong_path_and_times_carry_a_zone(monkeypatch):
    monkeypatch.setenv("TZ", "Asia/Tokyo")
    make_orders(1)
    path = write_config(query(f"CASE WHEN {BETWEEN} THEN json('{{' || id) END"))
    ended = faucet(*days(2), path)
    assert "1 done, 1 failed" in ended.stdout
    [backfill] = json.loads(faucet("backfills", path, "--json").stdout)["backfills"]
    listed = faucet("backfills", path, "--id", backfill["id"]).stdout
    assert "NO ROWS" not in ended.stderr + listed
    assert "2026-05-01 to 2026-05-03 UTC" in listed
    assert re.search(r"\d\d:\d\d JST", listed)
    assert re.search(r"\d\d:\d\d:\d\d JST", faucet("status", path).stdout)


def test_each_resume_skips_what_later_backfills_did_but_a_restart_does_not():
    valid = interrupt(config().require())
    later(valid, Request("2026-03-05", "2026-03-07", "12h"), ["done"] * 3)
    plan = make_plan(valid, TEN_DAYS)
    for mode, skipped in (("resume", [plan.units[4].id]), ("resume", [plan.units[4].id]), ("restart", [])):
        with valid.state.open() as database:
            ledger = Ledger(database)
            admit(ledger, plan, mode)
            assert list(done_by_others(ledger, ledger.find(plan.ledger_id))) == skipped


def test_a_resume_that_would_append_part_of_a_window_again_is_refused():
    valid = interrupt(config(APPENDING).require())
    later(valid, Request("2026-03-05", "2026-03-06", "12h"), ["done"])
    with valid.state.open() as database, pytest.raises(RefusedError, match="--fill-gaps runs only the rest"):
        admit(Ledger(database), make_plan(valid, TEN_DAYS), "resume")


def only(periods, **fields):
    valid = interrupt(config().require())
    with reading_ledger(valid) as ledger:
        return plan_for(valid, Request(fill_gaps=True, only=periods, **fields), ledger)


def test_only_limits_the_gaps_to_its_periods_in_any_order():
    plan = only("2026-03-10/2026-03-12,2026-03-03/2026-03-06")
    assert [unit.start.day for unit in plan.units] == [5, 10, 11]


@pytest.mark.parametrize(
    ("periods", "message"),
    [
        ("2026-03-05", "is not a period"),
        ("2026-03-05/2026-03-05", "is empty"),
        ("2026-03-05/soon", "only: 'soon' is not an ISO date"),
        ("2026-03-05/2026-03-20", "is not within 2026-03-01 to 2026-03-11"),
        ("2026-03-01/2026-03-03", "nothing to do"),
    ],
)
def test_a_bad_period_is_refused_with_its_cause(periods, message):
    with pytest.raises(FaucetError, match=message):
        only(periods, end="2026-03-11")
