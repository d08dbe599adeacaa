"""The console: composes the tabs, and routes messages between them and the runs."""

import asyncio
import time
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

from textual.app import App, ComposeResult, SystemCommand
from textual.binding import BindingType
from textual.notifications import SeverityLevel
from textual.screen import Screen

from faucet_tui.console.actions import ACTIONS, TABS, bindings
from faucet_tui.console.backfill.tab import BackfillTab
from faucet_tui.console.bars import Footer, Header
from faucet_tui.console.config.tab import ConfigTab
from faucet_tui.console.facts import STARTING, facts
from faucet_tui.console.help import Help
from faucet_tui.console.literal import literal
from faucet_tui.console.monitor.tab import MonitorTab
from faucet_tui.console.operating import Operator
from faucet_tui.console.requests import LaunchRequested, StopRequested
from faucet_tui.console.themes import Themes, remember_theme
from faucet_tui.console.watcher import RunsSeen, RunsUnreadable, RunWatcher
from faucet_tui.core.errors import explain


class Console(App[None]):
    CSS_PATH = "console.tcss"
    TITLE = "faucet-tui"
    AUTO_FOCUS = None
    BINDINGS: ClassVar[list[BindingType]] = bindings()

    def __init__(self, path: Path, themes: Themes) -> None:
        super().__init__()
        self._themes = themes
        for theme in themes.by_name.values():
            self.register_theme(theme)
        self.theme = themes.chosen
        self.header = Header(path.name)
        self.footer = Footer()
        self.config = ConfigTab(path)
        self.monitor = MonitorTab()
        self.backfill = BackfillTab()
        self.tabs: dict[str, ConfigTab | MonitorTab | BackfillTab] = {
            "Config": self.config,
            "Monitor": self.monitor,
            "Backfill": self.backfill,
        }
        self.tab = "Config"
        self.watcher = RunWatcher(path, self.post_message)
        self.operator = Operator(self, self.config, self.watcher, self.action_tab)

    def compose(self) -> ComposeResult:
        yield self.header
        for tab in self.tabs.values():
            yield tab.add_class("tab")
        yield self.footer

    def on_mount(self) -> None:
        self.action_tab(self.tab)
        self.run_worker(self.watcher.watch())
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

    def get_system_commands(self, screen: Screen[Any]) -> Iterable[SystemCommand]:
        for each in ACTIONS:
            if each.call != "command_palette":
                yield SystemCommand(
                    each.title, f"{each.help} ({each.key})", partial(self.run_action, each.call)
                )
        for name in self._themes.by_name:
            yield SystemCommand(f"Theme: {name}", "Use these colours", partial(self._use_theme, name), False)

    def _in_footer(self, call: str) -> bool:
        """Whether an action is worth a hint just now. Its key works regardless."""
        live = {run.kind for run in self.watcher.live}
        following = TABS[(TABS.index(self.tab) + 1) % len(TABS)]
        return {
            **{f"tab({name!r})": name == following for name in TABS},
            "run": ("backfill" if self.tab == "Backfill" else "run") not in live,
            "stop": bool(live),
            "save": self.tab == "Config" or self.config.buffer.unsaved,
            "next_problem": self.tab == "Config" and bool(self.config.problems.listed),
        }.get(call, True)

    def on_config_tab_changed(self) -> None:
        self._show_state()

    def on_config_tab_validated(self, message: ConfigTab.Validated) -> None:
        self.backfill.set_config(message.loaded)
        self._show_state()

    def on_runs_seen(self, message: RunsSeen) -> None:
        if message.monitored:
            self.monitor.show(message.monitored)
        if message.backfill:
            self.backfill.show(message.backfill)
        if message.first and self.watcher.live and not self.config.buffer.unsaved:
            self.action_tab("Monitor" if any(run.kind == "run" for run in self.watcher.live) else "Backfill")
        for run in message.ended:
            self.run_worker(self.operator.ended(run, self.tab))
        self._show_state()

    def on_runs_unreadable(self, message: RunsUnreadable) -> None:
        self.notify(message.reason, title="Cannot see this config's runs", severity="error")

    def on_launch_requested(self, message: LaunchRequested) -> None:
        self.run_worker(self.operator.start(message.kind, message.flags))

    def on_stop_requested(self, message: StopRequested) -> None:
        self.run_worker(self.operator.drain([run for run in self.watcher.live if run.id == message.run_id]))

    def action_tab(self, name: str) -> None:
        self.tab = name
        for each, tab in self.tabs.items():
            tab.display = each == name
        self.set_class(name == "Backfill", "-on-backfill")
        self.operator.arrived_at(name)
        self.header.screen.set_focus(None)
        self.tabs[name].focus_main()
        self._show_state()

    def action_run(self) -> None:
        if self.tab == "Backfill" and self.config.loaded and self.config.loaded.valid:
            self.backfill.launch()
        else:
            self.run_worker(self.operator.start("run"))

    def action_stop(self) -> None:
        self.run_worker(self.operator.stop(self.watcher.live))

    def action_save(self) -> None:
        self.run_worker(self.operator.save())

    def action_next_problem(self) -> None:
        self.action_tab("Config")
        self.config.show_problem()

    def action_help(self) -> None:
        self.push_screen(Help(self.tab, self.tabs[self.tab]))

    def action_help_quit(self) -> None:
        self.notify("ctrl+q quits, and ctrl+t stops a run.")

    async def action_next_theme(self) -> None:
        names = list(self._themes.by_name)
        await self._use_theme(names[(names.index(self.theme) + 1) % len(names)])

    async def action_quit(self) -> None:
        self.run_worker(self.operator.quit())

    async def _use_theme(self, name: str) -> None:
        self.theme = name
        try:
            await asyncio.to_thread(remember_theme, name)
        except OSError as error:
            self.notify(explain(error), title="The theme will not be remembered", severity="warning")

    def _show_state(self) -> None:
        buffer = self.config.buffer
        known = facts(self.config.loaded, bool(buffer.unreadable), self.watcher.current, time.time())
        if self.operator.starting:
            known.insert(0, STARTING)
        self.header.show(self.tab, buffer.unsaved, known)
        self.footer.show([each for each in ACTIONS if each.footer and self._in_footer(each.call)])
