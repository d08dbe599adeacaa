"""The user's query as text that COPY can hold. COPY takes no parameters, so they become literals."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from psycopg import sql

from faucet_tui.connectors.sql.text import bare_statement
from faucet_tui.core.errors import FaucetError
from faucet_tui.core.text import counted
from faucet_tui.data.values import json_text
from faucet_tui.state.postgres_connection import Connection

_TOKEN = re.compile(
    r"""(?P<blank>\s+|--[^\n\r]*|/\*)
    | [eE]'(?:[^'\\]|\\.|''|'\s*\n\s*')*' | '[^']*' | "[^"]*"
    | (?P<tag>\$(?:[^\W\d]\w*)?\$).*?(?P=tag)
    | \$(?P<number>[0-9]+)
    | \w[\w$]* | .""",
    re.DOTALL | re.VERBOSE,
)
_COMMENT_EDGE = re.compile(r"/\*|\*/")


def literal(connection: Connection, value: Any) -> str:
    """Text gets no type, so Postgres reads it as whatever it is compared with."""
    if isinstance(value, dict):
        value = json_text(value)
    return f"({sql.Literal(value).as_string(connection)})"


def bound_statement(connection: Connection, query: str, params: Sequence[Any]) -> str:
    if "\0" in query:
        raise FaucetError("`query` holds a NUL character; remove it")
    query = bare_statement(query, _tokens)
    for token in reversed([token for token in _tokens(query) if token["number"]]):
        number = int(token["number"])
        if not 1 <= number <= len(params):
            raise FaucetError(f"the query uses {token[0]}, but `params` has {counted(len(params), 'value')}")
        query = query[: token.start()] + literal(connection, params[number - 1]) + query[token.end() :]
    return query


def _tokens(query: str) -> Iterator[re.Match[str]]:
    at = 0
    while token := _TOKEN.match(query, at):
        yield token
        at = _comment_end(query, at) if token[0] == "/*" else token.end()


def _comment_end(query: str, start: int) -> int:
    """Comments nest."""
    depth = 0
    for edge in _COMMENT_EDGE.finditer(query, start):
        depth += 1 if edge[0] == "/*" else -1
        if not depth:
            return edge.end()
    raise FaucetError("`query` has a comment that never ends; close it with */")
