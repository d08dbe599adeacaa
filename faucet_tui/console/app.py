"""The console: composes the tabs, and routes messages between them and the runs."""

import time
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

from textual.app import ComposeResult, SystemCommand
from textual.binding import BindingType
from textual.screen import Screen

from faucet_tui.config.choices import NO_CHOICES, Choices
from faucet_tui.console.actions import ACTIONS, TABS, bindings
from faucet_tui.console.backfill.actions import COMMANDS as BACKFILL_COMMANDS
from faucet_tui.console.backfill.tab import BackfillTab
from faucet_tui.console.bars import Footer, Header
from faucet_tui.console.config.actions import COMMANDS
from faucet_tui.console.config.tab import ConfigTab
from faucet_tui.console.drift import drift
from faucet_tui.console.facts import DRIFTED, RESTARTING, STARTING, facts
from faucet_tui.console.help import Help
from faucet_tui.console.inspecting.inspector import Inspector
from faucet_tui.console.monitor.tab import MonitorTab
from faucet_tui.console.operating import Operator
from faucet_tui.console.requests import LaunchRequested, RepairRequested, SteerRequested, StopRequested
from faucet_tui.console.starting.opening import start_out
from faucet_tui.console.themed import ThemedApp
from faucet_tui.console.themes import Themes
from faucet_tui.console.watcher import RunsSeen, RunsUnreadable, RunWatcher


class Console(ThemedApp):
    AUTO_FOCUS = None
    BINDINGS: ClassVar[list[BindingType]] = bindings()

    def __init__(
        self, path: Path, themes: Themes, *, new: bool = False, choices: Choices = NO_CHOICES
    ) -> None:
        """With `new`, it begins by offering to write the config."""
        super().__init__(themes)
        self._new = new
        self.header = Header(f"{path.name} ({choices.profile})" if choices.profile else path.name)
        self.footer = Footer()
        self.config = ConfigTab(path, choices)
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
        self.inspector = Inspector(self, self.config, self.watcher, self.action_tab)

    def compose(self) -> ComposeResult:
        yield self.header
        for tab in self.tabs.values():
            yield tab.add_class("tab")
        yield self.footer

    def on_mount(self) -> None:
        self.action_tab(self.tab)
        self.run_worker(self.watcher.watch())
        if self._new:
            self.run_worker(start_out(self.config))

    def get_system_commands(self, screen: Screen[Any]) -> Iterable[SystemCommand]:
        for each in ACTIONS:
            if each.call != "command_palette":
                yield SystemCommand(
                    each.title, f"{each.help} ({each.key})", partial(self.run_action, each.call)
                )
        for tab, commands in (("Config", COMMANDS), ("Backfill", BACKFILL_COMMANDS)):
            for command in commands:
                yield SystemCommand(command.title, command.help, partial(self._in_tab, tab, command.action))
        yield from self.theme_commands()

    @property
    def _drifted(self) -> bool:
        return any(drift(run, self.config.loaded) for run in self.watcher.live)

    def _in_tab(self, tab: str, action: str) -> None:
        self.action_tab(tab)
        # After the tab has taken the focus, which the action may want for itself.
        self.call_later(self.tabs[tab].run_action, action)

    def _in_footer(self, call: str) -> bool:
        """Whether an action is worth a hint just now. Its key works regardless."""
        live = {run.kind for run in self.watcher.live}
        valid = bool(self.config.loaded and self.config.loaded.valid)
        following = TABS[(TABS.index(self.tab) + 1) % len(TABS)]
        return {
            **{f"tab({name!r})": name == following for name in TABS},
            "run": not self.backfill.watching if self.tab == "Backfill" else "run" not in live,
            "stop": bool(live),
            "save": self.tab == "Config" or self.config.buffer.unsaved,
            "next_problem": self.tab == "Config" and bool(self.config.problems.listed),
            "preview": self.tab != "Monitor" and valid,
            "doctor": self.tab == "Config" and valid,
            "effective": self._drifted,
        }.get(call, True)

    def on_config_tab_changed(self) -> None:
        self._show_state()

    def on_config_tab_validated(self, message: ConfigTab.Validated) -> None:
        self.backfill.set_config(message.loaded)
        self._show_state()

    def on_runs_seen(self, message: RunsSeen) -> None:
        if message.monitored:
            self.monitor.show(message.monitored)
        if message.backfills:
            self.backfill.show(*message.backfills)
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

    def on_steer_requested(self, message: SteerRequested) -> None:
        self.run_worker(self.operator.steer(message.run_id, message.command))

    def on_repair_requested(self, message: RepairRequested) -> None:
        self.run_worker(self.operator.repair(message.run_id, message.command))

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

    def action_preview(self) -> None:
        self.run_worker(self.inspector.preview(self.backfill.window_start))

    def action_doctor(self) -> None:
        self.run_worker(self.inspector.doctor())

    def action_effective(self) -> None:
        self.run_worker(self.inspector.effective())

    def action_configs(self) -> None:
        self.run_worker(self.operator.leave_for(self.config.path.parent))

    def action_next_problem(self) -> None:
        self.action_tab("Config")
        self.config.show_problem()

    def action_help(self) -> None:
        self.push_screen(Help(self.tab, self.tabs[self.tab]))

    def action_help_quit(self) -> None:
        self.notify("ctrl+q quits, and ctrl+t stops a run.")

    async def action_quit(self) -> None:
        self.run_worker(self.operator.quit())

    def _show_state(self) -> None:
        buffer = self.config.buffer
        failed = sum(one.code == "doctor" and one.severity == "error" for one in self.config.problems.listed)
        known = facts(self.config.loaded, bool(buffer.unreadable), self.watcher.current, time.time(), failed)
        if self.operator.restarting or self._drifted:
            known.insert(1, RESTARTING if self.operator.restarting else DRIFTED)
        if self.operator.starting:
            known.insert(0, STARTING)
        self.header.show(self.tab, buffer.unsaved, known)
        self.footer.show([each for each in ACTIONS if each.footer and self._in_footer(each.call)])
