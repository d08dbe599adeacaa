"""The keys of each database's source and sink. No driver is loaded here."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self
from urllib.parse import unquote

from pydantic import AfterValidator, Field

from faucet_tui.connectors.sql.config import SqlConfig, SqlSinkConfig, SqlSourceConfig
from faucet_tui.core.blocks import Extra, Mark, Problem, Severity, Text
from faucet_tui.state.postgres_url import POSTGRES_EXTRA, PostgresUrl, describe

MEMORY = ":memory:"


class EmbeddedConfig(SqlConfig):
    """A database that has no server."""

    tables_query: ClassVar[str]
    """Lists each table and view: its name, that name quoted, and which of the two it is."""

    @property
    @abstractmethod
    def file(self) -> Path | None:
        """None for a database in memory."""

    @property
    def database_name(self) -> str:
        return str(self.file or MEMORY)


# SQLite

_HARMLESS_OPTIONS = ("mode=ro", "mode=rw", "mode=rwc", "cache=shared", "cache=private")


def database_path(url: str) -> Path:
    """Gives the file that `sqlite:PATH`, `sqlite://PATH` or a bare path names. Raises ValueError."""
    path = url
    if url.startswith("sqlite:"):
        path, _, options = url.removeprefix("sqlite:").removeprefix("//").partition("?")
        path = unquote(path)
        for option in filter(None, options.split("&")):
            if option not in _HARMLESS_OPTIONS:
                raise ValueError(f"the option {option!r} is not supported; write sqlite:PATH")
    elif "://" in url:
        raise ValueError("is not a SQLite database; write sqlite:PATH, such as sqlite:./app.db")
    if path in ("", MEMORY) or "\0" in path:
        raise ValueError("must name a file, such as sqlite:./app.db")
    return Path(path)


def _sqlite_url(url: str) -> str:
    database_path(url)
    return url


SqliteUrl = Annotated[Text, AfterValidator(_sqlite_url), Mark.PATH]


class _Sqlite(EmbeddedConfig):
    type_name = "sqlite"
    dialect = "faucet_tui.connectors.sql.dialects.sqlite:Sqlite"
    connection_key = "database_url"
    tables_query = (
        """SELECT name, printf('"%w"', name) AS quoted, type FROM sqlite_master """
        "WHERE type IN ('table', 'view') AND name NOT GLOB 'sqlite_*' ORDER BY name"
    )
    unsupported: ClassVar[Mapping[str, Severity]] = {"max_connections": "warning"}


class SqliteSourceConfig(_Sqlite, SqlSourceConfig):
    """Reads the rows of a query from a SQLite database, which it never changes."""

    database_url: Annotated[SqliteUrl, Field(examples=["sqlite:./app.db"])]
    """The database file: `sqlite:./app.db`, `sqlite:///var/data/app.db` or a bare path."""

    @property
    def file(self) -> Path:
        return database_path(self.database_url)

    def describe(self) -> str:
        return f"sqlite {self.file}"


class SqliteSinkConfig(_Sqlite, SqlSinkConfig):
    """Writes a table of a SQLite database."""

    database_url: Annotated[SqliteUrl, Field(examples=["sqlite:./out/orders.db"])]
    """The database file, created if need be: `sqlite:./app.db`, `sqlite:///data/app.db` or a bare path."""

    @property
    def file(self) -> Path:
        return database_path(self.database_url)

    @property
    def replaces(self) -> str | None:
        if self.write_mode != "overwrite":
            return None
        return f"table {self.table_name.lower()} of {self.file.resolve()}"

    def describe(self) -> str:
        return f"sqlite {self.file} {self.table_name}"


# DuckDB


def _bare(database: str) -> str:
    return database.removeprefix("duckdb://").removeprefix("duckdb:")


def _local(database: str) -> str:
    path = _bare(database)
    if not path or "\0" in path or "://" in path or path.startswith(("md:", "motherduck:")):
        raise ValueError("must name a file on this machine, such as ./shop.duckdb")
    return database


def _on_disk(database: str) -> str:
    if _bare(database).startswith(MEMORY):
        raise ValueError(f"rows written to {MEMORY} are gone when the run ends; name a file")
    return _local(database)


class _Duckdb(EmbeddedConfig):
    type_name = "duckdb"
    dialect = "faucet_tui.connectors.sql.dialects.duckdb:Duckdb"
    connection_key = "database"
    tables_query = (
        "SELECT if(table_schema = 'main', '', table_schema || '.') || table_name AS name, "
        """printf('"%s"."%s"', replace(table_schema, '"', '""'), replace(table_name, '"', '""')) """
        "AS quoted, if(table_type = 'VIEW', 'view', 'table') AS type "
        "FROM information_schema.tables ORDER BY name"
    )
    extra = Extra("duckdb", "duckdb")


class DuckdbSourceConfig(_Duckdb, SqlSourceConfig):
    """Reads the rows of a query from a DuckDB database, which it never changes."""

    database: Annotated[Text, AfterValidator(_local), Mark.PATH, Field(examples=["./shop.duckdb"])]
    """The database file, or `:memory:` for a query that reads only files, such as `FROM 'a.parquet'`."""

    read_only: Annotated[bool, Mark.TUNING] = False
    """Accepted for faucet-stream's configs. The source never writes."""

    @property
    def file(self) -> Path | None:
        path = _bare(self.database)
        return None if path == MEMORY else Path(path)

    def describe(self) -> str:
        return f"duckdb {self.database_name}"


