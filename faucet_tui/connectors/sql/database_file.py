"""The file of a database that has no server."""

from pathlib import Path

from faucet_tui.core.errors import FaucetError
from faucet_tui.core.files import make_folder


def make_folder_for(path: Path) -> None:
    try:
        make_folder(path.parent)
    except OSError as error:
        raise FaucetError(f"cannot make the folder of {path}: {error.strerror}") from error


class DatabaseFile:
    """A database goes on writing to a file that has been deleted, and reports success."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._opened = self._identity()

    def require_same(self) -> None:
        if self._identity() != self._opened:
            raise FaucetError(
                f"{self._path} was deleted or replaced during the run; restore it and run again"
            )

    def _identity(self) -> tuple[int, int] | None:
        try:
            status = self._path.stat()
        except FileNotFoundError:
            return None
        return status.st_dev, status.st_ino
