"""Saves drafts of unsaved edits, and offers to restore one that an earlier console left."""

import asyncio
import hashlib
import logging
import os
import secrets
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from difflib import SequenceMatcher
from pathlib import Path
from typing import Literal

import msgspec

from faucet_tui.console.config.buffer import Buffer
from faucet_tui.console.config.editor import Editor, TextFormat
from faucet_tui.console.dialogs import ChoiceDialog
from faucet_tui.console.palette import key_for
from faucet_tui.core.errors import explain
from faucet_tui.core.files import write_atomically
from faucet_tui.core.folders import state_folder
from faucet_tui.core.locks import FileLock, is_held
from faucet_tui.core.text import counted

_log = logging.getLogger(__name__)


_AUTOSAVE_S = 0.5
_CHOICES = (
    ("restore", "Restore the draft\nIt goes into the editor. The file changes only when you save."),
    ("later", "Not now\nIt is offered again next time."),
    ("discard", "Discard the draft\nIts edits are lost."),
)


class Draft(msgspec.Struct, frozen=True):
    version: Literal[1]
    made: float
    base: str | None
    """The digest of the file's text that the edits started from."""
    text: str


@dataclass(frozen=True, slots=True)
class OrphanedDraft:
    """Holds a draft that no console is editing."""

    file: Path
    draft: Draft

    def remove(self) -> None:
        _remove(self.file)


def digest(text: str | None) -> str | None:
    return None if text is None else hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()


class DraftStore:
    """Stores unsaved text where only its owner can read it. Every method blocks.

    Each console has its own file and holds a lock beside it, so a draft whose lock is free is an orphan.
    """

    def __init__(self, config: Path) -> None:
        self._config = config
        self._folder = state_folder() / "drafts"
        self._lock = threading.Lock()
        self._own: tuple[Path, FileLock] | None = None
        self._closed = False

    def save(self, text: str | None, base: str | None = None, *, final: bool = False) -> None:
        """Stores this console's draft, or removes it if `text` is None. Calls after `final` do nothing."""
        with self._lock:
            if self._closed:
                return
            self._closed = final
            if text is not None:
                self._own = self._own or self._claim()
                draft = Draft(1, time.time(), digest(base), text)
                write_atomically(self._own[0], msgspec.json.encode(draft), mode=0o600)
            elif self._own:
                _remove(self._own[0])
            if self._own and (final or text is None):
                self._own[1].release()
                self._own = None

    def orphans(self) -> list[OrphanedDraft]:
        """Lists the orphaned drafts, newest first, skipping any that this version cannot read."""
        found = []
        for file in self._others(live=False):
            try:
                found.append(OrphanedDraft(file, msgspec.json.decode(file.read_bytes(), type=Draft)))
            except (OSError, ValueError, msgspec.MsgspecError) as error:
                _log.warning("the draft %s cannot be read: %s", file, error)
        return sorted(found, key=lambda each: -each.draft.made)

    def edited_elsewhere(self) -> bool:
        return bool(self._others(live=True))

    def _others(self, *, live: bool) -> list[Path]:
        files = self._folder.glob(f"{self._name()}-*.json")
        own = self._own[0] if self._own else None
        return [file for file in files if file != own and is_held(_lock_of(file)) == live]

    def _claim(self) -> tuple[Path, FileLock]:
        for folder in (self._folder.parent, self._folder):
            folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        self._folder.chmod(0o700)
        file = self._folder / f"{self._name()}-{secrets.token_hex(4)}.json"
        _lock_of(file).touch(0o600)
        return file, FileLock.wait_for(_lock_of(file))

    def _name(self) -> str:
        return hashlib.sha256(os.fsencode(os.path.realpath(self._config))).hexdigest()[:16]


def _lock_of(file: Path) -> Path:
    return file.with_suffix(".lock")


def _remove(file: Path) -> None:
    file.unlink(missing_ok=True)
    _lock_of(file).unlink(missing_ok=True)


class DraftRecovery:
    """Saves a draft as the user types, and offers to restore orphaned drafts."""

    def __init__(self, path: Path, editor: Editor, buffer: Buffer) -> None:
        self._name = path.name
        self._editor = editor
        self._buffer = buffer
        self._store = DraftStore(path)
        self._dirty = asyncio.Event()
        self._failing = False
        self._discarded_text: str | None = None

    def changed(self) -> None:
        self._dirty.set()

    def discard(self) -> None:
        """Drops the draft, because the user is leaving without saving. A further edit starts a new one."""
        self._discarded_text = self._editor.text
        self._dirty.set()

    def save_final(self) -> None:
        """Stores the draft as the console exits. It blocks, and is safe on any thread."""
        with suppress(OSError):
            self._save(final=True)

    async def autosave(self) -> None:
        while True:
            await self._dirty.wait()
            self._dirty.clear()
            await self._try_save()
            await asyncio.sleep(_AUTOSAVE_S)

    async def offer_restore(self) -> None:
        """Offers to restore each orphaned draft. It opens dialogs, so run it in a worker."""
        try:
            if await asyncio.to_thread(self._store.edited_elsewhere):
                self._editor.notify(f"Another console has unsaved edits to {self._name}.", severity="warning")
            for orphan in await asyncio.to_thread(self._store.orphans):
                if not await self._offer_one(orphan):
                    return
        except OSError as error:
            self._editor.notify(explain(error), title="Cannot look for drafts", severity="warning")

    async def _offer_one(self, orphan: OrphanedDraft) -> bool:
        """Offers one draft, and tells whether it was discarded, so that an older one can be offered."""
        base = self._buffer.base
        answer: str | None = "discard"
        if orphan.draft.text != base:
            body = await asyncio.to_thread(_describe, orphan, self._name, base)
            answer = await self._editor.app.push_screen_wait(
                ChoiceDialog("Restore unsaved edits?", body, _CHOICES)
            )
        if answer == "restore":
            self._editor.read_only = False
            self._editor.show_text(TextFormat(orphan.draft.text).editable)
        if answer == "discard" or (answer == "restore" and await self._try_save()):
            await asyncio.to_thread(orphan.remove)
        return answer == "discard"

    async def _try_save(self) -> bool:
        try:
            await asyncio.to_thread(self._save)
        except OSError as error:
            if not self._failing:
                save = key_for(self._editor.app, "app.save")
                message = f"{explain(error)}. Unsaved edits would not survive a crash; {save} saves them."
                self._editor.notify(message, title="Cannot save a draft", severity="warning")
            self._failing = True
        else:
            self._failing = False
        return not self._failing

    def _save(self, *, final: bool = False) -> None:
        text, buffer = self._editor.text, self._buffer
        wanted = buffer.unsaved and text != self._discarded_text
        self._store.save(buffer.text_format.restore(text) if wanted else None, buffer.base, final=final)


def _describe(orphan: OrphanedDraft, name: str, base: str | None) -> str:
    draft = orphan.draft
    made = datetime.fromtimestamp(draft.made).astimezone()
    when = f"A draft of {name} was saved on {made:%Y-%m-%d at %H:%M}, {_age(time.time() - draft.made)}."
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
