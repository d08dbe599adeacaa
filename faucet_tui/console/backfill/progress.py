"""Shows a backfill's progress bar, and the buttons that launch and steer it."""

from collections.abc import Collection
from functools import partial

from textual.app import ComposeResult
from textual.containers import HorizontalGroup, VerticalGroup
from textual.content import Content
from textual.widgets import Button, Label

from faucet_tui.console.backfill import labels
from faucet_tui.console.backfill.status import Standing
from faucet_tui.console.palette import Palette
from faucet_tui.console.widgets.drawing import quoted
from faucet_tui.console.widgets.text_view import Picture
from faucet_tui.control.messages import RunSnapshot

_BUTTONS = {
    "launch": ("Launch", "app.run", "ctrl+r"),
    "resume": ("Resume", "app.run", "ctrl+r"),
    "restart": ("Restart", "backfill.restart", "ctrl+o"),
    "pause": ("Pause", "backfill.pause", "p"),
    "go_on": ("Resume", "backfill.pause", "p"),
    "retry_all": ("Retry failed", "backfill.retry_all", "R"),
    "cancel": ("Cancel", "app.stop", "ctrl+t"),
    "slower": ("−", "", ""),
    "faster": ("+", "", ""),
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
        for name in _BUTTONS:
            button = Button(self._label(name), id=name, compact=True)
            button.display = False
            yield button
            if name == "slower":
                yield self._at_once

    def on_mount(self) -> None:
        self.app.theme_changed_signal.subscribe(self, lambda _: self._relabel())

    def _relabel(self) -> None:
        for name in _BUTTONS:
            self.query_one(f"#{name}", Button).label = self._label(name)

    def _label(self, name: str) -> Content:
        label, id, usual = _BUTTONS[name]
        key = id and Palette.of(self.app).keys.hint(id, usual).replace("ctrl+", "^")
        return Content.assemble(label, (key and f" {key}", "not bold"))

    def offer(self, names: Collection[str], concurrency: int) -> None:
        if self._offered != (names, concurrency):
            self._offered = (names, concurrency)
            for button in self.query(Button):
                button.display = button.id in names
            self._at_once.display = "slower" in names
            self._at_once.update(f"{concurrency:,} at once")


class Status(VerticalGroup):
    DEFAULT_CSS = """
    Status {
        padding: 0 2;
        #bar { width: 1fr; }
        &.-narrow HorizontalGroup { layout: vertical; }
    }
    """

    def __init__(self) -> None:
        super().__init__()
        self._controls = Controls()
        self._bar, self._counts, self._outcome = Picture(id="bar"), Picture(), Picture()

    def compose(self) -> ComposeResult:
        yield HorizontalGroup(self._controls, self._bar)
        yield self._counts
        yield self._outcome

    def on_resize(self) -> None:
        self.set_class(self.size.width < 68, "-narrow")

    def show(self, standing: Standing, worker: RunSnapshot | None) -> None:
        """`worker` is the one that runs the plan on screen, or that ran it or was refused last."""
        live = worker if worker and worker.progress.live else None
        backfill = live.progress.backfill if live else None
        self._controls.offer(buttons_for(standing, live), backfill.concurrency if backfill else 0)
        self._bar.display = self._counts.display = bool(standing.states)
        if standing.states:
            self._bar.draw(partial(labels.draw_bar, standing))
            self._counts.draw(partial(labels.draw_counts, standing, backfill is not None))
        outcome = labels.outcome(worker, Palette.of(self.app)) if worker else ""
        tone = "bad" if outcome.startswith("✗") else "warn"
        self._outcome.display = bool(outcome)
        self._outcome.draw(lambda palette, _: quoted(outcome, getattr(palette, tone)))
