"""Starting, restarting and stopping runs, and what is asked first."""

import asyncio
from collections.abc import Callable, Sequence
from typing import Any

from textual.app import App

from faucet_tui.config.loading import Loaded
from faucet_tui.console.config.tab import ConfigTab
from faucet_tui.console.questions import (
    CANCEL,
    REMEDIES,
    ask,
    discards_output,
    effect_of_stop,
    live_now,
    named,
    what_changed,
)
from faucet_tui.console.validity import valid_config
from faucet_tui.console.watcher import RunWatcher
from faucet_tui.console.widgets.hints import key_for
from faucet_tui.control.launch import launch, output_path
from faucet_tui.control.messages import RunKind, RunSnapshot, Stop
from faucet_tui.control.runs import send
from faucet_tui.core.errors import FaucetError, explain
from faucet_tui.core.text import counted, shorten

_TAB_OF: dict[RunKind, str] = {"run": "Monitor", "backfill": "Backfill"}

_EXCLUSIVE_FLAGS = {"--resume", "--restart"}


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
        self._restart: Loaded | None = None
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

    async def _offer_restart(self, loaded: Loaded) -> None:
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

    async def _saved_for(self, kind: RunKind) -> bool:
        if not self._config.buffer.unsaved:
            return True
        body = f"A {kind} reads {self._config.path.name} from disk, and the editor's text is not saved."
        answer = await ask(self._app, "Save first?", body, [("save", "Save and run"), CANCEL])
        return answer == "save" and await self._config.buffer.save()

    async def _launch(self, loaded: Loaded, kind: RunKind, flags: Sequence[str]) -> None:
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


def _stdout_file(loaded: Loaded, run_id: str) -> str | None:
    to_stdout = loaded.sample_pipeline().sink.type_name == "stdout"
    return str(output_path(loaded.path, run_id)) if to_stdout else None
