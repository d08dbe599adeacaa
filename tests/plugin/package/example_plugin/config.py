"""Defines the connectors' keys. The console imports this module, so it imports no driver."""

from typing import Annotated

from faucet_tui.plugin import Mark, SinkConfig, SourceConfig
from faucet_tui.plugin.sql import SqlConfig, SqlSinkConfig, SqlSourceConfig


class FolderSourceConfig(SourceConfig):
    """Reads the JSON Lines files in a folder."""

    type_name = "folder"
    implementation = "example_plugin.folder:FolderSource"

    path: Annotated[str, Mark.PATH]
    """Where the files are."""

    def describe(self) -> str:
        return f"folder {self.path}"


class FolderSinkConfig(SinkConfig):
    """Puts each write into a folder, as a file of its own."""

    type_name = "folder"
    implementation = "example_plugin.folder:FolderSink"

    path: Annotated[str, Mark.PATH]
    """Where the files go."""

    def describe(self) -> str:
        return f"folder {self.path}"


class SmallDuckdbConfig(SqlConfig):
    type_name = "small_duckdb"
    dialect = "example_plugin.dialect:SmallDuckdb"
    connection_key = "path"

    path: Annotated[str, Mark.PATH]
    """The database file."""

    @property
    def database_name(self) -> str:
        return self.path


class SmallDuckdbSourceConfig(SmallDuckdbConfig, SqlSourceConfig):
    """Reads the rows of a query."""

    def describe(self) -> str:
        return f"small_duckdb {self.path}"


class SmallDuckdbSinkConfig(SmallDuckdbConfig, SqlSinkConfig):
    """Writes a table."""

    def describe(self) -> str:
        return f"small_duckdb {self.path} {self.table_name}"
