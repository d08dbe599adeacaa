"""Opens each sheet on the editor's text as it is now."""

import asyncio
from collections.abc import Callable
from typing import Any

from textual.app import App

from faucet_tui.config.display import effective_yaml
from faucet_tui.config.loader import Config
from faucet_tui.config.syntax.diagnostics import Diagnostic
from faucet_tui.console.config.tab import ConfigTab
from faucet_tui.console.config_checks import valid_config
from faucet_tui.console.inspection.doctor import DoctorSheet
from faucet_tui.console.inspection.effective_config import EffectiveSheet
from faucet_tui.console.inspection.preview import PreviewSheet
from faucet_tui.console.inspection.sheet import Sheet
from faucet_tui.console.run_watcher import RunWatcher


class Inspector:
    """Its coroutines wait for the user, so they run in a worker."""

    def __init__(
        self, app: App[Any], config: ConfigTab, watcher: RunWatcher, show_tab: Callable[[str], None]
    ) -> None:
        self._app = app
        self._config = config
        self._watcher = watcher
        self._show_tab = show_tab

    async def preview(self, window_start: str) -> None:
        if loaded := await valid_config(self._config, "preview", self._show_tab):
            await self._open(PreviewSheet(loaded, window_start))

    async def doctor(self) -> None:
        if loaded := await valid_config(self._config, "run the checks", self._show_tab):
            await self._open(DoctorSheet(loaded, lambda found: self._mark(loaded, found), self._jump))

    async def effective(self) -> None:
        if loaded := await valid_config(self._config, "show the effective config", self._show_tab):
            yaml = await asyncio.to_thread(effective_yaml, loaded)
            await self._open(EffectiveSheet(loaded, yaml, lambda: self._watcher.live))

    async def _open(self, sheet: Sheet) -> None:
        # A key that is held down asks many times before the first sheet is up.
        if any(isinstance(screen, Sheet) for screen in self._app.screen_stack):
            return
        if following := await self._app.push_screen_wait(sheet):
            await self._app.run_action(following)

    def _mark(self, loaded: Config, found: list[Diagnostic]) -> None:
        # The file may have been reloaded while the checks ran.
        if self._config.current_text() == loaded.text:
            self._config.mark_checks(found)

    def _jump(self, place: Diagnostic) -> None:
        self._show_tab("Config")
        self._config.jump(place)
