"""The Config tab: validates what is typed, and shows the outcome."""

import asyncio
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Horizontal, Vertical
from textual.content import Content
from textual.events import Resize
from textual.message import Message
from textual.widgets import OptionList, Static

from faucet_tui.config.assist.help import Help, help_at
from faucet_tui.config.loader import LoadResult, load_config
from faucet_tui.config.resolve.choices import NO_CHOICES, Choices
from faucet_tui.config.syntax.diagnostics import Diagnostic
from faucet_tui.console.config.actions import bindings
from faucet_tui.console.config.buffer import Buffer, edition_of, editor_command, possible_changes, run_editor
from faucet_tui.console.config.debounce import Debouncer
from faucet_tui.console.config.drafts import Recovery
from faucet_tui.console.config.editor import Editor, Spelling
from faucet_tui.console.config.find_bar import FindBar
from faucet_tui.console.config.key_help import HelpLines, HelpPane
from faucet_tui.console.config.problems import Problems
from faucet_tui.console.config.suggestions import Suggestions
from faucet_tui.console.config.summary import Note, Summary, summarise
from faucet_tui.console.dialogs import Ask
from faucet_tui.console.escaping import literal
from faucet_tui.core.errors import FaucetError, explain
from faucet_tui.core.secrets import draft_scope

_NARROWEST_WITH_SIDE = 100


