"""All that another package may import, to add a connector. It loads no data library."""

from collections.abc import Sequence

from faucet_tui.core.blocks import Mark
from faucet_tui.core.errors import FaucetError, RecordError, TransientError
from faucet_tui.data.batch import Batch, Record
from faucet_tui.data.configs import SinkConfig, SourceConfig
from faucet_tui.data.json_batch import JsonBatch
from faucet_tui.data.sink import Opening, Sink, Write
from faucet_tui.data.source import BadRecord, Feed, Lag, NoData, Poll, Reader, Source

__all__ = [
    "BadRecord",
    "Batch",
    "FaucetError",
    "Feed",
    "Lag",
    "Mark",
    "NoData",
    "Opening",
    "Poll",
    "Reader",
    "RecordError",
    "Sink",
    "SinkConfig",
    "Source",
    "SourceConfig",
    "TransientError",
    "Write",
    "batch_of",
]


def batch_of(records: Sequence[Record]) -> Batch:
    """Dates and bytes become the text that JSON has for them."""
    return JsonBatch.from_records(records)
