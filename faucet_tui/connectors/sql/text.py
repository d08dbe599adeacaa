"""Putting users' names and queries into SQL."""

import re
from collections.abc import Callable, Iterable, Sequence

from faucet_tui.core.errors import FaucetError
from faucet_tui.core.text import suggest

_TOKEN = re.compile(
    r"""(?P<blank>\s+|--[^\n]*|/\*.*?(?:\*/|\Z))|'[^']*'|"[^"]*"|`[^`]*`|\[[^\]]*\]|\w+|.""", re.DOTALL
)
_NO_NAME = re.compile(r"[\0\ud800-\udfff]")


def character_fault(name: str) -> str | None:
    """Why no database takes a name, in words that go on from "its name ..."."""
    return f"holds {found[0]!r}" if (found := _NO_NAME.search(name)) else None


def standard_fault(name: str) -> str | None:
    """As `character_fault`, for a database that keeps to the standard, as SQLite does not."""
    return character_fault(name) if name else "is empty"


def quote(name: str) -> str:
    if fault := character_fault(name):
        raise FaucetError(f"{name!r} cannot be a name in SQL, as it {fault}; rename it")
    return '"' + name.replace('"', '""') + '"'


def quote_all(names: Iterable[str]) -> str:
    return ", ".join(map(quote, names))


def bare_statement(query: str, split: Callable[[str], Iterable[re.Match[str]]] = _TOKEN.finditer) -> str:
    """The query without the semicolons and comments after it, so that it can be a subquery."""
    tokens = [token for token in split(query) if not token["blank"]]
    while tokens and tokens[-1][0] == ";":
        tokens.pop()
    if not tokens or any(token[0] == ";" for token in tokens):
        raise FaucetError("`query` must be exactly one SELECT statement")
    return query[: tokens[-1].end()]


def column_at(columns: Sequence[str], name: str, key: str, fold: Callable[[str], str]) -> int:
    """Where a query has the column that the config's `key` names."""
    folded = list(map(fold, columns))
    if fold(name) not in folded:
        raise FaucetError(f"{key}: the query has no column {name!r}; {suggest(name, columns)}")
    return folded.index(fold(name))
