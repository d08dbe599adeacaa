"""Finds which files a `path` stands for."""

import glob
import os
import stat
import unicodedata
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from faucet_tui.core.errors import FaucetError
from faucet_tui.core.text import nearest


def as_saved(path: str) -> str:
    """Gives the path in the Unicode form that its file was saved under.

    An accent is one character or two, which look alike, and Linux tells file names apart by that.
    """
    if path.isascii():
        return path
    spellings = (path, unicodedata.normalize("NFC", path), unicodedata.normalize("NFD", path))
    return next((each for each in spellings if os.path.lexists(each) or matches(each)), path)


def is_glob(path: str) -> bool:
    """Says whether a path is a pattern. It is not if a file has this very name, brackets and all."""
    return glob.escape(path) != path and not os.path.lexists(path)


def matches(pattern: str) -> dict[str, os.stat_result]:
    """Lists the files that match, in order of name. Folders are skipped."""
    found = {}
    for path in sorted(glob.iglob(pattern, recursive=True)):  # noqa: PTH207 (keeps the path as written)
        status = status_of(path)
        if status is not None and stat.S_ISREG(status.st_mode):
            found[path] = status
    return found


def closed_folders(pattern: str) -> list[str]:
    """Lists the unreadable folders on the pattern's way, which a glob skips silently."""
    closed = set()
    for step in (Path(pattern), *Path(pattern).parents):
        folders = step if step.name == "**" else step.parent
        # To follow a plain name, a folder need not be listed.
        needed = os.X_OK if glob.escape(step.name) == step.name else os.R_OK | os.X_OK
        found = glob.iglob(f"{folders}/", recursive=True)  # noqa: PTH207
        closed |= {folder for folder in found if not os.access(folder, needed)}
    return sorted(closed)


def would_match(pattern: str, file: str) -> bool:
    """Says whether `file`, spelled canonically, is among those of `pattern` once it exists."""
    return _fits(Path(os.path.realpath(as_saved(pattern))).parts, Path(file).parts)


def _fits(pattern: Sequence[str], names: Sequence[str]) -> bool:
    if not pattern or not names:
        return not pattern and not names
    if pattern[0] == "**":
        return len(pattern) == 1 or _fits(pattern[1:], names) or _fits(pattern, names[1:])
    hidden = names[0].startswith(".") and not pattern[0].startswith(".")
    fits = names[0] == pattern[0] or (not hidden and fnmatchcase(names[0], pattern[0]))
    return fits and _fits(pattern[1:], names[1:])


def status_of(path: str) -> os.stat_result | None:
    try:
        return os.stat(path)  # noqa: PTH116 (runs for every file at every poll)
    except (FileNotFoundError, NotADirectoryError):
        return None


def one_file(path: str, *, may_be_absent: bool) -> dict[str, os.stat_result]:
    """Does as `matches`, for a path that is no pattern."""
    return {} if may_be_absent and not os.path.lexists(path) else {path: require_file(path)}


def require_file(path: str) -> os.stat_result:
    status = status_of(path)
    if status is None:
        folder = Path(path).parent
        close = nearest(Path(path).name, (entry.name for entry in folder.glob("*")))
        hint = f"did you mean {folder / close}?" if close else "check `path`"
        raise FaucetError(f"{path} does not exist{looked_in(path)}; {hint}")
    if stat.S_ISDIR(status.st_mode):
        raise FaucetError(f"{path} is a folder; to read the files in it, write {Path(path) / '*'}")
    if not stat.S_ISREG(status.st_mode):
        raise FaucetError(f"{path} is a pipe or a device; save its content to a file and read that")
    return status


def looked_in(path: str) -> str:
    return "" if Path(path).is_absolute() else f" in {Path.cwd()}"
