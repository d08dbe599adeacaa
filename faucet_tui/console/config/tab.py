"""The Config tab: validates what is typed, and shows the outcome."""

import asyncio
from dataclasses import dataclass
from pathlib import Path

from textual.app import ComposeResult
from textual.containers import Horizontal, Vertical
from textual.content import Content
from textual.events import Resize
from textual.message import Message
from textual.widgets import OptionList, Static

from faucet_tui.config.diagnostics import Diagnostic
from faucet_tui.config.loading import Loaded, load_config
from faucet_tui.console.config.buffer import Buffer
from faucet_tui.console.config.editor import Editor
from faucet_tui.console.config.problems import Problems
from faucet_tui.console.config.spelling import Spelling
from faucet_tui.console.config.summary import Note, Summary, summarise
from faucet_tui.console.literal import literal
from faucet_tui.core.errors import explain

_TYPING_PAUSE_S = 0.1
_NARROWEST_WITH_SUMMARY = 100


class ConfigTab(Vertical):
    DEFAULT_CSS = """
    ConfigTab {
        & > #notice { display: none; padding: 0 1; max-height: 4; color: $warning; background: $warning 12%; }
        & > Horizontal { height: 1fr; }
        &.-short Editor, &.-short Problems { border: none; }
    }
    """

    class Changed(Message):
        """The text, or the file behind it, is different."""

    @dataclass
    class Validated(Message):
        loaded: Loaded

    def __init__(self, path: Path) -> None:
        super().__init__()
        self.path = path
        self.editor = Editor()
        self.problems = Problems(path)
        self.summary = Summary()
        self.buffer = Buffer(path, self.editor, self._changed)
        self.loaded: Loaded | None = None
        self._notice = Static(id="notice")
        self._stale = asyncio.Event()

    def compose(self) -> ComposeResult:
        yield self._notice
        yield Horizontal(self.editor, self.summary)
        yield self.problems

    def on_mount(self) -> None:
        self.run_worker(self.buffer.follow())
        self.run_worker(self._validate_as_typed())

    def on_resize(self, event: Resize) -> None:
        self.set_class(event.size.height < 14, "-short")
        self.summary.display = event.size.width >= _NARROWEST_WITH_SUMMARY

    def on_text_area_changed(self) -> None:
        self._changed()

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        self._jump(self.problems.listed[event.option_index])

    def focus_main(self) -> None:
        self.editor.focus()

    def show_problem(self, *, first: bool = False) -> None:
        """Put the cursor on the first problem of the list, or on the one after the last shown."""
        if listed := self.problems.listed:
            shown = self.problems.highlighted
            self.problems.highlighted = at = 0 if first or shown is None else (shown + 1) % len(listed)
            self._jump(listed[at])

    async def validate(self) -> Loaded:
        """Judge the editor's text now. The outcome is shown unless more was typed meanwhile."""
        text = self.editor.text
        loaded, notes = await asyncio.to_thread(_judge, self.path, self.buffer.spelling, text)
        if text == self.editor.text:
            self._show(loaded, notes)
        return loaded

    async def _validate_as_typed(self) -> None:
        while True:
            await self._stale.wait()
            while self._stale.is_set():
                self._stale.clear()
                await asyncio.sleep(_TYPING_PAUSE_S)
            await self.validate()

    def _changed(self) -> None:
        notice = self.buffer.notice
        if notice:
            self._notice.update(Content(f"! {literal(notice)}"))
        self._notice.display = bool(notice)
        self._stale.set()
        self.post_message(self.Changed())

    def _show(self, loaded: Loaded, notes: list[Note]) -> None:
        self.loaded = loaded
        diagnostics = [] if self.buffer.unreadable else loaded.diagnostics
        self.problems.show(diagnostics)
        self.editor.mark([each for each in diagnostics if self.problems.is_here(each)])
        self.summary.set_class(not loaded.valid, "-stale")
        if loaded.valid:
            self.summary.show(loaded.name, notes)
        self.post_message(self.Validated(loaded))

    def _jump(self, diagnostic: Diagnostic) -> None:
        if self.problems.is_here(diagnostic):
            self.editor.move_cursor((diagnostic.line - 1, diagnostic.column - 1), center=True)
        self.editor.focus()


def _judge(path: Path, spelling: Spelling, text: str) -> tuple[Loaded, list[Note]]:
    exact = spelling.restore(text)
    try:
        loaded = load_config(path, exact)
        return loaded, summarise(loaded) if loaded.valid else []
    except Exception as error:
        # Other packages' connectors run here too, and a fault in one must not cost the unsaved edits.
        message = f"this config could not be checked: {explain(error)}"
        return Loaded(path, exact, [Diagnostic("error", "internal", str(path), 1, 1, 1, 1, "", message)]), []
