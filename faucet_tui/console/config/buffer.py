"""Keeps the editor and the file on disk in step, and never discards either one's text without asking."""

import asyncio
import os
import shlex
import shutil
import signal
import subprocess
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from textual.app import App, SuspendNotSupported
from watchfiles import awatch

from faucet_tui.config.syntax.parser import read_text
from faucet_tui.console.config.editor import Editor, Spelling
from faucet_tui.console.dialogs import Ask
from faucet_tui.console.palette import key_for
from faucet_tui.core.errors import FaucetError, explain
from faucet_tui.core.files import write_atomically

_RECHECK_S = 2

_RELOAD = ("reload", "Load the file from disk\nYour edits leave the editor; ctrl+z brings them back.")


@dataclass(frozen=True, slots=True)
class OnDisk:
    text: str | None = None
    trouble: str | None = None
    """Why a file that exists has no `text`."""

    @property
    def missing(self) -> bool:
        return self.text is None and self.trouble is None


def read_disk(path: Path) -> OnDisk:
    try:
        return OnDisk(read_text(path)) if path.exists() else OnDisk()
    except (FaucetError, OSError) as error:
        return OnDisk(trouble=explain(error))


def edition_of(path: Path) -> object:
    """It differs once the file has changed, come or gone."""
    with suppress(OSError):
        status = path.stat()
        return status.st_ino, status.st_ctime_ns, status.st_size
    return None


def is_protected(path: Path) -> bool:
    """Saving swaps in a new file, which the old one's permissions would not prevent."""
    return os.access(path, os.F_OK) and not os.access(path, os.W_OK)


async def possible_changes(path: Path) -> AsyncIterator[None]:
    """Yields whenever the file may have changed, and every few seconds for what sends no event."""
    while True:
        # Folders are watched because most editors save by renaming, which ends a watch on the file.
        folders = {path.parent, Path(await asyncio.to_thread(os.path.realpath, path)).parent}
        with suppress(OSError, RuntimeError):
            async for _ in awatch(
                *folders,
                watch_filter=None,
                recursive=False,
                debounce=400,
                step=100,
                rust_timeout=_RECHECK_S * 1000,
                yield_on_timeout=True,
            ):
                yield
        # The folder is gone, or the system has no watch to spare.
        yield
        await asyncio.sleep(_RECHECK_S)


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


def editor_command() -> list[str]:
    """Blocks. Raises FaucetError unless $VISUAL or $EDITOR names a program that exists."""
    name = next((name for name in ("VISUAL", "EDITOR") if os.environ.get(name, "").strip()), None)
    if name is None:
        raise FaucetError("Neither $VISUAL nor $EDITOR is set. Set one and reopen, as in: export EDITOR=vi")
    try:
        command = shlex.split(os.environ[name])
    except ValueError as error:
        raise FaucetError(f"${name} is not a command: {str(error).lower()}. Check its quotes.") from None
    if shutil.which(command[0]) is None:
        raise FaucetError(f"${name} names {command[0]!r}, which is not a program on your PATH.")
    return command


def run_editor(app: App[Any], command: list[str], path: Path) -> None:
    """Holds the event loop on purpose: nothing may draw while another program has the terminal."""
    # ctrl+c there reaches the console too.
    interrupt = signal.signal(signal.SIGINT, lambda *_: None)
    try:
        with app.suspend():
            trouble = _run([*command, str(path.absolute())])
    except SuspendNotSupported:
        trouble = "This terminal cannot be handed to another program."
    finally:
        signal.signal(signal.SIGINT, interrupt)
    if trouble:
        raise FaucetError(trouble)


def _run(command: list[str]) -> str | None:
    """What went wrong. Raised inside `suspend`, it would leave the console suspended."""
    try:
        status = subprocess.run(command, check=False).returncode
    except OSError as error:
        return f"{command[0]} did not start: {explain(error)}"
    return f"{command[0]} ended with status {status}." if status else None
