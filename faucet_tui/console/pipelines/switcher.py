"""Lets someone inside one pipeline see the folder's others, and go to any of them."""

import asyncio
from pathlib import Path
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.screen import ModalScreen
from textual.widgets import Input

from faucet_tui.console.fleet.status import Fleet
from faucet_tui.console.pipelines.table import PipelineTable
from faucet_tui.console.widgets.hints import hint_line


class Switcher(ModalScreen[Path | None]):
    """Lists the pipelines, the worst first. Typing filters them."""

    DEFAULT_CSS = """
    Switcher {
        align: center top; background: $background 55%;
        Input, PipelineTable { width: 120; max-width: 100%; }
        Input { margin-top: 2; padding: 0 2; }
        PipelineTable { height: auto; max-height: 70%; border: round $primary; background: $background; }
    }
    """
    AUTO_FOCUS = "Input"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape", "dismiss(None)", "Cancel"),
        Binding("up", "move(-1)", "Pipeline above"),
        Binding("down", "move(1)", "Pipeline below"),
    ]

    def __init__(self, fleet: Fleet, current: Path) -> None:
        super().__init__()
        self._fleet, self._current = fleet, current
        self._table = PipelineTable()

    def compose(self) -> ComposeResult:
        yield Input(placeholder="Go to a pipeline: type part of its name or state", compact=True)
        yield self._table

    def on_mount(self) -> None:
        self._table.label("Other pipelines")
        self._table.border_subtitle = hint_line("enter open · esc cancel")
        self._show()
        self.run_worker(self._poll())

    def on_input_changed(self, event: Input.Changed) -> None:
        self._table.filter(event.value)

    def on_input_submitted(self, event: Input.Submitted) -> None:
        self._table.filter(event.value)
        self._table.action_choose()

    def on_pipeline_table_chosen(self, message: PipelineTable.Chosen) -> None:
        self.dismiss(message.path)

    def action_move(self, rows: int) -> None:
        self._table.action_move(rows)

    def _show(self) -> None:
        others = [each for each in self._fleet.pipelines if each.path != self._current]
        self._table.styles.height = max(1, len(others)) + 3
        self._table.show(others)

    async def _poll(self) -> None:
        while True:
            await asyncio.to_thread(self._fleet.refresh)
            self._show()
            await asyncio.sleep(1)
