"""Where an overwrite keeps its rows until the run has succeeded."""

import pickle
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Generic, TypeVar

from faucet_tui.core.errors import FaucetError

Item = TypeVar("Item")


class Spool(Generic[Item]):
    """A file with no name: no other run can see it, and a killed run leaves nothing behind."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._writes = 0
        self._end = 0
        self._file = tempfile.TemporaryFile(dir=folder, buffering=0)  # noqa: SIM115

    def add(self, items: list[Item]) -> None:
        """What a failed call wrote lies past the end, and the next call writes over it."""
        rest = memoryview(pickle.dumps(items))
        try:
            self._file.seek(self._end)
            while rest:
                rest = rest[self._file.write(rest) :]
        except OSError as error:
            raise FaucetError(f"cannot stage the new rows in {self._folder}: {error.strerror}") from error
        self._end = self._file.tell()
        self._writes += 1

    def __iter__(self) -> Iterator[list[Item]]:
        self._file.seek(0)
        for _ in range(self._writes):
            yield pickle.load(self._file)

    def close(self) -> None:
        self._file.close()
