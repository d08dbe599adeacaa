"""Unsaved text, stored where only its owner can read it. Everything here blocks.

Each console has a file of its own and holds a lock beside it, so a draft whose lock is free was left behind.
"""

import hashlib
import logging
import os
import secrets
import threading
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import msgspec

from faucet_tui.core.files import write_atomically
from faucet_tui.core.folders import state_folder
from faucet_tui.core.locks import FileLock, is_held

_log = logging.getLogger(__name__)


class Draft(msgspec.Struct, frozen=True):
    version: Literal[1]
    made: float
    base: str | None
    """The digest of the file's text that the edits started from."""
    text: str


@dataclass(frozen=True, slots=True)
class Left:
    """A draft that no console is working on."""

    file: Path
    draft: Draft

    def remove(self) -> None:
        _remove(self.file)


def digest(text: str | None) -> str | None:
    return None if text is None else hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()


class DraftStore:
    def __init__(self, config: Path) -> None:
        self._config = config
        self._folder = state_folder() / "drafts"
        self._turn = threading.Lock()
        self._own: tuple[Path, FileLock] | None = None
        self._closed = False

    def keep(self, text: str | None, base: str | None = None, *, last: bool = False) -> None:
        """Store this console's draft, or remove it if `text` is None. Nothing follows the `last`."""
        with self._turn:
            if self._closed:
                return
            self._closed = last
            if text is not None:
                self._own = self._own or self._claim()
                draft = Draft(1, time.time(), digest(base), text)
                write_atomically(self._own[0], msgspec.json.encode(draft), mode=0o600)
            elif self._own:
                _remove(self._own[0])
            if self._own and (last or text is None):
                self._own[1].release()
                self._own = None

    def left_behind(self) -> list[Left]:
        """Newest first. One that this version cannot read is left alone."""
        found = []
        for file in self._others(live=False):
            try:
                found.append(Left(file, msgspec.json.decode(file.read_bytes(), type=Draft)))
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
