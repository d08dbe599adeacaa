"""The buttons that launch a backfill and steer it."""

from collections.abc import Collection

from textual.app import ComposeResult
from textual.containers import HorizontalGroup
from textual.content import Content
from textual.widgets import Button, Label

from faucet_tui.console.backfill.standing import Standing
from faucet_tui.control.messages import RunSnapshot

_BUTTONS = {
    "launch": ("Launch", "^r"),
    "resume": ("Resume", "^r"),
    "restart": ("Restart", "^o"),
    "pause": ("Pause", "p"),
    "go_on": ("Resume", "p"),
    "retry_all": ("Retry failed", "R"),
    "cancel": ("Cancel", "^t"),
    "slower": ("−", ""),
    "faster": ("+", ""),
}


def buttons_for(standing: Standing, worker: RunSnapshot | None) -> list[str]:
    """`worker` is the live one, if this console can reach it."""
    if worker is not None:
        if (backfill := worker.progress.backfill) is None or worker.progress.state == "draining":
            return ["cancel"]
        pause = "go_on" if backfill.paused or backfill.halted else "pause"
        return [pause, *(["retry_all"] if "f" in backfill.states else []), "cancel", "slower", "faster"]
    if standing.live or not standing.states:
        return []
    if not standing.known:
        return ["launch"]
    resume = ["resume"] if standing.done < len(standing.states) else []
    return resume if standing.fills_gaps else [*resume, "restart"]


class Controls(HorizontalGroup):
    """Each button's id is the name of the tab's action."""

    DEFAULT_CSS = """
    Controls {
        width: auto;
        Button { min-width: 0; margin-right: 2; background: $foreground 12%; color: $foreground; }
        #launch, #resume, #go_on { background: $primary; color: $background; }
        #slower { margin-right: 1; }
        Label { margin-right: 1; }
        Button:focus { text-style: bold reverse; }
    }
    """

    def __init__(self) -> None:
        super().__init__()
        self._at_once = Label()
        self._offered: tuple[Collection[str], int] = ((), 0)

    def compose(self) -> ComposeResult:
        for name, (label, key) in _BUTTONS.items():
            button = Button(Content.assemble(label, (key and f" {key}", "not bold")), id=name, compact=True)
            button.display = False
            yield button
            if name == "slower":
                yield self._at_once

    def offer(self, names: Collection[str], concurrency: int) -> None:
        if self._offered != (names, concurrency):
            self._offered = (names, concurrency)
            for button in self.query(Button):
                button.display = button.id in names
            self._at_once.display = "slower" in names
            self._at_once.update(f"{concurrency:,} at once")
