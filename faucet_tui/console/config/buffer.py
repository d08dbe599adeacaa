"""Keeps the editor and the file in step, and never gives up either one's text unasked."""

import asyncio
from collections.abc import Callable
from pathlib import Path

from faucet_tui.console.config.disk import OnDisk, is_protected, read_disk
from faucet_tui.console.config.editor import Editor
from faucet_tui.console.config.spelling import Spelling
from faucet_tui.console.dialogs import Ask
from faucet_tui.console.widgets.hints import key_for
from faucet_tui.core.errors import explain
from faucet_tui.core.files import write_atomically

_RELOAD = ("reload", "Load the file from disk\nYour edits leave the editor; ctrl+z brings them back.")


class Buffer:
    """Its coroutines may ask the user, so they run in a worker."""

    def __init__(self, path: Path, editor: Editor, changed: Callable[[], None]) -> None:
        self._path = path
        self._editor = editor
        self._changed = changed
        self._turn = asyncio.Lock()
        self._base = OnDisk()
        """The version that the editor's text started from."""
        self._seen: OnDisk | None = None
        """The latest version on disk."""
        self.spelling = Spelling("")

    @property
    def unsaved(self) -> bool:
        return self._edited or (self._base.text is not None and self._seen != self._base)

    @property
    def base(self) -> str | None:
        """The file's text that the editor's started from."""
        return self._base.text

    @property
    def unreadable(self) -> str | None:
        """Why the editor has nothing of a file that exists."""
        return self._seen.trouble if self._seen and self._editor.read_only else None

    @property
    def notice(self) -> str | None:
        """How the file differs from the one that was opened."""
        seen, name, save = self._seen, self._path.name, key_for(self._editor.app, "app.save")
        if seen is None:
            return None
        if seen.trouble:
            return seen.trouble
        if seen.missing:
            gone = "does not exist yet" if self._base.missing else "was deleted from disk"
            return f"{name} {gone}. {save} writes it."
        return None if seen == self._base else f"{name} has changed on disk. {save} asks which text to keep."

    async def sync(self) -> None:
        """Take up what is on disk now."""
        async with self._turn:
            disk = await asyncio.to_thread(read_disk, self._path)
            if disk == self._seen:
                return
            opening, self._seen = self._seen is None, disk
            if disk.text is None:
                self._editor.read_only = bool(disk.trouble) and self._base.missing and not self._edited
            elif disk != self._base and await self._may_reload(disk.text):
                self._load(disk)
                if not opening:
                    self._editor.notify(f"Reloaded {self._path.name}: it changed on disk.")
            self._changed()

    async def save(self) -> bool:
        """Whether the file now holds the editor's text."""
        async with self._turn:
            try:
                return await self._save()
            except OSError as error:
                reason = error.strerror or explain(error)
                message = f"{self._path}: {reason}. Your edits are still in the editor."
                self._editor.notify(message, title="Not saved", severity="error")
                return False
            finally:
                self._changed()

    @property
    def _edited(self) -> bool:
        return self._editor.text != self.spelling.editable

    async def _save(self) -> bool:
        if self._editor.read_only:
            self._editor.notify(self.unreadable or "The file is still being read.", title="Not saved")
            return False
        self._seen = disk = await asyncio.to_thread(read_disk, self._path)
        if disk == self._base and disk.text is not None and not self._edited:
            return True
        if question := await self._question_before_writing(disk):
            answer = await self._editor.app.push_screen_wait(question)
            if answer == "reload":
                self._load(disk)
            if answer != "write":
                return False
            if await asyncio.to_thread(read_disk, self._path) != disk:
                return await self._save()
        text = await asyncio.to_thread(self.spelling.restore, self._editor.text)
        await asyncio.to_thread(write_atomically, self._path, text.encode())
        self._seen = self._base = OnDisk(text)
        self.spelling = Spelling(text)
        return True

    async def _question_before_writing(self, disk: OnDisk) -> Ask | None:
        name, cancel = self._path.name, ("cancel", "Do not save")
        overwrite = ("write", "Overwrite it\nWhat is on disk now is lost.")
        if disk.trouble:
            return Ask("The file cannot be read", disk.trouble, [cancel, overwrite])
        if disk.missing and not self._base.missing:
            body = f"{name} was deleted or moved since you opened it."
            return Ask("The file is gone", body, [("write", "Write it again"), cancel])
        if disk != self._base:
            body = f"Something else changed {name} since you opened it."
            return Ask("The file changed on disk", body, [cancel, overwrite, _RELOAD])
        if await asyncio.to_thread(is_protected, self._path):
            return Ask(
                "The file is read-only", f"{name} is not writable.", [cancel, ("write", "Save anyway")]
            )
        return None

    async def _may_reload(self, text: str) -> bool:
        if not self._edited or Spelling(text).editable == self._editor.text:
            return True
        keep = ("keep", "Keep my edits\nThe file stays as it is, and saving asks first.")
        body = f"Something else changed {self._path.name}, and you have unsaved edits."
        question = Ask("The file changed on disk", body, [keep, _RELOAD])
        return await self._editor.app.push_screen_wait(question) == "reload"

    def _load(self, disk: OnDisk) -> None:
        self._base = disk
        self.spelling = Spelling(disk.text or "")
        self._editor.read_only = False
        self._editor.show_text(self.spelling.editable)
