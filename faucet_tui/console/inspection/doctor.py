"""Whether a config's source, sink and state can be used, check by check."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import ClassVar

from rich.table import Table
from rich.text import Text
from textual import work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.widgets import OptionList

from faucet_tui.config.loader import Config
from faucet_tui.config.syntax.diagnostics import Diagnostic
from faucet_tui.console.inspection.sheet import Sheet
from faucet_tui.console.palette import Palette
from faucet_tui.console.widgets.drawing import quoted, stack
from faucet_tui.console.widgets.status_marks import Mark
from faucet_tui.console.widgets.text_view import Picture
from faucet_tui.control.inspection import Check, doctor
from faucet_tui.core.text import counted

_MARKS = {
    "failed": Mark("✗", "failed", "bad"),
    "warning": Mark("!", "warning", "warn"),
    "ok": Mark("✓", "ok", "good"),
}


class DoctorSheet(Sheet):
    DEFAULT_CSS = """
    DoctorSheet {
        & > Dialog { max-width: 100; }
        #verdict { margin: 1 1 0 1; }
        OptionList, OptionList:focus {
            height: auto; max-height: 70vh; margin: 1 0; padding: 0; border: none;
            background: transparent; background-tint: transparent;
        }
        OptionList > .option-list--option { padding: 0 1; }
        &.-short #verdict { margin: 0 1; }
        &.-short OptionList { margin: 0; max-height: 50vh; }
    }
    """
    AUTO_FOCUS = ""
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("f6", "examine", "Check again", id="app.doctor"),
        Binding("r", "examine", "Check again"),
    ]

    def __init__(
        self, loaded: Config, mark: Callable[[list[Diagnostic]], None], jump: Callable[[Diagnostic], None]
    ) -> None:
        super().__init__("Doctor", loaded)
        self._config = loaded
        self._mark, self._jump = mark, jump
        self._places: list[Diagnostic] = []
        self._verdict = Picture(id="verdict")
        self._list = OptionList()

    def compose(self) -> ComposeResult:
        with self.frame:
            yield from (self.said, self._verdict, self._list)

    def on_mount(self) -> None:
        self.action_examine()

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        event.stop()
        self.dismiss(None)
        self._jump(self._places[event.option_index])

    @work(exclusive=True)
    async def action_examine(self) -> None:
        self._verdict.display = self._list.display = False
        examine = partial(doctor, self._config.path, self._config.text, self._config.choices)
        checks = await self.wait_for("Trying the source, the sink and the state.", examine)
        self.offer(
            *(["enter go to its line"] if checks else []),
            f"{Palette.of(self.app).keys.hint('app.doctor', 'f6')} again",
            "esc close",
        )
        if checks is not None:
            self._places = await asyncio.to_thread(lambda: [_place(self._config, each) for each in checks])
            self._mark([at for each, at in zip(checks, self._places, strict=True) if each.outcome != "ok"])
            self._show(checks)

    def _show(self, checks: list[Check]) -> None:
        palette, longest = Palette.of(self.app), max((len(check.title) for check in checks), default=0)
        title_width = min(longest, 20) if self.size.width >= 70 else None
        self._verdict.display = self._list.display = True
        self._verdict.draw(partial(_draw_verdict, checks))
        self._list.set_options(_row(check, palette, title_width) for check in checks)
        worst_first = list(_MARKS)
        self._list.highlighted = min(
            range(len(checks)), key=lambda at: worst_first.index(checks[at].outcome), default=None
        )
        self._list.focus()
        self.call_after_refresh(self._list.scroll_to_highlight)


def _place(loaded: Config, check: Check) -> Diagnostic:
    message = f"doctor: {check.message or check.title}"
    return loaded.locate(check.keys, message, "error" if check.outcome == "failed" else "warning", "doctor")


def _draw_verdict(checks: list[Check], palette: Palette, _: int) -> Text:
    outcomes: list[str] = [check.outcome for check in checks]
    failed, warned, passed = (outcomes.count(outcome) for outcome in _MARKS)
    parts = [
        (failed, f"✗ {failed} failed", palette.bad),
        (warned, f"! {counted(warned, 'warning')}", palette.warn),
        (passed, f"✓ {passed} passed", palette.good),
    ]
    return Text("   ").join(Text(words, style) for count, words, style in parts if count)


def _row(check: Check, palette: Palette, title_width: int | None) -> Table:
    """Without a `title_width`, as on a narrow screen, the message goes under the title."""
    mark, message = (
        _MARKS[check.outcome],
        quoted(check.message, palette.muted if check.outcome == "ok" else palette.text),
    )
    row = Table.grid(padding=(0, 2 if title_width else 1))
    if title_width:
        for width in (9, 6, title_width, None):
            row.add_column(width=width, overflow="fold")
        row.add_row(
            mark.draw(palette), Text(check.part, palette.muted), quoted(check.title, palette.text), message
        )
    else:
        row.add_column(width=1)
        row.add_column(overflow="fold")
        title = quoted(f"{check.part}: {check.title}", palette.text)
        row.add_row(Text(mark.symbol, mark.style(palette)), stack([title, message]))
    return row
