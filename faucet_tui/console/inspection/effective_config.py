"""Shows a config with every default and token resolved, and how it differs from the live run's."""

from collections.abc import Callable, Iterator, Sequence
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from faucet_tui.config.loader import Config
from faucet_tui.console.config_checks import drift
from faucet_tui.console.escaping import sanitize
from faucet_tui.console.inspection.modal import InspectionModal
from faucet_tui.console.palette import Palette, key_for
from faucet_tui.console.widgets.yaml import WrappedLineView, highlighted
from faucet_tui.control.messages import RunSnapshot
from faucet_tui.core.text import counted

_POLL_S = 0.5


class EffectiveConfigModal(InspectionModal):
    DEFAULT_CSS = """
    EffectiveConfigModal {
        & > Dialog { height: 1fr; max-width: 100; }
        WrappedLineView, WrappedLineView:focus { border: none; height: 1fr; }
    }
    """
    AUTO_FOCUS = "WrappedLineView"
    BINDINGS: ClassVar[list[BindingType]] = [Binding("f7", "dismiss(None)", "Close", id="app.effective")]

    def __init__(self, config: Config, yaml: str, live: Callable[[], Sequence[RunSnapshot]]) -> None:
        super().__init__("Effective config", config)
        self._config = config
        self._yaml, self._live = yaml, live
        self._runs: Sequence[RunSnapshot] = ()
        self._page = WrappedLineView()

    def compose(self) -> ComposeResult:
        with self.frame:
            yield self._page

    def on_mount(self) -> None:
        self._show()
        self.set_interval(_POLL_S, self._follow_runs)

    def _follow_runs(self) -> None:
        if [(run.id, run.config) for run in self._live()] != [(run.id, run.config) for run in self._runs]:
            self._show()

    def _show(self) -> None:
        self._runs = self._live()
        key = key_for(self.app, "app.run")
        restart = [f"{key} drain and restart"] if any(run.kind == "run" for run in self._runs) else []
        self.show_hints("↑↓ scroll", *restart, "esc close")
        self._page.draw(self._lines)

    def _lines(self, palette: Palette) -> Iterator[Text]:
        for run in self._runs:
            yield from _draw_drift(run, self._config, palette)
            yield Text()
        yield from highlighted(self._yaml, palette, dimmed="# default")


def _draw_drift(run: RunSnapshot, config: Config, palette: Palette) -> Iterator[Text]:
    name = f"the live {run.kind} (pid {run.pid})"
    if not run.config:
        yield Text(f"? The config that {name} started with is unknown.", palette.muted)
    elif differences := drift(run, config):
        yield Text(f"≠ {counted(len(differences), 'change')} since {name} started", palette.warn)
        for difference in differences:
            line = Text(f"  {sanitize(difference)}", palette.text)
            line.highlight_regex(r"^.*?: ", palette.accent)
            line.highlight_words([" → "], palette.warn)
            yield line
    else:
        yield Text(f"✓ The same as {name} started with. Secrets are not compared.", palette.good)
