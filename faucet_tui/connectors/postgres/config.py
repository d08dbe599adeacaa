from collections.abc import Iterator
from typing import Annotated, Any, Literal
from urllib.parse import parse_qsl, unquote

from pydantic import AfterValidator, ConfigDict, Field

from faucet_tui.connectors.sql.config import Scope, ScopeWindow, SqlSinkConfig, SqlSourceConfig
from faucet_tui.core.blocks import Extra, Mark, Problem, Text

_EXTRA = Extra("postgres", "psycopg")


def database_of(url: str) -> str:
    """`host:port/database`, which is safe to show. Raises ValueError."""
    scheme, found, rest = url.partition("://")
    if not found or scheme not in ("postgres", "postgresql"):
        raise ValueError("must be a URL such as postgres://user@localhost:5432/shop")
    login, _, address = rest.rpartition("@")
    if any(sign in login for sign in "@/?"):
        # The driver would take a piece of the password for the host, and quote it in its error.
        raise ValueError("has @, / or ? inside a user name or password; write them as %40, %2F and %3F")
    address, _, query = address.partition("?")
    server, _, database = address.partition("/")
    options = dict(parse_qsl(query))
    server = options.get("host") or unquote(server) or "localhost"
    if not server.rpartition(":")[2].isdecimal():
        server += f":{options.get('port', 5432)}"
    return f"{server}/{options.get('dbname') or unquote(database)}"


def _url(url: str) -> str:
    database_of(url)
    return url


ConnectionUrl = Annotated[Text, AfterValidator(_url)]


class PostgresSourceConfig(SqlSourceConfig):
    """Reads the rows of a query from PostgreSQL, in a read-only transaction."""

    type_name = "postgres"
    implementation = "faucet_tui.connectors.postgres.source:PostgresSource"
    extra = _EXTRA

    connection_url: ConnectionUrl
    """`postgres://user:password@host:5432/database`. `PGPASSWORD` or `~/.pgpass` may give the password."""

    params: list[Any] = Field(default=[])
    """The values of `$1`, `$2` and so on in the query."""

    max_connections: Annotated[int, Field(ge=1), Mark.TUNING] = 10
    """How many shards are read at once."""

    def describe(self) -> str:
        return f"postgres {database_of(self.connection_url)}"


class PostgresSinkConfig(SqlSinkConfig):
    """Writes a table of a PostgreSQL database."""

    type_name = "postgres"
    implementation = "faucet_tui.connectors.postgres.sink:PostgresSink"
    extra = _EXTRA
    model_config = ConfigDict(serialize_by_alias=True)

    connection_url: ConnectionUrl
    """`postgres://user:password@host:5432/database`. `PGPASSWORD` or `~/.pgpass` may give the password."""

    schema_: Annotated[Text | None, Field(alias="schema")] = None  # `schema` is taken by pydantic.
    """The table's schema. Unset: wherever the search path finds the table."""

    scope: Scope | None = None
    """Under `overwrite`, replace only the rows inside a window."""

    max_connections: Annotated[int, Field(ge=1), Mark.TUNING] = 5
    """The most connections to open. Two are used at most."""

    write_method: Annotated[Literal["insert", "copy"], Mark.TUNING] = "insert"
    """Accepted for faucet-stream's configs. Rows always travel by COPY."""

    @property
    def table(self) -> str:
        return f"{self.schema_}.{self.table_name}" if self.schema_ else self.table_name

    @property
    def replaces(self) -> str | None:
        if self.write_mode != "overwrite":
            return None
        return f"table {self.table} of {database_of(self.connection_url)}"

    @property
    def window(self) -> ScopeWindow | None:
        return self.scope.window if self.scope else None

    def describe(self) -> str:
        return f"postgres {database_of(self.connection_url)} {self.table}"

    def problems(self) -> Iterator[Problem]:
        yield from super().problems()
        if self.scope and self.write_mode != "overwrite":
            yield Problem(("scope",), f"applies only to write_mode: overwrite, and this is {self.write_mode}")
