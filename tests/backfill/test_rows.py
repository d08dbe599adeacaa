"""Backfills of one row of several, into another sink, and of composed configs."""

import json
from pathlib import Path

import pytest

from faucet_tui.backfill.plan.planner import Request, backfill_target, make_plan
from faucet_tui.backfill.plan.saved import plan_for, reading_ledger
from faucet_tui.backfill.run.admission import check
from faucet_tui.backfill.run.executor import ConfigSnapshot
from faucet_tui.config.loader import require_config
from faucet_tui.config.resolve.choices import Choices
from faucet_tui.core.errors import FaucetError
from tests.support.backfill_tab import TEN_DAYS, interrupt
from tests.support.backfills import (
    BETWEEN,
    UPSERT,
    days,
    jsonl,
    loaded_ids,
    make_orders,
    query,
    result,
    sql,
)
from tests.support.processes import faucet

CONFIG = Path("faucet.json")


def configure(pipeline=(), **blocks):
    staging = {"type": "sqlite", "config": UPSERT["config"] | {"table_name": "staged"}}
    ends = {"source": query(), "sink": UPSERT, "sinks": {"staging": staging}}
    CONFIG.write_text(json.dumps({"name": "orders", "pipeline": ends | dict(pipeline), **blocks}))
    return CONFIG


@pytest.mark.thorough
def test_a_range_done_into_staging_still_runs_in_full_into_the_rows_own_sink():
    ids = make_orders(2)
    configure()
    assert result(*days(2), "--into", "staging")["succeeded"] == 2
    assert sql("out.db", "SELECT name FROM sqlite_master WHERE type = 'table'") == [("staged",)]
    assert result(*days(2), "--resume", "--dry-run")["skipped"] == 0
    assert (result(*days(2))["succeeded"], loaded_ids()) == (2, ids)


def test_a_resume_keeps_to_the_backfills_of_its_own_sink():
    loaded = require_config(configure())
    staged = interrupt(backfill_target(loaded, None, "staging"))
    with reading_ledger(loaded) as ledger:
        assert plan_for(staged, Request(), ledger, resume=True).request.into == "staging"
        with pytest.raises(FaucetError, match="pass the --into"):
            plan_for(loaded, Request(), ledger, resume=True)


def test_one_of_several_rows_must_be_named_and_its_own_source_must_be_scoped():
    loaded = require_config(configure(matrix=[{"id": "whole", "source": query("1")}, {"id": "dated"}]))
    with pytest.raises(FaucetError, match="--row with one of whole, dated"):
        backfill_target(loaded, None)
    with pytest.raises(FaucetError, match="would ignore the range"):
        make_plan(backfill_target(loaded, "whole"), TEN_DAYS)
    assert make_plan(backfill_target(loaded, "dated"), TEN_DAYS).request.flags()[:2] == ["--row", "dated"]


@pytest.mark.thorough
def test_windows_get_the_row_and_the_params_and_their_dead_letters_all_arrive():
    make_orders(4)
    sql("out.db", "CREATE TABLE orders (id INTEGER PRIMARY KEY CHECK (id % 3 <> 1), at TEXT)")
    rows = [{"id": "all"}, {"id": "some", "source": query(BETWEEN + " AND id >= ${param.least}")}]
    configure({"dlq": {"sink": jsonl("dead.jsonl")}}, matrix=rows, params={"least": {"default": "0"}})
    ended = faucet(*days(4), "--row", "some", "--param", "least=1", "--concurrency", 2)
    assert ended.returncode == 0, ended.stderr
    assert "4 records went to the dlq" in ended.stderr
    assert loaded_ids() == [2, 3, 5, 6, 8, 9, 11]
    letters = json.loads(faucet("dlq", "list", "--json").stdout)["letters"]
    assert sorted((each["row"], each["payload"]["id"]) for each in letters) == [
        ("some", at) for at in (1, 4, 7, 10)
    ]
    assert faucet("dlq", "list", "--reason", "other").stdout.startswith("no dead letter matches")


def test_a_window_loads_every_file_as_it_was_at_the_launch():
    base = configure().rename("base.json")
    CONFIG.write_text('{"extends": "base.json"}')
    launched = require_config(CONFIG, Choices()).row("row-0", "staging")
    recipe = ConfigSnapshot.of(launched)
    base.write_text("{ half an edit")
    assert recipe.load().config.fingerprint == launched.fingerprint


def test_a_resume_after_a_transform_has_changed_shows_the_change_and_asks():
    def with_tag(tag):
        return require_config(
            configure({"transforms": [{"type": "set", "config": {"values": {"tag": tag}}}]})
        )

    interrupt(with_tag("old"))
    changed = with_tag("new")
    with reading_ledger(changed) as ledger:
        with pytest.raises(FaucetError, match=r"transforms\[0\].*old.*new") as refusal:
            check(ledger, plan_for(changed, Request(), ledger, resume=True), "resume")
        assert "--allow-changed" in refusal.value.remedies
