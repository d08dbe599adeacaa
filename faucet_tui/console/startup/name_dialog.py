"""Asks for the file name of a new config."""

import asyncio
import os
from pathlib import Path
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.screen import ModalScreen
from textual.widgets import Input, Static

from faucet_tui.console.dialogs import Dialog
from faucet_tui.console.escaping import sanitize

NEW_SUFFIXES = (".yaml", ".yml")
"""A new config has comments, which JSON cannot hold."""


class NameDialog(ModalScreen[Path | None]):
    """Asks for a name, and returns a path in `folder` that does not exist yet."""

    DEFAULT_CSS = """
    NameDialog {
        align: center middle; background: $background 55%;
        Dialog { width: 56; }
        Input, Input:focus { margin-top: 1; background: $primary 20%; }
        Static { color: $error; min-height: 1; }
    }
    """
    AUTO_FOCUS = "Input"
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "dismiss(None)", "Cancel")]

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self._folder = folder
        self._error = Static()

    def compose(self) -> ComposeResult:
        with Dialog("Name the new config", "enter continue · esc cancel"):
            yield Input(placeholder="new.yaml", compact=True, max_length=60)
            yield self._error

    async def on_input_submitted(self, event: Input.Submitted) -> None:
        name = event.value.strip() or event.input.placeholder
        name += "" if name.lower().endswith(NEW_SUFFIXES) else NEW_SUFFIXES[0]
        if "/" in name or name.startswith(".") or not name.isprintable():
            self._error.update("✗ Type a file name, with no folder and no leading dot.")
        elif await asyncio.to_thread(os.path.lexists, self._folder / name):
            self._error.update(Content(f"✗ {sanitize(name)} exists. Choose another name."))
        elif self.is_current:
            self.dismiss(self._folder / name)
