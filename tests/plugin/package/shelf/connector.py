import json
import os
import time
from decimal import Decimal
from pathlib import Path

from faucet_tui.plugin import FaucetError, NoData, Poll, Reader, Sink, Source, batch_of


class ShelfSource(Source):
    """A file is a partition, and a position is a count of its records."""

    def __init__(self, config):
        self.folder = Path(config.folder)
        self.batch_size = config.batch_size or 1000

    def open(self, feed):
        if not self.folder.is_dir():
            raise FaucetError(f"there is no shelf at {self.folder}")
        feed.assign(sorted(path.name for path in self.folder.glob("*.jsonl")), last=True)

    def reader(self, partition, position):
        lines = (self.folder / partition).read_bytes().splitlines()
        return ShelfReader(lines, position or 0, self.batch_size)

    def label(self, position):
        return f"record {position:,}"


class ShelfReader(Reader):
    def __init__(self, lines, position, batch_size):
        self.lines, self.position, self.batch_size = lines, position, batch_size

    def poll(self):
        lines = self.lines[self.position : self.position + self.batch_size]
        if not lines:
            return NoData.END
        self.position += len(lines)
        return Poll(batch_of([json.loads(line, parse_float=Decimal) for line in lines]), self.position)


class ShelfSink(Sink):
    def __init__(self, config):
        self.folder = Path(config.folder)

    def open(self, opening):
        self.folder.mkdir(exist_ok=True)

    def prepare(self, batch):
        return batch.json_lines()

    def write(self, write):
        draft = self.folder / "draft"
        with draft.open("wb") as file:
            file.writelines(write.parcels)
            file.flush()
            os.fsync(file.fileno())
        draft.rename(self.folder / f"{time.time_ns()}.jsonl")
