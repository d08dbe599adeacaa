"""Gives the console's apps what they share: the theme, the user's keys, type-ahead and exit on hangup."""

import asyncio
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

from textual.app import App, SystemCommand
from textual.events import Event, Key
from textual.notifications import SeverityLevel
from textual.widget import Widget
from textual.widgets import Input

from faucet_tui.console.escaping import literal
from faucet_tui.console.keymap import Keys, load_keys
from faucet_tui.console.preferences import changes
from faucet_tui.console.themes import DEFAULT, Themes, load_themes, remember_theme
from faucet_tui.core.errors import explain

_OPENING_S = 5

_STDIN = 0
_CHECK_S = 0.25

_WATCH_DELAY_S = 0.3


async def act_at_once(app: App[Any], key: Key) -> bool:
    """Whether the key had a binding, which has now been run.

    Textual hands all of a burst to the widget that has the focus, before the first key can move it.
    """
    if key.is_forwarded or not app.app_focus or _reads_keys(app.focused or app.screen):
        return False
    screen = app.screen
    active = screen.active_bindings.get(key.key)
    if not (active and await app.run_action(active.binding.action, active.node)):
        return False
    opened = asyncio.Event()
    if app.screen is not screen and app.screen.call_later(opened.set):
        with suppress(TimeoutError):
            await asyncio.wait_for(opened.wait(), _OPENING_S)
    return True


def _reads_keys(widget: Widget) -> bool:
    """Its keys wait in its own queue, and a binding must not overtake them."""
    return isinstance(widget, Input) or any(hasattr(node, "on_key") for node in widget.ancestors_with_self)


# Ending the console when its terminal goes away. Runs are processes of their own, and go on.


async def run_while_attached(app: App[Any], rescue: Callable[[], None] | None = None) -> None:
    """`rescue` is called, on another thread, before an exit that gives the app no time to close."""
    loop = asyncio.get_running_loop()
    for number in (signal.SIGHUP, signal.SIGTERM):
        loop.add_signal_handler(number, app.exit)
    _watch().rescue = rescue
    await app.run_async()


class _Watch(threading.Thread):
    rescue: Callable[[], None] | None = None

    def run(self) -> None:
        # On a closed terminal Textual's reader spins and its writer dies, so an orderly exit can hang.
        # Nor does SIGHUP always come: not under nohup, or when the terminal is not the controlling one.
        while os.isatty(_STDIN):
            time.sleep(_CHECK_S)
        try:
            if self.rescue:
                self.rescue()
        finally:
            os._exit(1)


@cache
def _watch() -> _Watch:
    """One for the process, which may show one app after another."""
    watch = _Watch(name="hangup", daemon=True)
    watch.start()
    return watch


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
        # Watching files imports a library, which the first frames need not wait for.
        self.set_timer(_WATCH_DELAY_S, lambda: self.run_worker(self._follow_settings()))

    async def on_event(self, event: Event) -> None:
        if not (isinstance(event, Key) and await act_at_once(self, event)):
            await super().on_event(event)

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
