"""Leaving the console: what is asked first about edits, restarts and live runs."""

import asyncio
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rich.text import Text
from textual.app import App

from faucet_tui.console.config.tab import ConfigTab
from faucet_tui.console.literal import literal
from faucet_tui.console.operating import Operator
from faucet_tui.console.questions import (
    CANCEL,
    ask,
    effect_of_stop,
    live_now,
)
from faucet_tui.console.watcher import RunWatcher
from faucet_tui.control.messages import RunSnapshot
from faucet_tui.control.outcomes import false_start, went_wrong


class Exit:
    """Its coroutines may ask the user, so they run in a worker."""

    def __init__(self, app: App[Any], config: ConfigTab, watcher: RunWatcher, operator: Operator) -> None:
        self._app = app
        self._config = config
        self._watcher = watcher
        self._operator = operator
        self._asking_to_quit = asyncio.Lock()
        self._quit_when_drained = False

    def awaited(self, ended: Sequence[RunSnapshot]) -> bool:
        """Whether these ends complete a "drain, then quit"."""
        drained = [run for run in ended if not false_start(run) or not self._watcher.live]
        # Someone who asked to drain and quit must not leave believing that it went well.
        if self._operator.restarting or any(map(went_wrong, drained)):
            self._quit_when_drained = False
        if not (self._quit_when_drained and drained) or self._watcher.live:
            return False
        self._quit_when_drained = False
        return True

    async def leave_for(self, folder: Path) -> None:
        """Go to the list of configs. Runs go on, and show there."""
        if self._asking_to_quit.locked():
            return
        async with self._asking_to_quit:
            if await self._may_drop_restart() and await self._may_leave_edits("leave"):
                async with self._operator.launch_under_way:
                    self._app.exit(folder)

    async def quit(self) -> None:
        if self._asking_to_quit.locked():
            return
        async with self._asking_to_quit:
            if not (await self._may_drop_restart() and await self._may_leave_edits("quit")):
                return
            async with self._operator.launch_under_way:
                runs = self._watcher.live
            if not runs:
                self._app.exit()
                return
            effects = "\n".join(dict.fromkeys(map(effect_of_stop, runs)))
            leave = ("leave", "Leave it running\nOpen the console again to attach to it.")
            answer = await ask(
                self._app, "Quit?", live_now(runs), [leave, ("drain", f"Drain, then quit\n{effects}"), CANCEL]
            )
            self._quit_when_drained = answer == "drain"
            if answer == "leave":
                command = f"faucet-tui stop {shlex.quote(str(self._config.path))}"
                self._app.exit(message=Text(literal(f"{live_now(runs)} To drain: {command}")))
            elif answer == "drain" and not self._watcher.live:
                self._app.exit()
            elif answer == "drain" and not await self._operator.drain(self._watcher.live):
                self._quit_when_drained = False

    async def _may_drop_restart(self) -> bool:
        if self._operator.restarting:
            body = "The run is draining, and it is this console that starts the next one."
            choices = [("stay", "Stay"), ("leave", "Leave anyway\nThe pipeline stays stopped.")]
            if await ask(self._app, "A restart is under way", body, choices) != "leave":
                return False
            self._operator.call_off_restart()
        return True

    async def _may_leave_edits(self, going: str) -> bool:
        if not self._config.buffer.unsaved:
            return True
        choices = [
            ("save", f"Save and {going}"),
            ("discard", f"{going.capitalize()} without saving\nThe edits are lost."),
            CANCEL,
        ]
        answer = await ask(self._app, "Unsaved edits", f"{self._config.path.name} is not saved.", choices)
        if answer == "discard":
            self._config.recovery.discard()
        return answer == "discard" or (answer == "save" and await self._config.buffer.save())
