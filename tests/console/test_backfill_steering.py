import asyncio

import pytest
from msgspec.structs import replace

from faucet_tui.backfill.plan.planner import Request, make_plan
from faucet_tui.console.backfill.tab import BackfillTab
from faucet_tui.console.status_bars import run_statuses
from faucet_tui.control.launch import launch
from faucet_tui.control.messages import BackfillSnapshot, PartitionSnapshot, RunningWindow, SteerBackfill
from tests.support.backfill_tab import TEN_DAYS, config, record
from tests.support.backfills import sql
from tests.support.console import console
from tests.support.tabs import Frame, run_snapshot, screen_text, until


def live(plan, states, partitions=(), **more):
    running = [RunningWindow(plan.units[at].id, 1, 0, 0) for at, code in enumerate(states) if code == "r"]
    backfill = BackfillSnapshot(
        ledger_id=plan.ledger_id, states=states, concurrency=2, running=running, **more
    )
    return replace(
        run_snapshot("backfill", backfill=backfill, partitions=list(partitions)), id=plan.ledger_id
    )


@pytest.mark.thorough
async def test_each_of_two_live_backfills_is_watched_opened_and_steered(monkeypatch):
    monkeypatch.setattr("faucet_tui.console.backfill.workers._SNAPSHOT_DELAY_S", 3600)
    loaded, app = config(), Frame(BackfillTab())
    march, april = (
        make_plan(loaded.config, TEN_DAYS),
        make_plan(loaded.config, Request("2026-04-01", "2026-04-04")),
    )
    partitions = [
        PartitionSnapshot(id=f"{march.units[at].id}/{name}", state="running", pending=1, max_pending=64)
        for at, name in ((2, "mine.csv"), (3, "other.csv"))
    ]
    with loaded.config.state.open() as database:
        record(database, april, ["running"])
        record(database, march, ["done", "failed", "running", "running"])
        async with app.run_test() as pilot:
            app.tab.set_config(loaded)
            app.tab.show(live(march, "dfrrqqqqqq", partitions), live(april, "rqq"))
            await until(pilot, "2026-03-02 ✗ failed")
            await pilot.press("p", "plus", "plus", "r", "R")
            await pilot.click("#slower")
            await until(pilot, lambda: len(app.requests) == 6)
            assert {request.run_id for request in app.requests} == {march.ledger_id}
            assert [request.command for request in app.requests if request.command.concurrency is None] == [
                SteerBackfill("pause"),
                SteerBackfill("retry", unit=march.units[1].id),
                SteerBackfill("retry", unit=march.units[1].id),
            ]
            assert [request.command.concurrency for request in app.requests[1:3]] == [3, 4]
            await pilot.press("right", "enter")
            await until(pilot, "mine.csv")
            assert "other.csv" not in screen_text(app)
            await pilot.press("escape", "ctrl+g")
            await until(pilot, "2026-04-01 ▶ running")
            halted = live(april, "frq", halted="10 windows in a row failed with one cause: disk full")
            for run, said, header in (
                (live(april, "rqq", paused=True), "‖ Paused: no window starts", "‖ backfill paused 0/3"),
                (halted, "✗ Halted: 10 windows in a row failed", "✗ backfill halted · 1 failed"),
            ):
                app.tab.show(run)
                await until(pilot, said)
                assert run_statuses([run], 0)[0].text == header
                await pilot.press("p")
                assert (app.requests[-1].run_id, app.requests[-1].command) == (
                    april.ledger_id,
                    SteerBackfill("resume"),
                )


@pytest.mark.thorough
async def test_keys_and_the_palette_steer_a_real_backfill():
    sql("app.db", "CREATE TABLE orders (id INTEGER PRIMARY KEY, day TEXT)")
    path = config().path.absolute()
    flags = ["--from", "2026-01-01", "--to", "2026-01-15", "--window", "1m", "--concurrency", "1"]
    await asyncio.to_thread(launch, path, "backfill", flags)
    async with console(path) as user:
        try:
            await user.sees("1 at once")
            await user.until(lambda: user.app.backfill.watching and user.app.focused.id != "start")
            await user.press("p")
            await user.sees_in_header("‖")
            commands = {each.title: each for each in user.app.get_system_commands(user.app.screen)}
            await commands["Raise concurrency"].callback()
            await user.sees("2 at once")
        finally:
            await user.app.run_controller.drain(user.app.watcher.live)
        await user.sees("Restart")
