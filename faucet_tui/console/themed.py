"""What the console and the list of configs share: the look, and literal messages."""

import asyncio
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from textual.app import App, SystemCommand
from textual.notifications import SeverityLevel

from faucet_tui.console.literal import literal
from faucet_tui.console.themes import Themes, remember_theme
from faucet_tui.core.errors import explain


class ThemedApp(App[Path]):
    """Its result is the config or folder to open next, or None to leave."""

    CSS_PATH = Path(__file__).with_name("console.tcss")
    TITLE = "faucet-tui"

    def __init__(self, themes: Themes) -> None:
        super().__init__()
        self._themes = themes
        for theme in themes.by_name.values():
            self.register_theme(theme)
        self.theme = themes.chosen

    def on_ready(self) -> None:
        for problem in self._themes.problems:
            self.notify(problem, severity="warning")

    def notify(
        self,
        message: str,
        *,
        title: str = "",
        severity: SeverityLevel = "information",
        timeout: float | None = None,
        markup: bool = False,
    ) -> None:
        """Always literal, whatever `markup` says: messages quote users' names and data."""
        timeout = timeout or (4 if severity == "information" else 10)
        message = literal(message, keep="\n")
        super().notify(message, title=literal(title), severity=severity, timeout=timeout, markup=False)

    def theme_commands(self) -> Iterator[SystemCommand]:
        for name in self._themes.by_name:
            yield SystemCommand(f"Theme: {name}", "Use these colours", partial(self._use_theme, name), False)

    async def action_next_theme(self) -> None:
        names = list(self._themes.by_name)
        await self._use_theme(names[(names.index(self.theme) + 1) % len(names)])

    async def _use_theme(self, name: str) -> None:
        self.theme = name
        try:
            await asyncio.to_thread(remember_theme, name)
        except OSError as error:
            self.notify(explain(error), title="The theme will not be remembered", severity="warning")
