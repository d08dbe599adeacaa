"""The sink of a dry run."""

from faucet_tui.data.batch import Batch
from faucet_tui.data.sink import Opening, Sink, Write


class DiscardingSink(Sink[int]):
    def open(self, opening: Opening) -> None:
        """There is nothing to open."""

    def prepare(self, batch: Batch) -> int:
        return batch.rows

    def write(self, write: Write[int]) -> None:
        """The engine has counted the rows."""
