"""Offers what another package needs to add a database as a dialect. It is not yet stable."""

from faucet_tui.connectors.sql.config import SqlConfig, SqlSinkConfig, SqlSourceConfig
from faucet_tui.connectors.sql.dialect import Dialect
from faucet_tui.connectors.sql.load import Load
from faucet_tui.connectors.sql.statements import ABSENT, ARRIVAL, ISO_TIME, NUMBER, Merge, absent_column
from faucet_tui.connectors.sql.table import OURS, UNTYPED, Table, TableColumn
from faucet_tui.data.coerce import as_list
from faucet_tui.data.row_batch import RowBatch
from faucet_tui.data.schema import Native
from faucet_tui.data.values import cell_text

__all__ = [
    "ABSENT",
    "ARRIVAL",
    "ISO_TIME",
    "NUMBER",
    "OURS",
    "UNTYPED",
    "Dialect",
    "Load",
    "Merge",
    "Native",
    "RowBatch",
    "SqlConfig",
    "SqlSinkConfig",
    "SqlSourceConfig",
    "Table",
    "TableColumn",
    "absent_column",
    "as_list",
    "cell_text",
]
