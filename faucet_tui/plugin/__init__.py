"""Offers what another package needs to add a connector. It loads no data library."""

from faucet_tui.core.blocks import Mark
from faucet_tui.core.errors import FaucetError, RecordError, TransientError
from faucet_tui.data.batch import Batch, Record
from faucet_tui.data.coerce import coerce
from faucet_tui.data.configs import SchemaDrift, SinkConfig, SourceConfig
from faucet_tui.data.schema import (
    Binary,
    Boolean,
    Column,
    DataType,
    Date,
    Float,
    Integer,
    Interval,
    Json,
    List,
    Map,
    Null,
    Numeric,
    Opaque,
    Schema,
    String,
    Struct,
    Time,
    Timestamp,
    Uuid,
    Variant,
)
from faucet_tui.data.sink import Opening, Sink, Write
from faucet_tui.data.source import BadRecord, Feed, Lag, NoData, Poll, Position, Reader, Source
from faucet_tui.data.values import CoercionError
from faucet_tui.plugin.base_classes import PollingSource, PollingSourceConfig, RecordSink
from faucet_tui.plugin.batches import batch_of, batch_of_arrow

__all__ = [
    "BadRecord",
    "Batch",
    "Binary",
    "Boolean",
    "CoercionError",
    "Column",
    "DataType",
    "Date",
    "FaucetError",
    "Feed",
    "Float",
    "Integer",
    "Interval",
    "Json",
    "Lag",
    "List",
    "Map",
    "Mark",
    "NoData",
    "Null",
    "Numeric",
    "Opaque",
    "Opening",
    "Poll",
    "PollingSource",
    "PollingSourceConfig",
    "Position",
    "Reader",
    "Record",
    "RecordError",
    "RecordSink",
    "Schema",
    "SchemaDrift",
    "Sink",
    "SinkConfig",
    "Source",
    "SourceConfig",
    "String",
    "Struct",
    "Time",
    "Timestamp",
    "TransientError",
    "Uuid",
    "Variant",
    "Write",
    "batch_of",
    "batch_of_arrow",
    "coerce",
]
