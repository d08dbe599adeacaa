"""Starts, restarts, steers and stops runs, and quits the console, asking first where that is needed."""

import asyncio
import shlex
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from rich.text import Text
from textual.app import App

from faucet_tui.config.loader import Config
from faucet_tui.console.config.tab import ConfigTab
from faucet_tui.console.config_checks import drift, valid_config
from faucet_tui.console.dialogs import Ask
from faucet_tui.console.escaping import literal
from faucet_tui.console.palette import key_for
from faucet_tui.console.run_watcher import RunWatcher
from faucet_tui.control.launch import launch, output_path
from faucet_tui.control.messages import (
    Repair,
    RunKind,
    RunSnapshot,
    SteerBackfill,
    Stop,
    ended_badly,
    failed_to_start,
)
from faucet_tui.control.runs import send
from faucet_tui.core.errors import FaucetError, explain
from faucet_tui.core.text import counted, shorten

CANCEL = ("cancel", "Cancel")
REMEDIES = {
    ("run", "--restart"): "Start over\nForgets the saved positions and reads everything again.\n"
    "A sink that appends gets those rows twice.",
    ("run", "--allow-changed"): "Go on from the saved positions\nRows before them are not read again.",
    ("backfill", "--resume"): "Resume\nRuns only the windows that are not done.",
    ("backfill", "--restart"): "Start over\nRuns every window again, also those that are done.\n"
    "A sink that appends gets those rows twice.",
    ("backfill", "--allow-changed"): "Go on with the changed config\nWindows that are done stay as they are.",
}
_MOST_CHANGES = 5

_TAB_OF: dict[RunKind, str] = {"run": "Monitor", "backfill": "Backfill"}

_EXCLUSIVE_FLAGS = {"--resume", "--restart"}


async def ask(app: App[Any], title: str, body: str, choices: Sequence[tuple[str, str]]) -> str | None:
    """Only from a worker."""
    return await app.push_screen_wait(Ask(title, body, choices))


def named(run: RunSnapshot) -> str:
    return f"{run.kind} (pid {run.pid})"


def live_now(runs: Sequence[RunSnapshot]) -> str:
    return f"A {' and a '.join(map(named, runs))} {'is' if len(runs) == 1 else 'are'} live."


def what_changed(run: RunSnapshot, loaded: Config, list_key: str) -> str:
    differences = drift(run, loaded)
    if not differences:
        return "It started with this same config, secrets aside." if run.config else ""
    more = len(differences) - _MOST_CHANGES
    lines = [
        *differences[:_MOST_CHANGES],
        *([f"and {more} more, which {list_key} lists"] if more > 0 else []),
    ]
    return "Since it started:\n" + "\n".join(f"  {line}" for line in lines)


def discards_output(run: RunSnapshot) -> bool:
    return run.kind == "run" and run.progress.replacing


def effect_of_stop(run: RunSnapshot) -> str:
    if run.kind == "backfill":
        return "Done windows are kept; a resume starts the others afresh."
    if discards_output(run):
        return "What it has staged is dropped; the old output stays."
    return "Batches in flight are written and committed."


class Commander:
    def __init__(self, app: App[Any], config: Path) -> None:
        self._app = app
        self._config = config
        self._steering = asyncio.Lock()

    async def steer(self, run_id: str, command: SteerBackfill) -> None:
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


