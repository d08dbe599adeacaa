"""Watches the folder's other pipelines from inside one of them."""

import asyncio
from collections.abc import Callable
from pathlib import Path

from faucet_tui.console.fleet.status import Fleet, LiveRun
from faucet_tui.console.status_bars import Rank, StatusItem

_POLL_S = 3.0


class OtherPipelines:
    def __init__(self, fleet: Fleet, config: Path) -> None:
        self.fleet = fleet
        self._config = config.absolute()

    @property
    def status(self) -> StatusItem | None:
        """Counts the others that are failing, for the header."""
        failing = [each for each in self.fleet.pipelines if each.failing and each.path != self._config]
        if not failing:
            return None
        text = f"✗ {len(failing):,} other{'s' * (len(failing) > 1)}"
        return StatusItem(Rank.DEGRADED, "bad", f"{text} failing", text, "app.switch")

    async def live(self) -> list[LiveRun]:
        await asyncio.to_thread(self.fleet.refresh, validate=False)
        return [each for each in self.fleet.live if each.config != self._config]

    async def watch(self, changed: Callable[[], None]) -> None:
        while True:
            before = self.status
            await asyncio.to_thread(self.fleet.refresh, validate=False)
            if self.status != before:
                changed()
            await asyncio.sleep(_POLL_S)
