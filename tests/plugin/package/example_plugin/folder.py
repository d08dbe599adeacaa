"""Reads and writes a folder of JSON Lines files, with the full Source and Sink classes."""

import json
import os
import time
from decimal import Decimal
from pathlib import Path

from example_plugin.config import FolderSinkConfig, FolderSourceConfig
from faucet_tui.plugin import (
    Batch,
    FaucetError,
    Feed,
    NoData,
    Opening,
    Poll,
    Reader,
    Sink,
    Source,
    Write,
    batch_of,
)


class FolderSource(Source):
    """A file is a partition, and a position is a count of its records."""

    def __init__(self, config: FolderSourceConfig) -> None:
        self.folder = Path(config.path)
        self.batch_size = config.batch_size or 1000

    def open(self, feed: Feed) -> None:
        if not self.folder.is_dir():
            raise FaucetError(f"there is no folder {self.folder}; check `path`")
        feed.assign(sorted(path.name for path in self.folder.glob("*.jsonl")), last=True)

    def reader(self, partition: str, position: int | None) -> Reader:
        lines = (self.folder / partition).read_bytes().splitlines()
        return FileReader(lines, position or 0, self.batch_size)

    def label(self, position: int) -> str:
        return f"record {position:,}"


class FileReader(Reader):
    def __init__(self, lines: list[bytes], position: int, batch_size: int) -> None:
        self.lines, self.position, self.batch_size = lines, position, batch_size

    def poll(self) -> Poll | NoData:
        lines = self.lines[self.position : self.position + self.batch_size]
        if not lines:
            return NoData.END
        self.position += len(lines)
        return Poll(batch_of([json.loads(line, parse_float=Decimal) for line in lines]), self.position)


class FolderSink(Sink[bytes]):
    def __init__(self, config: FolderSinkConfig) -> None:
        self.folder = Path(config.path)

    def open(self, opening: Opening) -> None:
        self.folder.mkdir(exist_ok=True)

    def prepare(self, batch: Batch) -> bytes:
        return bytes(batch.json_lines())

    def write(self, write: Write[bytes]) -> None:
        draft = self.folder / "draft"
        with draft.open("wb") as file:
            file.writelines(write.parcels)
            file.flush()
            os.fsync(file.fileno())
        draft.rename(self.folder / f"{time.time_ns()}.jsonl")
