from pathlib import Path

import pytest

from faucet_tui.backfill.plan.planner import Request, make_plan
from tests.console.test_snapshots import SIZES, matches, same_everywhere  # noqa: F401
from tests.support.backfill_tab import config, record
from tests.support.console import console


@pytest.mark.thorough
async def test_the_map_of_two_backfills_with_a_selection_matches_its_snapshot():
    valid = config().require()
    rows = [0 if day == 6 else 1000 + day * day * 377 % 3500 for day in range(31)]
    for request, outcomes in (
        (Request("2024-04-03", "2024-04-05", "12h"), ["done"] * 3),
        (Request("2024-03-01", "2024-04-01"), ["done"] * 11 + ["failed"] + ["done"] * 6),
    ):
        with valid.state.open() as database:
            record(database, make_plan(valid, request), outcomes, rows=rows)
    async with console(Path("orders.yaml").absolute()) as user:
        await user.press("f4")
        await user.sees("2024-03-12 ✗ failed")
        await user.press("down", "shift+right", "shift+right", "n")
        await matches(user, "backfill", (*SIZES, (200, 55)))
