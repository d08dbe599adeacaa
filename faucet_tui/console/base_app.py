"""Gives the console's apps what they share: the theme, the user's keys, type-ahead and exit on hangup."""

import asyncio
import os
import signal
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any, ClassVar

from textual.app import App, SystemCommand
from textual.binding import Binding, BindingType
from textual.notifications import SeverityLevel

from faucet_tui.console.actions import Action
from faucet_tui.console.command_palette import Commands
from faucet_tui.console.commands import Command
from faucet_tui.console.escaping import sanitize
from faucet_tui.console.input import InputApp, takes_text
from faucet_tui.console.keymap import Keymap, key_label, load_keys
from faucet_tui.console.preferences import watch_preferences
from faucet_tui.console.tab import Tab
from faucet_tui.console.themes import DEFAULT, Themes, load_themes, remember_theme
from faucet_tui.core.errors import explain

_STDIN = 0
_TERMINAL_POLL_S = 0.25

_WATCH_DELAY_S = 0.3


async def run_while_attached(app: App[Any], before_exit: Callable[[], None] | None = None) -> None:
    """Runs the app until it quits or its terminal closes. Runs are separate processes, and continue.

    `before_exit` is called, on another thread, before an exit that gives the app no time to close.
    """
    loop = asyncio.get_running_loop()
    for number in (signal.SIGHUP, signal.SIGTERM):
        loop.add_signal_handler(number, app.exit)
    _hangup_watcher().before_exit = before_exit
    await app.run_async()


class _HangupWatcher(threading.Thread):
    """Exits the process when its terminal closes."""

    before_exit: Callable[[], None] | None = None

    def run(self) -> None:
        # On a closed terminal Textual's reader spins and its writer dies, so an orderly exit can hang.
        # Nor does SIGHUP always come: not under nohup, or when the terminal is not the controlling one.
        while os.isatty(_STDIN):
            time.sleep(_TERMINAL_POLL_S)
        try:
            if self.before_exit:
                self.before_exit()
        finally:
            os._exit(1)


@cache
def _hangup_watcher() -> _HangupWatcher:
    """Starts the one watcher of the process, which may run several apps in turn."""
    watcher = _HangupWatcher(name="hangup", daemon=True)
    watcher.start()
    return watcher


class ThemedApp(InputApp[Path]):
    """Applies the user's theme and keys, and reloads them when their files change.

    The app's result is the config or folder to open next, or None to quit.
    """

    CSS_PATH = Path(__file__).with_name("console.tcss")
    TITLE = "faucet-tui"
    COMMANDS: ClassVar = {Commands}
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "leave_field", show=False)]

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
        self.set_timer(_WATCH_DELAY_S, lambda: self.run_worker(self._watch_settings()))

    def get_key_display(self, binding: Binding) -> str:
        return key_label(binding.key)

    def action_leave_field(self) -> None:
        """Moves the focus from the editor or a field to its tab, where digits, `q` and `?` are keys."""
        if (field := self.focused) and takes_text(field):
            tab = next((each for each in field.ancestors if isinstance(each, Tab)), None)
            if tab:
                tab.leave_field(field)
            else:
                self.screen.set_focus(None)

    async def action_back(self) -> None:
        """Does what escape would, or leaves the screen if escape has nothing to go back from."""
        escape = self.screen.active_bindings.get("escape")
        if escape and escape.enabled and escape.node is not self:
            self.simulate_key("escape")
        else:
            await self.leave()

    async def leave(self) -> None:
        await self.run_action("quit")

    def notify(
        self,
        message: str,
        *,
        title: str = "",
        severity: SeverityLevel = "information",
        timeout: float | None = None,
        markup: bool = False,
    ) -> None:
        """Shows the message as plain text whatever `markup` says, because it may quote users' data."""
        timeout = timeout or (4 if severity == "information" else 10)
        message = sanitize(message, keep="\n")
        super().notify(message, title=sanitize(title), severity=severity, timeout=timeout, markup=False)

    def palette_entries(self, own: Iterable[Command], actions: Iterable[Action]) -> Iterator[SystemCommand]:
        """Lists the focused part's commands, then those of the app's actions that apply, then the themes."""
        commands = {each.binding.id or each.binding.key: each for each in own}
        for action in actions:
            if action.call not in ("command_palette", "back"):
                commands.setdefault(action.id, Command(action.binding(), self))
        typing = takes_text(self.screen_stack[0].focused)
        for id, command in commands.items():
            binding, key = command.binding, self.keys.hint(id, typing=typing)
            yield SystemCommand(binding.description, f"{binding.tooltip} ({key})", command.run)
        for name in self._themes.names:
            yield SystemCommand(f"Theme: {name}", "Use these colours", partial(self._use_theme, name), False)

    async def action_next_theme(self) -> None:
        names = self._themes.names
        await self._use_theme(names[(names.index(self.theme) + 1) % len(names)])

    async def _use_theme(self, name: str) -> None:
        await self._apply_theme(name)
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

    async def _watch_settings(self) -> None:
        async for _ in watch_preferences():
            known = self._problems
            await self._reload_themes(await asyncio.to_thread(load_themes))
            self._reload_keys(await asyncio.to_thread(load_keys))
            self._warn([each for each in self._problems if each not in known])

    async def _reload_themes(self, themes: Themes) -> None:
        # A theme whose file has become invalid keeps its last valid colours.
        themes.custom |= {
            name: theme for name, theme in self._themes.custom.items() if name in themes.problems
        }
        before, self._themes = self._themes, themes
        if before.custom.get(self.theme) != themes.custom.get(self.theme):
            await self._apply_theme(self.theme if self.theme in themes.names else DEFAULT)

    async def _apply_theme(self, name: str) -> None:
        self.register_theme(await asyncio.to_thread(self._themes.theme, name))
        self.set_reactive(ThemedApp.theme, name)
        self._repaint()

    def _reload_keys(self, keys: Keymap) -> None:
        before = self.keys.remapped
        self.keys = Keymap(before, keys.problems) if keys.problems else keys
        if self.keys.remapped != before:
            self.set_keymap(self.keys.remapped)
            self._repaint()

    def _repaint(self) -> None:
        """Redraws every screen, since Textual misses a changed keymap or an edit to the current theme."""
        self.mutate_reactive(ThemedApp.theme)
        for screen in self.screen_stack:
            self.call_next(screen.query("*").refresh)
