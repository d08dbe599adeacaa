"""Keeps a draft of unsaved edits, and offers one that an earlier console left."""

import asyncio
import time
from contextlib import suppress
from datetime import datetime
from difflib import SequenceMatcher
from pathlib import Path

from faucet_tui.console.config.buffer import Buffer
from faucet_tui.console.config.drafts import DraftStore, Left, digest
from faucet_tui.console.config.editor import Editor
from faucet_tui.console.config.spelling import Spelling
from faucet_tui.console.dialogs import Ask
from faucet_tui.console.widgets.hints import key_for
from faucet_tui.core.errors import explain
from faucet_tui.core.text import counted

_EVERY_S = 0.5
_CHOICES = (
    ("restore", "Restore the draft\nIt goes into the editor. The file changes only when you save."),
    ("later", "Not now\nIt is offered again next time."),
    ("discard", "Discard the draft\nIts edits are lost."),
)


class Recovery:
    def __init__(self, path: Path, editor: Editor, buffer: Buffer) -> None:
        self._name = path.name
        self._editor = editor
        self._buffer = buffer
        self._store = DraftStore(path)
        self._stale = asyncio.Event()
        self._failing = False
        self._given_up: str | None = None

    def changed(self) -> None:
        self._stale.set()

    def discard(self) -> None:
        """The user is leaving without these edits. Any further edit is kept again."""
        self._given_up = self._editor.text
        self._stale.set()

    def store_last(self) -> None:
        """Blocks, and is safe on any thread: for when the console is ending."""
        with suppress(OSError):
            self._keep(last=True)

    async def follow(self) -> None:
        while True:
            await self._stale.wait()
            self._stale.clear()
            await self._stored()
            await asyncio.sleep(_EVERY_S)

    async def offer(self) -> None:
        """Asks the user, so it runs in a worker."""
        try:
            if await asyncio.to_thread(self._store.edited_elsewhere):
                self._editor.notify(f"Another console has unsaved edits to {self._name}.", severity="warning")
            for left in await asyncio.to_thread(self._store.left_behind):
                if not await self._settle(left):
                    return
        except OSError as error:
            self._editor.notify(explain(error), title="Cannot look for drafts", severity="warning")

    async def _settle(self, left: Left) -> bool:
        """Whether it is out of the way, so that an older one can be offered."""
        base = self._buffer.base
        answer: str | None = "discard"
        if left.draft.text != base:
            body = await asyncio.to_thread(_described, left, self._name, base)
            answer = await self._editor.app.push_screen_wait(Ask("Restore unsaved edits?", body, _CHOICES))
        if answer == "restore":
            self._editor.read_only = False
            self._editor.show_text(Spelling(left.draft.text).editable)
        if answer == "discard" or (answer == "restore" and await self._stored()):
            await asyncio.to_thread(left.remove)
        return answer == "discard"

    async def _stored(self) -> bool:
        try:
            await asyncio.to_thread(self._keep)
        except OSError as error:
            if not self._failing:
                save = key_for(self._editor.app, "app.save")
                message = f"{explain(error)}. Unsaved edits would not survive a crash; {save} saves them."
                self._editor.notify(message, title="No draft is being kept", severity="warning")
            self._failing = True
        else:
            self._failing = False
        return not self._failing

    def _keep(self, *, last: bool = False) -> None:
        text, buffer = self._editor.text, self._buffer
        wanted = buffer.unsaved and text != self._given_up
        self._store.keep(buffer.spelling.restore(text) if wanted else None, buffer.base, last=last)


def _described(left: Left, name: str, base: str | None) -> str:
    draft = left.draft
    made = datetime.fromtimestamp(draft.made).astimezone()
    when = f"A draft of {name} was kept on {made:%Y-%m-%d at %H:%M}, {_age(time.time() - draft.made)}."
    if base is None:
        return f"{when}\n{'The file was never saved.' if draft.base is None else 'The file is gone since.'}"
    changes = SequenceMatcher(None, base.splitlines(), draft.text.splitlines()).get_opcodes()
    lines = sum(max(b - a, d - c) for kind, a, b, c, d in changes if kind != "equal")
    since = (
        "The file has not changed since."
        if draft.base == digest(base)
        else "The file has changed since: saving the draft would undo that change."
    )
    return f"{when}\nIt differs from the file in {counted(lines, 'line')}.\n{since}"


def _age(seconds: float) -> str:
    for unit, length in (("day", 86_400), ("hour", 3_600), ("minute", 60)):
        if seconds >= length:
            return f"{counted(int(seconds // length), unit)} ago"
    return "just now"
