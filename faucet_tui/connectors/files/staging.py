"""Stages output that takes a file's place in one step, or not at all (rule 10)."""

import fcntl
import os
import secrets
from contextlib import suppress
from pathlib import Path

from faucet_tui.core.errors import FaucetError
from faucet_tui.core.files import explain_write_error, make_folder, swap_in

_PREFIX, _SUFFIX = ".faucet-", ".staged"


def is_stream(path: Path) -> bool:
    """Says whether `path` is a device, a pipe or one of the process's own descriptors."""
    # /dev/stdout may lead to a regular file, which the shell holds open.
    if path.absolute().parent in (Path("/dev"), Path("/dev/fd"), Path("/proc/self/fd")):
        return path.exists() and not path.is_dir()
    return path.exists() and not path.is_file() and not path.is_dir()


def make_room(target: Path) -> Path:
    """Creates the folder for an output file. Returns where the file really is, past any symlink."""
    real = Path(os.path.realpath(target))
    if real.is_symlink():
        raise FaucetError(f"{target} is a symlink that leads back to itself; fix or remove it")
    if real.is_dir():
        raise FaucetError(f"{target} is a folder; give the path of a file")
    try:
        make_folder(real.parent)
    except (FileExistsError, NotADirectoryError):
        raise FaucetError(
            f"cannot write {target}: one of its folders is a file; choose another path"
        ) from None
    return real


def write_error(target: Path | str, error: OSError) -> FaucetError:
    return FaucetError(f"cannot write {target}: {explain_write_error(error)}")


class Staging:
    """Owns a private file, `path`, beside the target. Write to it, close it, then publish or discard it.

    A device or a pipe cannot be replaced, so there `path` is the target itself.
    """

    def __init__(self, target: Path) -> None:
        self.path = self._target = target
        self._descriptor: int | None = None
        try:
            if not is_stream(target):
                self._target = make_room(target)
                _clear_leftovers(self._target.parent)
                self.path, self._descriptor = _claim(self._target)
        except OSError as error:
            raise write_error(target, error) from None

    def publish(self) -> None:
        if self._descriptor is None:
            return
        try:
            os.fsync(self._descriptor)
            swap_in(self.path, self._target)
        except OSError as error:
            raise write_error(self._target, error) from None
        self.discard()

    def discard(self) -> None:
        """Does nothing once published or discarded."""
        if self._descriptor is not None:
            descriptor, self._descriptor = self._descriptor, None
            with suppress(OSError):
                self.path.unlink()
            os.close(descriptor)


def _claim(target: Path) -> tuple[Path, int]:
    """Creates a file that is locked for as long as this process lives, which tells it from a leftover."""
    # Private until it takes the old file's permissions, which may be narrower than the default.
    mode = 0o600 if target.exists() else 0o666
    while True:
        path = target.with_name(f"{_PREFIX}{secrets.token_hex(8)}{_SUFFIX}")
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode)
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        # Until it was locked, another process could take it for a leftover.
        if path.exists():
            return path, descriptor
        os.close(descriptor)


def _clear_leftovers(folder: Path) -> None:
    for path in folder.glob(f"{_PREFIX}*{_SUFFIX}"):
        with suppress(OSError), path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            path.unlink()
