"""Steering a backfill and repairing a run, off the event loop."""

import asyncio
from pathlib import Path
from typing import Any

from textual.app import App

from faucet_tui.control.messages import Repair, Steer
from faucet_tui.control.runs import send
from faucet_tui.core.errors import FaucetError, explain
from faucet_tui.core.text import shorten


class Commander:
    def __init__(self, app: App[Any], config: Path) -> None:
        self._app = app
        self._config = config
        self._steering = asyncio.Lock()

    async def steer(self, run_id: str, command: Steer) -> None:
        async with self._steering:
            try:
                await asyncio.to_thread(send, self._config, run_id, command)
            except (FaucetError, OSError) as error:
                self._app.notify(explain(error), title="Could not steer the backfill", severity="error")

    async def repair(self, run_id: str, command: Repair, *, quiet: bool = False) -> None:
        try:
            done = await asyncio.to_thread(send, self._config, run_id, command)
        except (FaucetError, OSError) as error:
            title = f"Could not {command.action} {shorten(command.partition, 40)}"
            self._app.notify(explain(error), title=title, severity="error")
            return
        if not quiet:
            # Or a few repairs would bury the table that shows their effect.
            self._app.clear_notifications()
            self._app.notify(done)
