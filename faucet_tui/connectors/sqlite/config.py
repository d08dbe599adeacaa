from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, ClassVar
from urllib.parse import unquote

from pydantic import AfterValidator, Field

from faucet_tui.connectors.sql.config import SqlSinkConfig, SqlSourceConfig
from faucet_tui.core.blocks import Mark, Severity, Text

_HARMLESS_OPTIONS = ("mode=ro", "mode=rw", "mode=rwc", "cache=shared", "cache=private")


def database_path(url: str) -> Path:
    """The file that `sqlite:PATH`, `sqlite://PATH` or a bare path names. Raises ValueError."""
    path = url
    if url.startswith("sqlite:"):
        path, _, options = url.removeprefix("sqlite:").removeprefix("//").partition("?")
        path = unquote(path)
        for option in filter(None, options.split("&")):
            if option not in _HARMLESS_OPTIONS:
                raise ValueError(f"the option {option!r} is not supported; write sqlite:PATH")
    elif "://" in url:
        raise ValueError("is not a SQLite database; write sqlite:PATH, such as sqlite:./app.db")
    if path in ("", ":memory:") or "\0" in path:
        raise ValueError("must name a file, such as sqlite:./app.db")
    return Path(path)


def _url(url: str) -> str:
    database_path(url)
    return url


DatabaseUrl = Annotated[Text, AfterValidator(_url), Mark.PATH]


class SqliteSourceConfig(SqlSourceConfig):
    """Reads the rows of a query from a SQLite database, which it never changes."""

    type_name = "sqlite"
    implementation = "faucet_tui.connectors.sqlite.source:SqliteSource"
    unsupported: ClassVar[Mapping[str, Severity]] = {"max_connections": "warning"}

    database_url: Annotated[DatabaseUrl, Field(examples=["sqlite:./app.db"])]
    """The database file: `sqlite:./app.db`, `sqlite:///var/data/app.db` or a bare path."""

    @property
    def path(self) -> Path:
        return database_path(self.database_url)

    def describe(self) -> str:
        return f"sqlite {self.path}"


class SqliteSinkConfig(SqlSinkConfig):
    """Writes a table of a SQLite database."""

    type_name = "sqlite"
    implementation = "faucet_tui.connectors.sqlite.sink:SqliteSink"
    unsupported: ClassVar[Mapping[str, Severity]] = {"max_connections": "warning"}

    database_url: Annotated[DatabaseUrl, Field(examples=["sqlite:./out/orders.db"])]
    """The database file, created if need be: `sqlite:./app.db`, `sqlite:///data/app.db` or a bare path."""

    @property
    def path(self) -> Path:
        return database_path(self.database_url)

    @property
    def replaces(self) -> str | None:
        if self.write_mode != "overwrite":
            return None
        return f"table {self.table_name.lower()} of {self.path.resolve()}"

    def describe(self) -> str:
        return f"sqlite {self.path} {self.table_name}"
