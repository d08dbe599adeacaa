"""Starting and stopping runs, and leaving: what is asked first, and what is said afterwards."""

import asyncio
import shlex
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from rich.text import Text
from textual.app import App

from faucet_tui.config.loading import Loaded
from faucet_tui.console.config.tab import ConfigTab
from faucet_tui.console.dialogs import Ask
from faucet_tui.console.drift import drift
from faucet_tui.console.literal import literal
from faucet_tui.console.validity import valid_config
from faucet_tui.console.watcher import RunWatcher
from faucet_tui.control.launch import launch, output_path
from faucet_tui.control.messages import Repair, RunKind, RunSnapshot, Steer, Stop
from faucet_tui.control.runs import send
from faucet_tui.core.errors import FaucetError, explain
from faucet_tui.core.text import counted, shorten

_TAB_OF: dict[RunKind, str] = {"run": "Monitor", "backfill": "Backfill"}

_CANCEL = ("cancel", "Cancel")
_REMEDIES = {
    ("run", "--restart"): "Start over\nForgets the saved positions and reads everything again.\n"
    "A sink that appends gets those rows twice.",
    ("run", "--allow-changed"): "Go on from the saved positions\nRows before them are not read again.",
    ("backfill", "--resume"): "Resume\nRuns only the windows that are not done.",
    ("backfill", "--restart"): "Start over\nRuns every window again, also those that are done.\n"
    "A sink that appends gets those rows twice.",
    ("backfill", "--allow-changed"): "Go on with the changed config\nWindows that are done stay as they are.",
}
_EXCLUSIVE_FLAGS = {"--resume", "--restart"}
_MOST_CHANGES = 5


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
        self._starting = asyncio.Lock()
        self._steering = asyncio.Lock()
        self._asking_to_quit = asyncio.Lock()
        self._quit_when_drained = False
        self._restart: Loaded | None = None
        """What to launch once the live run has drained."""
        self._failure_tabs: set[str] = set()
        """The tabs that show the failure that was last announced."""

    @property
    def starting(self) -> bool:
        """Whether a worker was started that the watcher cannot see yet."""
        return self._starting.locked()

    @property
    def restarting(self) -> bool:
        return self._restart is not None

    async def start(self, kind: RunKind, flags: Sequence[str] = ()) -> None:
        if self._launching.locked():
            return
        async with self._launching:
            if kind == "run" and self.restarting:
                self._app.notify("It restarts when the drain is over. ctrl+t leaves it stopped instead.")
                return
            self._app.clear_notifications()
            loaded = await valid_config(self._config, "run", self._show_tab)
            if loaded and kind == "run" and loaded.needs_backfill:
                self._show_tab("Backfill")
                self._app.notify("This config reads a range of time. Choose one, then press ctrl+r.")
            elif loaded and kind == "run" and self._live(kind):
                await self._offer_restart(loaded)
            elif loaded and await self._saved_for(kind):
                await self._launch(loaded, kind, flags)

    async def ended(self, run: RunSnapshot, current_tab: str) -> None:
        flags = self._flags.pop(run.id, None)
        progress = run.progress
        if self._restart and not self._live("run"):
            await self._finish_restart(self._restart, run)
        elif flags is not None and progress.remedies:
            await self._offer_remedies(run, flags)
        elif progress.state in ("failed", "crashed") or progress.error or progress.abandoned_batches:
            # Someone who asked to drain and quit must not leave believing that it went well.
            self._quit_when_drained = False
            tabs = {_TAB_OF[run.kind], *(["Monitor"] if self._watcher.monitors(run) else [])}
            if current_tab not in tabs:
                self._failure_tabs = tabs
                reason = shorten(progress.error or f"See the {_TAB_OF[run.kind]} tab.", 300)
                self._app.notify(reason, title=f"The {run.kind} {progress.state}", severity="error")
        elif self._quit_when_drained and not self._watcher.live:
            self._quit_when_drained = False
            await self.quit()

    def arrived_at(self, tab: str) -> None:
        """The announcement of a failure would cover the tab's fuller account of it."""
        if tab in self._failure_tabs:
            self._failure_tabs = set()
            self._app.clear_notifications()

    async def save(self) -> None:
        edited = self._config.buffer.unsaved
        if await self._config.buffer.save() and edited and self._watcher.live:
            self._app.notify("Saved. What is running keeps the config that it started with: see f7.")

    async def stop(self, runs: Sequence[RunSnapshot]) -> None:
        """Drain one of `runs`."""
        if not runs:
            self._app.notify("Nothing is running. ctrl+r starts a run.")
            return
        if self.restarting:
            self._restart = None
            self._app.notify("It will not restart after the drain.")
            return
        chosen: str | None = runs[0].id
        if len(runs) > 1 or runs[0].kind == "backfill" or _discards_output(runs[0]):
            choices = [(run.id, f"Stop the {_named(run)}\n{_effect_of_stop(run)}") for run in runs]
            chosen = await self._ask("Stop?", _live_now(runs), [*choices, _CANCEL])
        await self.drain([run for run in runs if run.id == chosen])

    async def leave_for(self, folder: Path) -> None:
        """Go to the list of configs. Runs go on, and show there."""
        if self._asking_to_quit.locked():
            return
        async with self._asking_to_quit:
            if await self._may_drop_restart() and await self._may_leave_edits("leave"):
                async with self._starting:
                    self._app.exit(folder)

    async def quit(self) -> None:
        if self._asking_to_quit.locked():
            return
        async with self._asking_to_quit:
            if not (await self._may_drop_restart() and await self._may_leave_edits("quit")):
                return
            async with self._starting:
                runs = self._watcher.live
            if not runs:
                self._app.exit()
                return
            effects = "\n".join(dict.fromkeys(map(_effect_of_stop, runs)))
            leave = ("leave", "Leave it running\nOpen the console again to attach to it.")
            answer = await self._ask(
                "Quit?", _live_now(runs), [leave, ("drain", f"Drain, then quit\n{effects}"), _CANCEL]
            )
            self._quit_when_drained = answer == "drain"
            if answer == "leave":
                command = f"faucet-tui stop {shlex.quote(str(self._config.path))}"
                self._app.exit(message=Text(literal(f"{_live_now(runs)} To drain: {command}")))
            elif answer == "drain" and not self._watcher.live:
                self._app.exit()
            elif answer == "drain":
                await self.drain(self._watcher.live)

    def _live(self, kind: RunKind) -> list[RunSnapshot]:
        return [run for run in self._watcher.live if run.kind == kind]

    async def _offer_restart(self, loaded: Loaded) -> None:
        runs, unsaved = self._live("run"), self._config.buffer.unsaved
        label = "Save, drain and restart" if unsaved else "Drain and restart"
        effect = f"{_effect_of_stop(runs[0])}\nThen it starts with this config, and with no flags."
        body = f"{_live_now(runs)} {_what_changed(runs[0], loaded)}"
        if await self._ask("Restart?", body, [("restart", f"{label}\n{effect}"), _CANCEL]) != "restart":
            return
        if self._config.buffer.unsaved and not await self._config.buffer.save():
            return
        # The file may have changed behind the question, and a run must not be stopped for a broken config.
        if (saved := await valid_config(self._config, "restart", self._show_tab)) is None:
            return
        if runs := self._live("run"):
            self._restart, self._quit_when_drained = saved, False
            self._show_tab("Monitor")
            await self.drain(runs)
        else:
            await self._launch(saved, "run", ())

    async def _finish_restart(self, loaded: Loaded, last: RunSnapshot) -> None:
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

    async def _may_drop_restart(self) -> bool:
        if self.restarting:
            body = "The run is draining, and it is this console that starts the next one."
            choices = [("stay", "Stay"), ("leave", "Leave anyway\nThe pipeline stays stopped.")]
            if await self._ask("A restart is under way", body, choices) != "leave":
                return False
            self._restart = None
        return True

    async def _saved_for(self, kind: RunKind) -> bool:
        if not self._config.buffer.unsaved:
            return True
        body = f"A {kind} reads {self._config.path.name} from disk, and the editor's text is not saved."
        answer = await self._ask("Save first?", body, [("save", "Save and run"), _CANCEL])
        return answer == "save" and await self._config.buffer.save()

    async def _launch(self, loaded: Loaded, kind: RunKind, flags: Sequence[str]) -> None:
        try:
            async with self._starting:
                self._show_tab(_TAB_OF[kind])
                run_id = await asyncio.to_thread(launch, loaded.path, kind, flags, loaded.choices)
                self._flags[run_id] = flags
                await self._watcher.expect(run_id)
        except (FaucetError, OSError) as error:
            await self._ask(f"The {kind} did not start", explain(error), [("close", "Close")])
            return
        if output := await asyncio.to_thread(_stdout_file, loaded, run_id):
            self._app.notify(output, title="The stdout sink writes to this file", timeout=30)

    async def _offer_remedies(self, run: RunSnapshot, flags: Sequence[str]) -> None:
        remedies = run.progress.remedies
        choices = [(flag, _REMEDIES.get((run.kind, flag), f"Run with {flag}")) for flag in remedies]
        # Cancel comes first: each remedy can repeat or skip rows, and this question arrives unbidden.
        chosen = await self._ask(
            f"The {run.kind} did not start", run.progress.error or "", [_CANCEL, *choices]
        )
        if chosen is not None and chosen in remedies:
            dropped = _EXCLUSIVE_FLAGS if chosen in _EXCLUSIVE_FLAGS else set()
            await self.start(run.kind, [*(flag for flag in flags if flag not in dropped), chosen])

    async def drain(self, runs: Sequence[RunSnapshot]) -> None:
        for run in runs:
            try:
                await asyncio.to_thread(send, self._config.path, run.id, Stop())
            except (FaucetError, OSError) as error:
                self._restart, self._quit_when_drained = None, False
                self._app.notify(explain(error), title=f"Could not stop the {run.kind}", severity="error")

    async def steer(self, run_id: str, command: Steer) -> None:
        async with self._steering:
            try:
                await asyncio.to_thread(send, self._config.path, run_id, command)
            except (FaucetError, OSError) as error:
                self._app.notify(explain(error), title="Could not steer the backfill", severity="error")

    async def repair(self, run_id: str, command: Repair) -> None:
        try:
            done = await asyncio.to_thread(send, self._config.path, run_id, command)
        except (FaucetError, OSError) as error:
            title = f"Could not {command.action} {shorten(command.partition, 40)}"
            self._app.notify(explain(error), title=title, severity="error")
        else:
            self._app.notify(done)

    async def _may_leave_edits(self, going: str) -> bool:
        if not self._config.buffer.unsaved:
            return True
        choices = [
            ("save", f"Save and {going}"),
            ("discard", f"{going.capitalize()} without saving\nThe edits are lost."),
            _CANCEL,
        ]
        answer = await self._ask("Unsaved edits", f"{self._config.path.name} is not saved.", choices)
        if answer == "discard":
            self._config.recovery.discard()
        return answer == "discard" or (answer == "save" and await self._config.buffer.save())

    async def _ask(self, title: str, body: str, choices: Sequence[tuple[str, str]]) -> str | None:
        return await self._app.push_screen_wait(Ask(title, body, choices))