class ConfigTab(Vertical):
    DEFAULT_CSS = """
    ConfigTab {
        layers: default above;
        & > #notice { display: none; padding: 0 1; max-height: 4; color: $warning; background: $warning 12%; }
        & > #panes { height: 1fr; }
        & #side { width: 38; }
        &.-short Editor, &.-short Problems { border: none; }
        &.-narrow #side, &.-short HelpLines, &.-wide HelpLines { display: none; }
    }
    """
    BINDINGS: ClassVar[list[BindingType]] = bindings()

    class Changed(Message):
        """The text, the file behind it, or what the doctor found is different."""

    @dataclass
    class Validated(Message):
        loaded: LoadResult

    def __init__(self, path: Path, choices: Choices = NO_CHOICES) -> None:
        super().__init__()
        self.path = path
        self._choices = choices
        self.editor = Editor()
        self.problems = Problems(path)
        self.summary = Summary()
        self.suggestions = Suggestions(path, self.editor)
        self.buffer = Buffer(path, self.editor, self._changed)
        self.recovery = Recovery(path, self.editor, self.buffer)
        self.loaded: LoadResult | None = None
        self.opened = asyncio.Event()
        """Set once the file is read, and any draft was offered."""
        self._notice = Static(id="notice")
        self._bar = FindBar(self.editor)
        self._helps = (HelpPane(), HelpLines())
        self._explained: Help | None = None
        self._after_typing = Debouncer()
        self._after_moving = Debouncer()
        self._judged: str | None = None
        """The editor's text that the listed problems are about."""
        self._checks: tuple[str, list[Diagnostic]] = ("", [])
        """What the doctor found, and in which text."""

    def compose(self) -> ComposeResult:
        pane, lines = self._helps
        yield self._notice
        with Horizontal(id="panes"):
            yield Vertical(self.editor, self._bar, lines, self.problems)
            yield Vertical(pane, self.summary, id="side")
        yield self.suggestions

    def on_mount(self) -> None:
        for each in self._helps:
            each.show(None)
        self.run_worker(self._open())
        self.run_worker(self.recovery.follow())
        self.run_worker(self._after_typing.run(self.validate))
        self.run_worker(self._after_moving.run(self._explain))
        self.watch(self.editor, "has_focus", self.suggestions.close, init=False)

    async def on_unmount(self) -> None:
        await asyncio.to_thread(self.recovery.store_last)

    def on_resize(self, event: Resize) -> None:
        narrow = event.size.width < _NARROWEST_WITH_SIDE
        self.set_class(event.size.height < 14, "-short")
        self.set_class(narrow, "-narrow")
        self.set_class(not narrow, "-wide")
        self.suggestions.close()

    def on_text_area_changed(self) -> None:
        self._changed()

    def on_text_area_selection_changed(self) -> None:
        self.suggestions.cursor_moved()
        self._after_moving.restart(self.editor.text)

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        self.jump(self.problems.listed[event.option_index])

    def focus_main(self) -> None:
        self.screen.set_focus(self.editor)

    def current_text(self) -> str:
        """The editor's text as it would be saved."""
        return self.buffer.spelling.restore(self.editor.text)

    def mark_checks(self, diagnostics: list[Diagnostic]) -> None:
        """Show these with the other problems, until the text changes."""
        self._checks = (self.editor.text, diagnostics)
        self._list_problems()
        self.post_message(self.Changed())

    def show_problem(self, *, first: bool = False) -> None:
        """Put the cursor on the first problem of the list, or on the one after the last shown."""
        if listed := self.problems.listed:
            shown = self.problems.highlighted
            self.problems.highlighted = at = 0 if first or shown is None else (shown + 1) % len(listed)
            self.jump(listed[at])

    def jump(self, diagnostic: Diagnostic) -> None:
        """The cursor stays where it is for a problem in another file."""
        if self.problems.is_here(diagnostic):
            self.editor.move_cursor((diagnostic.line - 1, diagnostic.column - 1), center=True)
        self.editor.focus()

    async def validate(self) -> LoadResult:
        """Judge the editor's text now. The outcome is shown unless more was typed meanwhile."""
        text, spelling = self.editor.text, self.buffer.spelling
        loaded, notes = await asyncio.to_thread(self._judge, spelling, text)
        if text == self.editor.text:
            self._judged = text
            self._show(loaded, notes)
        return loaded

    async def action_suggest(self) -> None:
        self.screen.set_focus(self.editor)
        # After the editor has heard that it has the focus.
        self.editor.call_later(self.suggestions.ask)

    def action_find(self) -> None:
        self._bar.find()

    def action_go_to_line(self) -> None:
        self._bar.go_to_line()

    def action_fix(self) -> None:
        self.run_worker(self._fix())

    def action_edit_outside(self) -> None:
        self.run_worker(self._edit_outside())

    def _judge(self, spelling: Spelling, text: str) -> tuple[LoadResult, list[Note]]:
        return _judge(self.path, spelling.restore(text), self._choices)

    async def _open(self) -> None:
        others = await asyncio.to_thread(self._editions)
        await self.buffer.sync()
        # Starting to watch imports a library, which the text need not wait for.
        self.call_after_refresh(lambda: self.run_worker(self._follow(others)))
        await self.recovery.offer()
        self.opened.set()

    async def _follow(self, seen: dict[Path, object]) -> None:
        async for _ in possible_changes(self.path):
            await self.buffer.sync()
            now = await asyncio.to_thread(self._editions)
            # A file that is newly named counts too: it may have changed since it was read.
            if any(path not in seen or seen[path] != now[path] for path in now):
                if any(seen[path] != now[path] for path in seen.keys() & now):
                    self._checks = ("", [])
                await self.validate()
            seen = now

    def _editions(self) -> dict[Path, object]:
        """Of the other files that the config is made from."""
        paths = [self._choices.dotenv, *(self.loaded.referenced if self.loaded else ())]
        return {path: edition_of(path) for path in paths if path}

    async def _fix(self) -> None:
        text, (row, column) = self.editor.text, self.editor.cursor_location
        if self._judged != text:
            await self.validate()
        if self.editor.text != text:
            return
        problem = self.problems.to_fix(row + 1, column + 1)
        if problem and (file := problem.file_from(self.path)):
            self.notify(f"This problem is in {file}; fix it there.")
            return
        if problem is None or problem.fix is None:
            self.notify("This problem has no suggested fix." if problem else "There is no fix to apply.")
            return
        self.editor.apply(problem.fix)
        self.editor.focus()

    async def _edit_outside(self) -> None:
        try:
            command = await asyncio.to_thread(editor_command)
            if self.buffer.unsaved and not await self._saved_for(command[0]):
                return
            run_editor(self.app, command, self.path)
        except FaucetError as error:
            self.notify(str(error), title="Open in $EDITOR", severity="error")
        await self.buffer.sync()

    async def _saved_for(self, program: str) -> bool:
        body = f"{program} reads {self.path.name} from disk, and the editor's text is not saved."
        question = Ask("Save first?", body, [("save", "Save and open"), ("cancel", "Cancel")])
        return await self.app.push_screen_wait(question) == "save" and await self.buffer.save()

    async def _explain(self) -> None:
        text, index = self.editor.text, self.editor.cursor_index
        about = await asyncio.to_thread(help_at, text, index, self._choices)
        if about != self._explained:
            self._explained = about
            for each in self._helps:
                each.show(about)

    def _changed(self) -> None:
        notice = self.buffer.notice
        if notice:
            self._notice.update(Content(f"! {literal(notice)}"))
        self._notice.display = bool(notice)
        if self._checks[0] != self.editor.text:
            self._checks = ("", [])
        self._after_typing.restart(self.editor.text)
        self._after_moving.restart(self.editor.text)
        self.recovery.changed()
        self.post_message(self.Changed())

    def _show(self, loaded: LoadResult, notes: list[Note]) -> None:
        self.loaded = loaded
        self._list_problems()
        self.summary.set_class(not loaded.valid, "-stale")
        if loaded.config:
            self.summary.show(loaded.config.name, notes)
        self.post_message(self.Validated(loaded))

    def _list_problems(self) -> None:
        found = self.loaded.diagnostics if self.loaded and not self.buffer.unreadable else []
        diagnostics = [*found, *self._checks[1]]
        self.problems.show(diagnostics)
        self.editor.mark([each for each in diagnostics if self.problems.is_here(each)])


def _judge(path: Path, exact: str, choices: Choices) -> tuple[LoadResult, list[Note]]:
    try:
        with draft_scope():
            loaded = load_config(path, exact, choices)
            return loaded, summarise(loaded.config) if loaded.config else []
    except Exception as error:
        # Other packages' connectors run here too, and a fault in one must not cost the unsaved edits.
        message = f"this config could not be checked: {explain(error)}"
        return LoadResult(
            path, exact, [Diagnostic("error", "internal", str(path), 1, 1, 1, 1, "", message)]
        ), []
