import re

import pytest

from faucet_tui.console.help import PANE_HELP
from faucet_tui.control.messages import PartitionSnapshot
from tests.support.console import console, write_config
from tests.support.tabs import run_snapshot


@pytest.mark.thorough
async def test_help_leads_with_the_focused_pane_then_its_keys_then_every_action():
    async with console(write_config(), size=(100, 70)) as user:

        async def reads(*parts):
            await user.press("f1")
            assert re.search(".*".join(map(re.escape, parts)), user.screen, re.DOTALL), user.screen
            await user.press("f1")

        await user.until(lambda: "Backfill" in user.app.tabs)
        await user.press("escape", "4", "5", "f2")
        for name in PANE_HELP.keys() - {"PipelinesView"}:
            assert user.app.query(name), f"there is help for {name}, but no such pane"
        everywhere = ("Tabs", "1 f2 Config", "Pipeline", "ctrl+r Run", "Everywhere", "? f1 Help")
        await reads(
            "Help · Editor", "checked as you type", "ctrl+z Undo", "ctrl+f Find", "✗ error", *everywhere
        )

        idle = PartitionSnapshot(id="a", state="idle", pending=0, max_pending=1)
        user.app.monitor.show(run_snapshot(partitions=[idle]))
        await user.press("f3")
        await reads("Help · Partitions", "/ Filter", "r Retry", "▲ at limit Too many", "Everywhere")
        await user.press("l")
        await reads("Help · Log", "scroll up")
