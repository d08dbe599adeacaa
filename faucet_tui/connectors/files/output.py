"""Writes a text sink's bytes to a staged file, a device or a pipe."""

import fcntl
import os
import select
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import BinaryIO

from faucet_tui.connectors.files.compression import Bytes, Codec, pack
from faucet_tui.connectors.files.staging import Staging
from faucet_tui.core.errors import FatalError
from faucet_tui.core.files import explain_write_error
from faucet_tui.core.sizes import MIB

_SYNC_EVERY = 16 * MIB


class Output(ABC):
    """Takes a sink's bytes. Any method may raise OSError."""

    def turn(self) -> AbstractContextManager[None]:
        """Locks the output for one write. Meanwhile no other run writes."""
        return nullcontext()

    @abstractmethod
    def write(self, chunks: Sequence[Bytes]) -> None: ...

    def flush(self) -> None:  # noqa: B027
        """Makes what was written durable."""

    def publish(self) -> None:  # noqa: B027
        """Swaps staged output in."""

    def interrupt(self) -> None:  # noqa: B027
        """Stops waiting for the lock."""

    @abstractmethod
    def close(self) -> None: ...


class StagedOutput(Output):
    def __init__(self, target: Path, codec: Codec | None) -> None:
        self._target, self._codec = target, codec
        self._staging = Staging(target)
        self._file = self._staging.path.open("ab", buffering=0)
        self._size = 0

    def write(self, chunks: Sequence[Bytes]) -> None:
        append_whole(self._file, chunks)
        self._start_writeback(sum(map(len, chunks)))

    def publish(self) -> None:
        if not os.fstat(self._file.fileno()).st_size:
            self.write([pack(b"", self._codec)])  # No bytes at all are not a valid compressed file.
        self._staging.publish()

    def close(self) -> None:
        self._file.close()
        self._staging.discard()

    def _start_writeback(self, written: int) -> None:
        """Starts writing back early, so that the sync at the end has little left to do."""
        if sys.platform != "linux":
            return
        before, self._size = self._size, self._size + written
        if before // _SYNC_EVERY < self._size // _SYNC_EVERY:
            try:
                os.fdatasync(self._file.fileno())
            except OSError as error:
                # Earlier writes may be gone, and a later sync would not say so.
                raise FatalError(f"cannot sync {self._target}: {explain_write_error(error)}") from None
        elif before // MIB < self._size // MIB:
            with suppress(OSError):
                os.posix_fadvise(self._file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


class StreamOutput(Output):
    """Writes to a device or a pipe, where nothing can be synced, swapped or taken back."""

    def __init__(self, file: BinaryIO, name: str) -> None:
        self._file = file
        self._name = name

    @contextmanager
    def turn(self) -> Iterator[None]:
        # A backfill's processes share one open stream, so flock would not tell them apart. lockf does.
        self._lock(fcntl.LOCK_EX)
        try:
            yield
        finally:
            self._lock(fcntl.LOCK_UN)

    def write(self, chunks: Sequence[Bytes]) -> None:
        try:
            _send(self._file, chunks)
        except BrokenPipeError:
            raise FatalError(
                f"{self._name} was closed by the program reading it, so the rest was not written"
            ) from None

    def close(self) -> None:
        self._file.close()

    def _lock(self, operation: int) -> None:
        with suppress(OSError):  # Not every kind of stream can be locked.
            fcntl.lockf(self._file, operation)


def append_whole(file: BinaryIO, chunks: Sequence[Bytes]) -> None:
    """Adds all of the chunks to a file opened for appending, or none."""
    size = os.fstat(file.fileno()).st_size
    try:
        _send(file, chunks)
    except OSError:
        file.truncate(size)
        raise


def _send(file: BinaryIO, chunks: Sequence[Bytes]) -> None:
    for chunk in chunks:
        rest = memoryview(chunk)
        while rest:
            try:
                rest = rest[os.write(file.fileno(), rest) :]
            except BlockingIOError:  # Whoever shares an inherited stream may have made it non-blocking.
                select.select([], [file], [])
