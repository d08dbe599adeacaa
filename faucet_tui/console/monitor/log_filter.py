"""Which lines of a log are shown, and the form that asks."""

import re
from dataclasses import dataclass, replace
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Grid
from textual.screen import ModalScreen
from textual.widgets import Input, Label

from faucet_tui.console.dialogs import Dialog
from faucet_tui.control.messages import LogLine
from faucet_tui.core.text import printable, shorten

_SEVERITY = {"DEBUG": 0, "INFO": 1, "WARNING": 2, "ERROR": 3, "CRITICAL": 3}
_LEVELS = ("", "info and above", "warnings and errors", "errors")


@dataclass(frozen=True, slots=True)
class LogFilter:
    least: int = 0
    partition: str = ""
    text: str = ""

    def __bool__(self) -> bool:
        return bool(self.least or self.partition or self.text)

    def __str__(self) -> str:
        parts = (
            _LEVELS[self.least],
            shorten(self.partition, 24),
            self.text and f'"{shorten(self.text, 20)}"',
        )
        return printable(" · ".join(filter(None, parts)))

    def stricter(self, *, has_debug: bool) -> "LogFilter":
        """The next level, and after the last, all of them."""
        least = (self.least + 1) % len(_LEVELS)
        return replace(self, least=2 if least == 1 and not has_debug else least)

    def passes(self, line: LogLine) -> bool:
        return (
            _SEVERITY.get(line.level.upper(), 1) >= self.least
            and self.text.casefold() in line.message.casefold()
            and (not self.partition or _names(line.message, self.partition))
        )


def _names(message: str, partition: str) -> bool:
    """As a whole word: orders:1 is neither orders:12 nor old-orders:1."""
    return bool(re.search(rf"(?<![\w-])(?<!\w[.:]){re.escape(partition)}(?![\w-]|[.:]\w)", message))


class LogFilterForm(ModalScreen[LogFilter | None]):
    DEFAULT_CSS = """
    LogFilterForm {
        align: center middle; background: $background 55%;
        Grid { grid-size: 2; grid-columns: 11 1fr; grid-rows: 1; grid-gutter: 1 0; height: 3; margin: 1 0; }
        Label { color: $foreground-muted; }
    }
    """
    AUTO_FOCUS = "#text"
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "dismiss(None)", "Cancel")]

    def __init__(self, current: LogFilter) -> None:
        super().__init__()
        self._current = current
        self._text = Input(current.text, "any, in either case", compact=True, id="text")
        self._partition = Input(current.partition, "any; or its whole id", compact=True)

    def compose(self) -> ComposeResult:
        with Dialog("Filter the log", "tab next · enter apply · esc cancel"), Grid():
            yield from (Label("Text"), self._text, Label("Partition"), self._partition)

    def on_input_submitted(self, event: Input.Submitted) -> None:
        event.stop()
        self.dismiss(replace(self._current, text=self._text.value, partition=self._partition.value.strip()))