class DuckdbSinkConfig(_Duckdb, SqlSinkConfig):
    """Writes a table of a DuckDB database."""

    database: Annotated[Text, AfterValidator(_on_disk), Mark.PATH, Field(examples=["./out/orders.duckdb"])]
    """The database file, created if need be."""

    table_name: Annotated[Text, Field(examples=["orders"])]
    """The table to write, unquoted: `orders`, or with its schema, `sales.orders`."""

    @property
    def file(self) -> Path:
        return Path(_bare(self.database))

    @property
    def table_path(self) -> tuple[str, ...]:
        return tuple(self.table_name.split(".", 2))

    @property
    def replaces(self) -> str | None:
        if self.write_mode != "overwrite":
            return None
        return f"table {self.table_name.lower().removeprefix('main.')} of {self.file.resolve()}"

    def describe(self) -> str:
        return f"duckdb {self.file} {self.table_name}"


# PostgreSQL

POSTGRES_NAME_BYTES = 63


def postgres_length_fault(name: str) -> str | None:
    """Says that a name is too long. Postgres would cut it without an error, so that two could become one."""
    size = len(name.encode(errors="replace"))
    if size <= POSTGRES_NAME_BYTES:
        return None
    return f"has {size:,} bytes, and Postgres keeps only the first {POSTGRES_NAME_BYTES}"


class _Postgres(SqlConfig):
    type_name = "postgres"
    dialect = "faucet_tui.connectors.sql.dialects.postgres.dialect:Postgres"
    extra = POSTGRES_EXTRA


class PostgresSourceConfig(_Postgres, SqlSourceConfig):
    """Reads the rows of a query from PostgreSQL, in a read-only transaction."""

    connection_url: Annotated[PostgresUrl, Field(examples=["postgres://localhost:5432/shop"])]
    """`postgres://user:password@host:5432/database`. `PGPASSWORD` or `~/.pgpass` may give the password."""

    params: list[Any] = Field(default=[])
    """The values of `$1`, `$2` and so on in the query."""

    max_connections: Annotated[int, Field(ge=1), Mark.TUNING] = 10
    """How many shards are read at once."""

    @property
    def database_name(self) -> str:
        return f"postgres {describe(self.connection_url)}"

    @property
    def connections(self) -> int:
        return self.max_connections

    def with_query(self, query: str) -> Self:
        return super().with_query(query).model_copy(update={"params": []})

    def describe(self) -> str:
        return self.database_name


class PostgresSinkConfig(_Postgres, SqlSinkConfig):
    """Writes a table of a PostgreSQL database."""

    connection_url: Annotated[PostgresUrl, Field(examples=["postgres://localhost:5432/shop"])]
    """`postgres://user:password@host:5432/database`. `PGPASSWORD` or `~/.pgpass` may give the password."""

    schema_: Annotated[Text | None, Field(alias="schema")] = None  # `schema` is taken by pydantic.
    """The table's schema. Unset: wherever the search path finds the table."""

    max_connections: Annotated[int, Field(ge=1), Mark.TUNING] = 5
    """The most connections to open. Two are used at most."""

    write_method: Annotated[Literal["insert", "copy"], Mark.TUNING] = "insert"
    """Accepted for faucet-stream's configs. Rows always travel by COPY."""

    @property
    def database_name(self) -> str:
        return f"postgres {describe(self.connection_url)}"

    @property
    def connections(self) -> int:
        return self.max_connections

    @property
    def table_path(self) -> tuple[str, ...]:
        return (self.schema_, self.table_name) if self.schema_ else (self.table_name,)

    @property
    def replaces(self) -> str | None:
        if self.write_mode != "overwrite":
            return None
        return f"table {'.'.join(self.table_path)} of {describe(self.connection_url)}"

    def permission_key(self, *, exists: bool) -> str:
        return "schema" if self.schema_ and not exists else "table_name"

    def describe(self) -> str:
        return f"{self.database_name} {'.'.join(self.table_path)}"

    def problems(self) -> Iterator[Problem]:
        yield from super().problems()
        yield from self.name_problems(postgres_length_fault)
