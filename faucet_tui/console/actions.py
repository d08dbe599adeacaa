"""The one table behind the keys, the footer, the help and the command palette."""

import re
from dataclasses import dataclass

from textual.binding import Binding, BindingType

TABS = ("Config", "Monitor", "Backfill")


@dataclass(frozen=True, slots=True)
class Action:
    key: str
    call: str
    """The app's action, as Textual spells one."""
    title: str
    help: str
    footer: str = ""
    """Its word in the footer, if it has one."""
    general: bool = False
    """Its hint goes on the footer's right, where the last stays however narrow the screen."""

    @property
    def id(self) -> str:
        """Its name in keys.yaml: `app.run`, or `app.monitor` for a tab."""
        return str("app." + re.findall(r"\w+", self.call)[-1].lower())

    def binding(self) -> Binding:
        # Only quitting reaches through an open dialog.
        return Binding(
            self.key, self.call, self.title, tooltip=self.help, id=self.id, priority=self.call == "quit"
        )


ACTIONS = (
    Action("ctrl+r", "run", "Run", "Start or restart; on Backfill, launch", "run"),
    Action("ctrl+t", "stop", "Stop", "Drain: finish what is in flight, then commit", "stop"),
    Action("ctrl+s", "save", "Save", "Write the config to its file", "save"),
    Action("f8", "next_problem", "Next problem", "Go to the config's next error or warning", "problem"),
    Action("f7", "effective", "Effective config", "Every value, and what a live run lacks", "changes"),
    Action("f5", "preview", "Preview", "Read the first rows, and write nothing", "preview"),
    Action("f6", "doctor", "Doctor", "Try the source, the sink and the state", "doctor"),
    Action("f2", "tab('Config')", "Config", "Edit the config", "config"),
    Action("f3", "tab('Monitor')", "Monitor", "Watch partitions, stalls and the log", "monitor"),
    Action("f4", "tab('Backfill')", "Backfill", "Plan and follow a range of time", "backfill"),
    Action("h", "history", "History", "List past and live runs; not while typing", "history"),
    Action("f12", "configs", "All configs", "List this folder's configs; runs go on"),
    Action("f9", "next_theme", "Next theme", "Change the colours; the choice is remembered"),
    Action("ctrl+p", "command_palette", "Commands", "Search every action", "commands", general=True),
    Action("ctrl+q", "quit", "Quit", "Leave; a run can go on without the console", "quit", general=True),
    Action("f1", "help", "Help", "List the keys", "help", general=True),
)


def bindings() -> list[BindingType]:
    return [each.binding() for each in ACTIONS]
