"""Holds what the text-file sinks share: a run either replaces its file or continues it (rule 10)."""

import logging
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from faucet_tui.connectors.files.append import AppendedOutput, Unchecked
from faucet_tui.connectors.files.compression import Bytes
from faucet_tui.connectors.files.config import FileSinkConfig, codec
from faucet_tui.connectors.files.output import Output, StagedOutput, StreamOutput
from faucet_tui.connectors.files.staging import is_stream, write_error
from faucet_tui.data.sink import Opening, Payload, Sink, Write

log = logging.getLogger(__name__)


class FileSink(Sink[Payload]):
    buffered = True

    def __init__(self, config: FileSinkConfig) -> None:
        self._path = Path(config.path)
        self._codec = codec(config.path, config.compression)
        self._opened: Output | None = None

    @abstractmethod
    def chunks(self, payloads: Sequence[Payload]) -> Sequence[Bytes]:
        """Gives what to add to the file. No other run writes between this call and `written`."""

    def written(self) -> None:
        """Notes that the last `chunks` are in the file."""

    @abstractmethod
    def whole_length(self, end: Unchecked) -> int: ...

    def adopt(self, content: BinaryIO) -> None:
        """Learns from the file's beginning how to continue it."""

    def open(self, opening: Opening) -> None:
        self.close()
        with self._explained():
            self._opened = self._output_for(opening)
            # Taking the lock repairs the file, even if this run has nothing to add.
            with self._output.turn():
                pass

    def write(self, write: Write[Payload]) -> None:
        with self._explained(), self._output.turn():
            self._output.write(self.chunks(write.parcels))
            self.written()

    def flush(self) -> None:
        with self._explained():
            self._output.flush()

    def publish(self) -> None:
        with self._explained():
            self._output.publish()

    def interrupt(self, lane: int) -> None:
        self._output.interrupt()

    def close(self) -> None:
        if self._opened:
            self._opened.close()

    @property
    def _output(self) -> Output:
        assert self._opened, "the sink is not open"
        return self._opened

    def _output_for(self, opening: Opening) -> Output:
        if is_stream(self._path):
            return StreamOutput(self._path.open("ab", buffering=0), str(self._path))
        if opening.replacing:
            return StagedOutput(self._path, self._codec)
        if not opening.may_create and not self._path.exists():
            log.warning("%s is a new file: it will not hold the rows of earlier runs", self._path)
        return AppendedOutput(self._path, self._codec, self)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise write_error(self._path, error) from None
