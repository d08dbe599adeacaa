from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, Field

from faucet_tui.connectors.sql.config import SqlSinkConfig, SqlSourceConfig
from faucet_tui.core.blocks import Extra, Mark, Text

MEMORY = ":memory:"
_EXTRA = Extra("duckdb", "duckdb")


def _bare(database: str) -> str:
    return database.removeprefix("duckdb://").removeprefix("duckdb:")


def _local(database: str) -> str:
    path = _bare(database)
    if not path or "\0" in path or "://" in path or path.startswith(("md:", "motherduck:")):
        raise ValueError("must name a file on this machine, such as ./shop.duckdb")
    return database


def _lasting(database: str) -> str:
    if _bare(database).startswith(MEMORY):
        raise ValueError(f"rows written to {MEMORY} are gone when the run ends; name a file")
    return _local(database)


class DuckdbSourceConfig(SqlSourceConfig):
    """Reads the rows of a query from a DuckDB database, which it never changes."""

    type_name = "duckdb"
    implementation = "faucet_tui.connectors.duckdb.source:DuckdbSource"
    extra = _EXTRA

    database: Annotated[Text, AfterValidator(_local), Mark.PATH, Field(examples=["./shop.duckdb"])]
    """The database file, or `:memory:` for a query that reads only files, such as `FROM 'a.parquet'`."""

    read_only: Annotated[bool, Mark.TUNING] = False
    """Accepted for faucet-stream's configs. The source never writes."""

    @property
    def path(self) -> Path | None:
        """None for a database in memory."""
        path = _bare(self.database)
        return None if path == MEMORY else Path(path)

    def describe(self) -> str:
        return f"duckdb {self.path or MEMORY}"


class DuckdbSinkConfig(SqlSinkConfig):
    """Writes a table of a DuckDB database."""

    type_name = "duckdb"
    implementation = "faucet_tui.connectors.duckdb.sink:DuckdbSink"
    extra = _EXTRA

    database: Annotated[Text, AfterValidator(_lasting), Mark.PATH, Field(examples=["./out/orders.duckdb"])]
    """The database file, created if need be."""

    table_name: Annotated[Text, Field(examples=["orders"])]
    """The table to write, unquoted: `orders`, or with its schema, `sales.orders`."""

    @property
    def path(self) -> Path:
        return Path(_bare(self.database))

    @property
    def replaces(self) -> str | None:
        if self.write_mode != "overwrite":
            return None
        return f"table {self.table_name.lower().removeprefix('main.')} of {self.path.resolve()}"

    def describe(self) -> str:
        return f"duckdb {self.path} {self.table_name}"
