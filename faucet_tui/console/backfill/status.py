"""The buttons, the progress bar, and whatever the bar cannot tell."""

from functools import partial

from textual.app import ComposeResult
from textual.containers import HorizontalGroup, VerticalGroup

from faucet_tui.console.backfill import words
from faucet_tui.console.backfill.controls import Controls, buttons_for
from faucet_tui.console.backfill.standing import Standing
from faucet_tui.console.palette import Palette
from faucet_tui.console.widgets.drawing import quoted
from faucet_tui.console.widgets.picture import Picture
from faucet_tui.control.messages import RunSnapshot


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
            self._bar.draw(partial(words.draw_bar, standing))
            self._counts.draw(partial(words.draw_counts, standing, backfill is not None))
        outcome = words.outcome(worker, Palette.of(self.app)) if worker else ""
        tone = "bad" if outcome.startswith("✗") else "warn"
        self._outcome.display = bool(outcome)
        self._outcome.draw(lambda palette, _: quoted(outcome, getattr(palette, tone)))
