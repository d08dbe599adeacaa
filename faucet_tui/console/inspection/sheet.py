"""The frame that preview, doctor and the effective config open in."""

import time
from collections.abc import Awaitable, Callable
from typing import ClassVar, TypeVar

from rich.text import Text
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.screen import ModalScreen

from faucet_tui.config.loader import ConfigText
from faucet_tui.console.dialogs import Dialog
from faucet_tui.console.palette import Palette
from faucet_tui.console.widgets.drawing import quoted, stack
from faucet_tui.console.widgets.text_view import Pane
from faucet_tui.core.durations import format_timer
from faucet_tui.core.errors import FaucetError, explain

Answer = TypeVar("Answer")


class Sheet(ModalScreen[str | None]):
    """Gives the app's action that was asked for on leaving, if any. Leaving cancels what it waits for."""

    DEFAULT_CSS = """
    Sheet {
        align: center middle; background: $background 55%;
        & > Dialog { width: 100%; margin-top: 1; padding: 0 1; }
        #said, #said:focus { border: none; padding: 0; margin: 1; max-height: 70vh; }
        &.-short #said { margin: 0; max-height: 50vh; }
    }
    """
    VERTICAL_BREAKPOINTS = [(0, "-short"), (20, "-tall")]  # noqa: RUF012
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape,q", "dismiss(None)", "Close"),
        Binding("f5", "dismiss('preview')", "Preview", id="app.preview"),
        Binding("f6", "dismiss('doctor')", "Doctor", id="app.doctor"),
        Binding("f7", "dismiss('effective')", "Effective config", id="app.effective"),
        Binding("ctrl+r", "dismiss('run')", "Run", id="app.run"),
    ]

    def __init__(self, title: str, loaded: ConfigText) -> None:
        super().__init__()
        self.loaded = loaded
        self.frame = Dialog(title, "esc close")
        self.said = Pane(id="said")
        """Shown in place of the answer: the wait for it, or why there is none."""

    def offer(self, *keys: str) -> None:
        """The last hints are kept on a narrow screen."""
        hints = list(keys)
        while len(hints) > 1 and len(" · ".join(hints)) > self.app.size.width - 6:
            del hints[0]
        self.frame.border_subtitle = Content(" · ".join(hints))

    async def wait_for(self, doing: str, answer: Callable[[], Awaitable[Answer]]) -> Answer | None:
        """None if it failed, which is then on the screen in full."""
        started = time.monotonic()

        def waiting(palette: Palette, _: int) -> Text:
            timer = format_timer(time.monotonic() - started)
            return Text.assemble(("◌ ", palette.info), (doing, palette.text), (f"  {timer}", palette.muted))

        self.said.display = True
        self.said.draw("", waiting)
        self.offer("esc cancel")
        ticks = self.set_interval(0.25, lambda: self.said.draw("", waiting))
        try:
            answered = await answer()
        except (FaucetError, OSError) as error:
            self._show_failure(explain(error))
            return None
        finally:
            ticks.stop()
        self.said.display = False
        return answered

    def _show_failure(self, reason: str) -> None:
        self.said.draw(
            "", lambda palette, _: stack([Text("✗ It failed", palette.bad), quoted(reason, palette.text)])
        )
        if self.focused is None or not self.focused.display:
            self.said.focus()