class Operator:
    """Its coroutines may ask the user, so they run in a worker."""

    def __init__(
        self, app: App[Any], config: ConfigTab, watcher: RunWatcher, show_tab: Callable[[str], None]
    ) -> None:
        self._app = app
        self._config = config
        self._watcher = watcher
        self._show_tab = show_tab
        self._flags: dict[str, Sequence[str]] = {}
        """Of each run that was launched from here and has not been seen to end."""
        self._launching = asyncio.Lock()
        self.launch_under_way = asyncio.Lock()
        self._restart: Config | None = None
        """What to launch once the live run has drained."""

    @property
    def starting(self) -> bool:
        """Whether a worker was started that the watcher cannot see yet."""
        return self.launch_under_way.locked()

    @property
    def restarting(self) -> bool:
        return self._restart is not None

    def call_off_restart(self) -> None:
        self._restart = None

    async def start(self, kind: RunKind, flags: Sequence[str] = ()) -> None:
        if self._launching.locked():
            return
        async with self._launching:
            if kind == "run" and self.restarting:
                self._app.notify(
                    f"It restarts when the drain is over. {self._key('stop')} leaves it stopped instead."
                )
                return
            self._app.clear_notifications()
            loaded = await valid_config(self._config, "run", self._show_tab)
            if loaded and kind == "run" and loaded.needs_backfill:
                self._show_tab("Backfill")
                self._app.notify(
                    f"This config reads a range of time. Choose one, then press {self._key('run')}."
                )
            elif loaded and kind == "run" and self._live(kind):
                await self._offer_restart(loaded)
            elif loaded and await self._saved_for(kind):
                await self._launch(loaded, kind, flags)

    async def ended(self, run: RunSnapshot) -> None:
        flags = self._flags.pop(run.id, None)
        progress = run.progress
        if self._restart and not self._live("run"):
            await self._finish_restart(self._restart, run)
        elif flags is not None and progress.remedies:
            await self._offer_remedies(run, flags)

    async def save(self) -> None:
        edited = self._config.buffer.unsaved
        if await self._config.buffer.save() and edited and self._watcher.live:
            self._app.notify(
                f"Saved. What is running keeps the config that it started with: see {self._key('effective')}."
            )

    async def stop(self, runs: Sequence[RunSnapshot]) -> None:
        """Drain one of `runs`."""
        if not runs:
            self._app.notify(f"Nothing is running. {self._key('run')} starts a run.")
            return
        if self.restarting:
            self._restart = None
            self._app.notify("It will not restart after the drain.")
            return
        chosen: str | None = runs[0].id
        if len(runs) > 1 or runs[0].kind == "backfill" or discards_output(runs[0]):
            choices = [(run.id, f"Stop the {named(run)}\n{effect_of_stop(run)}") for run in runs]
            chosen = await ask(self._app, "Stop?", live_now(runs), [*choices, CANCEL])
        await self.drain([run for run in runs if run.id == chosen])

    def _key(self, call: str) -> str:
        return key_for(self._app, f"app.{call}")

    def _live(self, kind: RunKind) -> list[RunSnapshot]:
        return [run for run in self._watcher.live if run.kind == kind]

    async def _offer_restart(self, loaded: Config) -> None:
        runs, unsaved = self._live("run"), self._config.buffer.unsaved
        label = "Save, drain and restart" if unsaved else "Drain and restart"
        effect = f"{effect_of_stop(runs[0])}\nThen it starts with this config, and with no flags."
        body = f"{live_now(runs)} {what_changed(runs[0], loaded, self._key('effective'))}"
        if await ask(self._app, "Restart?", body, [("restart", f"{label}\n{effect}"), CANCEL]) != "restart":
            return
        if self._config.buffer.unsaved and not await self._config.buffer.save():
            return
        # The file may have changed behind the question, and a run must not be stopped for a broken config.
        if (saved := await valid_config(self._config, "restart", self._show_tab)) is None:
            return
        if runs := self._live("run"):
            self._restart = saved
            self._show_tab("Monitor")
            await self.drain(runs)
        else:
            await self._launch(saved, "run", ())

    async def _finish_restart(self, loaded: Config, last: RunSnapshot) -> None:
        """However the last run ended: a stalled one cannot drain cleanly, and is the one most in need."""
        self._restart = None
        async with self._launching:
            await self._launch(loaded, "run", ())
        if last.progress.error or last.progress.abandoned_batches:
            reason = (
                last.progress.error or f"It abandoned {counted(last.progress.abandoned_batches, 'batch')}."
            )
            self._app.notify(
                shorten(reason, 300), title="The run before did not drain cleanly", severity="warning"
            )

    async def _saved_for(self, kind: RunKind) -> bool:
        if not self._config.buffer.unsaved:
            return True
        body = f"A {kind} reads {self._config.path.name} from disk, and the editor's text is not saved."
        answer = await ask(self._app, "Save first?", body, [("save", "Save and run"), CANCEL])
        return answer == "save" and await self._config.buffer.save()

    async def _launch(self, loaded: Config, kind: RunKind, flags: Sequence[str]) -> None:
        try:
            async with self.launch_under_way:
                self._show_tab(_TAB_OF[kind])
                run_id = await asyncio.to_thread(launch, loaded.path, kind, flags, loaded.choices)
                self._flags[run_id] = flags
                await self._watcher.expect(run_id)
        except (FaucetError, OSError) as error:
            await ask(self._app, f"The {kind} did not start", explain(error), [("close", "Close")])
            return
        if output := await asyncio.to_thread(_stdout_file, loaded, run_id):
            self._app.notify(output, title="The stdout sink writes to this file", timeout=30)

    async def _offer_remedies(self, run: RunSnapshot, flags: Sequence[str]) -> None:
        remedies = run.progress.remedies
        choices = [(flag, REMEDIES.get((run.kind, flag), f"Run with {flag}")) for flag in remedies]
        # Cancel comes first: each remedy can repeat or skip rows, and this question arrives unbidden.
        chosen = await ask(
            self._app, f"The {run.kind} did not start", run.progress.error or "", [CANCEL, *choices]
        )
        if chosen is not None and chosen in remedies:
            dropped = _EXCLUSIVE_FLAGS if chosen in _EXCLUSIVE_FLAGS else set()
            await self.start(run.kind, [*(flag for flag in flags if flag not in dropped), chosen])

    async def drain(self, runs: Sequence[RunSnapshot]) -> bool:
        """Whether every one of them was reached."""
        reached = True
        for run in runs:
            try:
                await asyncio.to_thread(send, self._config.path, run.id, Stop())
            except (FaucetError, OSError) as error:
                self._restart, reached = None, False
                self._app.notify(explain(error), title=f"Could not stop the {run.kind}", severity="error")
        return reached


def _stdout_file(loaded: Config, run_id: str) -> str | None:
    to_stdout = loaded.sample_pipeline().sink.type_name == "stdout"
    return str(output_path(loaded.path, run_id)) if to_stdout else None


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
        drained = [run for run in ended if not failed_to_start(run) or not self._watcher.live]
        # Someone who asked to drain and quit must not leave believing that it went well.
        if self._operator.restarting or any(map(ended_badly, drained)):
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
