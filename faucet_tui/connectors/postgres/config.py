from collections.abc import Iterator
from typing import Annotated, Any, Literal

from pydantic import Field

from faucet_tui.connectors.postgres.names import length_fault
from faucet_tui.connectors.sql.config import Scope, ScopeWindow, SqlSinkConfig, SqlSourceConfig
from faucet_tui.core.blocks import Mark, Problem, Text
from faucet_tui.state.postgres_url import POSTGRES_EXTRA, PostgresUrl, describe


class PostgresSourceConfig(SqlSourceConfig):
    """Reads the rows of a query from PostgreSQL, in a read-only transaction."""

    type_name = "postgres"
    implementation = "faucet_tui.connectors.postgres.source:PostgresSource"
    extra = POSTGRES_EXTRA

    connection_url: Annotated[PostgresUrl, Field(examples=["postgres://localhost:5432/shop"])]
    """`postgres://user:password@host:5432/database`. `PGPASSWORD` or `~/.pgpass` may give the password."""

    params: list[Any] = Field(default=[])
    """The values of `$1`, `$2` and so on in the query."""

    max_connections: Annotated[int, Field(ge=1), Mark.TUNING] = 10
    """How many shards are read at once."""

    def describe(self) -> str:
        return f"postgres {describe(self.connection_url)}"


class PostgresSinkConfig(SqlSinkConfig):
    """Writes a table of a PostgreSQL database."""

    type_name = "postgres"
    implementation = "faucet_tui.connectors.postgres.sink:PostgresSink"
    extra = POSTGRES_EXTRA

    connection_url: Annotated[PostgresUrl, Field(examples=["postgres://localhost:5432/shop"])]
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
    def database(self) -> str:
        return describe(self.connection_url)

    @property
    def table(self) -> str:
        return f"{self.schema_}.{self.table_name}" if self.schema_ else self.table_name

    @property
    def replaces(self) -> str | None:
        if self.write_mode != "overwrite":
            return None
        return f"table {self.table} of {self.database}"

    @property
    def window(self) -> ScopeWindow | None:
        return self.scope.window if self.scope else None

    def describe(self) -> str:
        return f"postgres {self.database} {self.table}"

    def problems(self) -> Iterator[Problem]:
        yield from super().problems()
        if self.scope and self.write_mode != "overwrite":
            yield Problem(("scope",), f"applies only to write_mode: overwrite, and this is {self.write_mode}")
        names: dict[tuple[str | int, ...], str | None] = {
            ("schema",): self.schema_,
            ("table_name",): self.table_name,
            ("column_mapping",): self.json_column,
            ("version_column",): self.version_column,
            ("scope", "window", "column"): self.window.column if self.window else None,
            **{("key", at): name for at, name in enumerate(self.key)},
        }
        for keys, name in names.items():
            if name and (fault := length_fault(name)):
                yield Problem(keys, f"this name {fault}; use a shorter one")
