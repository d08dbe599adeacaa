"""Defines the base of the console's tabs. A tab is registered by its line in `actions.TABS`."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from textual.containers import Vertical
from textual.events import Key
from textual.widget import Widget

from faucet_tui.config.loader import LoadResult
from faucet_tui.config.resolve.choices import Choices
from faucet_tui.console.commands import Command, commands_of
from faucet_tui.console.run_watcher import RunsPolled, RunWatcher


@dataclass(frozen=True, slots=True)
class TabContext:
    path: Path
    choices: Choices
    watcher: RunWatcher


class Tab(Vertical):
    """Fills the screen between the header and the footer, and sends the app the requests in `messages`.

    A tab is imported and mounted when it is first opened, and then given the latest config and poll.
    To let `q` go back, bind escape, and disable it in `check_action` when there is nothing to go back from.
    """

    DEFAULT_CSS = "Tab { height: 1fr; }"

    _left_field: Widget | None = None

    @classmethod
    def create(cls, context: TabContext) -> Self:
        """Builds the tab. Override it to pass on a part of the context."""
        return cls()

    def set_config(self, loaded: LoadResult) -> None:
        """Takes each validation result of the editor's text, which may be invalid."""

    def show_poll(self, poll: RunsPolled) -> None:
        """Takes each poll of the config's runs, also while the tab is hidden."""

    def focus_main(self) -> None:
        """Focuses the main pane at once, with `screen.set_focus`: the next key may have arrived already."""
        self.screen.set_focus(next((each for each in self.query("*") if each.focusable), None))

    def commands(self) -> Iterator[Command]:
        """Yields the tab's palette entries: its bindings with an id and a tooltip that are enabled now."""
        return commands_of(self)

    def leave_field(self, field: Widget) -> None:
        """Takes the focus from a field, so that keys no longer type. Enter gives it back."""
        self._left_field, self.can_focus = field, True
        self.add_class("-field-left", update=False)
        self.screen.set_focus(self, scroll_visible=False)

    def on_blur(self) -> None:
        self.can_focus = self.screen.focused is self or not self.app.app_focus

    def on_key(self, event: Key) -> None:
        if event.key == "enter" and self._left_field and self.screen.focused is self:
            event.stop()
            if self._left_field.is_on_screen:
                self.screen.set_focus(self._left_field)
            else:
                self.focus_main()