def _stdout_file(loaded: Loaded, run_id: str) -> str | None:
    to_stdout = loaded.sample_pipeline().sink.type_name == "stdout"
    return str(output_path(loaded.path, run_id)) if to_stdout else None


def _named(run: RunSnapshot) -> str:
    return f"{run.kind} (pid {run.pid})"


def _live_now(runs: Sequence[RunSnapshot]) -> str:
    return f"A {' and a '.join(map(_named, runs))} {'is' if len(runs) == 1 else 'are'} live."


def _what_changed(run: RunSnapshot, loaded: Loaded) -> str:
    differences = drift(run, loaded)
    if not differences:
        return "It started with this same config, secrets aside." if run.config else ""
    more = len(differences) - _MOST_CHANGES
    lines = [*differences[:_MOST_CHANGES], *([f"and {more} more, which f7 lists"] if more > 0 else [])]
    return "Since it started:\n" + "\n".join(f"  {line}" for line in lines)


def _discards_output(run: RunSnapshot) -> bool:
    return run.kind == "run" and run.progress.replacing


def _effect_of_stop(run: RunSnapshot) -> str:
    if run.kind == "backfill":
        return "Done windows are kept; a resume starts the others afresh."
    if _discards_output(run):
        return "What it has staged is dropped; the old output stays."
    return "Batches in flight are written and committed."
