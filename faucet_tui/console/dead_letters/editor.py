"""Defines the dialog in which a dead letter's payload is edited."""

from collections.abc import Awaitable, Callable
from typing import ClassVar

from rich.text import Text
from textual import work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.screen import ModalScreen
from textual.widgets import TextArea

from faucet_tui.console.dead_letters.views import payload_text
from faucet_tui.console.dialogs import ChoiceDialog, Dialog
from faucet_tui.console.palette import Palette, key_for
from faucet_tui.console.widgets.drawing import data_text
from faucet_tui.console.widgets.text_view import TextView
from faucet_tui.control.dead_letters import DeadLetter, parse_payload
from faucet_tui.core.errors import FaucetError, explain
from faucet_tui.core.text import printable, shorten


def _escapes(text: str) -> dict[str, str]:
    """Gives JSON's escape for each control character in the text, which a terminal must not receive."""
    return {each: f"\\u{ord(each):04x}" for each in set(text) if printable(each, keep="\n\t") != each}


class PayloadEditor(ModalScreen[bool]):
    """Returns whether an edit was saved. It stays open, with the text, until `save` has accepted it."""

    DEFAULT_CSS = """
    PayloadEditor {
        align: center middle; background: $background 55%;
        Dialog { width: 110; height: 90%; max-height: 40; padding: 0 1; }
        TextView { height: auto; max-height: 4; }
        TextArea, TextArea:focus { height: 1fr; margin: 1 0; padding: 0; border: none; }
    }
    """
    AUTO_FOCUS = "TextArea"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("ctrl+s", "save", "Save", id="app.save"),
        Binding("escape", "cancel", "Cancel", priority=True),
    ]

    def __init__(self, dead_letter: DeadLetter, save: Callable[[str], Awaitable[object]]) -> None:
        super().__init__()
        self._dead_letter, self._save = dead_letter, save
        text = payload_text(dead_letter.payload, pretty=True)
        self._escapes = _escapes(text)
        self._initial = text.translate(str.maketrans(self._escapes))
        self._text = TextArea(self._initial, show_line_numbers=True)
        self._error, self._status = TextView(), TextView()

    def compose(self) -> ComposeResult:
        keys = f"{key_for(self.app, 'app.save')} save · esc cancel"
        with Dialog(f"Edit dead letter {self._dead_letter.id}", keys):
            yield from (self._error, self._text, self._status)

    def on_mount(self) -> None:
        error = self._dead_letter.replay_error or self._dead_letter.error
        self._error.draw(lambda palette, _: data_text(error, palette.warn))
        self._check()

    def on_text_area_changed(self, event: TextArea.Changed) -> None:
        event.stop()
        self._check()

    @property
    def _is_json(self) -> bool:
        return self._dead_letter.payload_form != "text" or self._text.text.strip()[:1] in ("{", "")

    def _check(self) -> bool:
        """Shows whether the text is valid. Text that is not meant as JSON is checked when it is saved."""
        if not self._is_json:
            self._say("Undecoded text: fix the CSV row, or write the record as a JSON object.", "muted")
            return True
        try:
            parse_payload(self._text.text)
        except FaucetError as error:
            self._say(f"✗ {explain(error)}", "bad")
            return False
        self._say("✓ Valid JSON. Saving keeps the original, and sends nothing.", "good")
        return True

    def _say(self, message: str, tone: str) -> None:
        def draw(palette: Palette, width: int) -> Text:
            return data_text(shorten(message, 4 * width), getattr(palette, tone))

        self._status.draw(draw)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        return not (action in ("save", "cancel") and self._text.read_only)

    def action_save(self) -> None:
        if self._check():
            self._text.read_only = True
            self._say("◌ Saving", "info")
            self._store()

    @work
    async def _store(self) -> None:
        text = self._text.text
        for character, escape in () if self._is_json else self._escapes.items():
            text = text.replace(escape, character)
        try:
            await self._save(text)
        except (FaucetError, OSError) as error:
            self._text.read_only = False
            self._say(f"✗ {explain(error)}", "bad")
        else:
            self.dismiss(True)

    def action_cancel(self) -> None:
        def answered(choice: str | None) -> None:
            if choice == "drop":
                self.dismiss(False)

        if self._text.text == self._initial:
            self.dismiss(False)
        else:
            choices = [("keep", "Keep editing"), ("drop", "Drop the changes")]
            self.app.push_screen(ChoiceDialog("Drop this edit?", "It has not been saved.", choices), answered)
