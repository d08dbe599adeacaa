"""What the console and the list of configs share: the look, the user's keys, and literal messages."""

import asyncio
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from textual.app import App, SystemCommand
from textual.events import Event, Key
from textual.notifications import SeverityLevel

from faucet_tui.console.collection import resume_collection
from faucet_tui.console.keymap import Keys, load_keys
from faucet_tui.console.literal import literal
from faucet_tui.console.settings import changes
from faucet_tui.console.themes import DEFAULT, Themes, load_themes, remember_theme
from faucet_tui.console.type_ahead import act_at_once
from faucet_tui.core.errors import explain

_SETTLED_S = 0.3


class ThemedApp(App[Path]):
    """Its result is the config or folder to open next, or None to leave."""

    CSS_PATH = Path(__file__).with_name("console.tcss")
    TITLE = "faucet-tui"

    def __init__(self, themes: Themes) -> None:
        super().__init__()
        self._themes = themes
        self.register_theme(themes.theme(themes.chosen))
        self.theme = themes.chosen
        self.keys = load_keys()

    def on_ready(self) -> None:
        self.set_keymap(self.keys.remapped)
        self._warn(self._problems)
        self.set_timer(_SETTLED_S, self._settle)

    async def on_event(self, event: Event) -> None:
        if not (isinstance(event, Key) and await act_at_once(self, event)):
            await super().on_event(event)

    def _settle(self) -> None:
        """What the first frames need not wait for."""
        resume_collection()
        self.run_worker(self._follow_settings())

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
        for name in self._themes.names:
            yield SystemCommand(f"Theme: {name}", "Use these colours", partial(self._use_theme, name), False)

    async def action_next_theme(self) -> None:
        names = self._themes.names
        await self._use_theme(names[(names.index(self.theme) + 1) % len(names)])

    async def _use_theme(self, name: str) -> None:
        await self._wear(name)
        try:
            await asyncio.to_thread(remember_theme, name)
        except OSError as error:
            self.notify(explain(error), title="The theme will not be remembered", severity="warning")

    @property
    def _problems(self) -> list[str]:
        return [*self._themes.problems.values(), *self.keys.problems]

    def _warn(self, problems: list[str]) -> None:
        for problem in problems:
            self.notify(problem, severity="warning")

    async def _follow_settings(self) -> None:
        async for _ in changes():
            known = self._problems
            await self._take_themes(await asyncio.to_thread(load_themes))
            self._take_keys(await asyncio.to_thread(load_keys))
            self._warn([each for each in self._problems if each not in known])

    async def _take_themes(self, themes: Themes) -> None:
        # A bad save leaves a theme as it last was.
        themes.own |= {name: theme for name, theme in self._themes.own.items() if name in themes.problems}
        before, self._themes = self._themes, themes
        if before.own.get(self.theme) != themes.own.get(self.theme):
            await self._wear(self.theme if self.theme in themes.names else DEFAULT)

    async def _wear(self, name: str) -> None:
        self.register_theme(await asyncio.to_thread(self._themes.theme, name))
        self.set_reactive(ThemedApp.theme, name)
        self._repaint()

    def _take_keys(self, keys: Keys) -> None:
        before = self.keys.remapped
        self.keys = Keys(before, keys.problems) if keys.problems else keys
        if self.keys.remapped != before:
            self.set_keymap(self.keys.remapped)
            self._repaint()

    def _repaint(self) -> None:
        """Textual misses a change that is under the same theme's name, or only in the palette."""
        self.mutate_reactive(ThemedApp.theme)
        for screen in self.screen_stack:
            self.call_next(screen.query("*").refresh)
