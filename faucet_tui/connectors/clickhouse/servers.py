"""Requests to ClickHouse, to whichever replica answers, and what its errors mean."""

import json
import re
from collections.abc import Callable, Mapping
from functools import partial
from math import ceil
from typing import Any, TypeVar
from urllib.parse import urlsplit

import clickhouse_connect
from clickhouse_connect.driver.client import Client
from clickhouse_connect.driver.compression import get_compressor
from clickhouse_connect.driver.exceptions import Error, OperationalError

from faucet_tui.connectors.clickhouse.config import ClickhouseSinkConfig
from faucet_tui.connectors.clickhouse.table import Definition, quote
from faucet_tui.core import secrets
from faucet_tui.core.errors import FaucetError, TransientError
from faucet_tui.core.text import shorten

T = TypeVar("T")

# ClickHouse has hundreds of ways to be busy, so it is the lasting errors that are listed.
_LASTING = {
    *(6, 26, 27, 38, 41, 53, 69, 70, 72, 117, 349, 395, 469, 691),  # a value, a type or a constraint
    *(8, 10, 16, 20, 44, 47, 60, 81),  # no such column, table or database
    *(36, 48, 62, 73, 115, 452),  # a request or a setting
    *(164, 192, 193, 194, 195, 291, 497, 516),  # who may do what
}
_NO_TABLE = (60, 81)
_PASSING_STATUS = re.compile(r"HTTP status (408|5[0-9][0-9])")
_PREAMBLE = re.compile(r".*?server response: Code: [0-9]+\. DB::Exception: ", re.DOTALL)
_TRAILER = re.compile(r"\s*\((version|for url) .*", re.DOTALL)

_ENGINE = "SELECT engine_full FROM system.tables WHERE database = {database:String} AND name = {name:String}"


class Servers:
    """Safe to share between threads. Failures are FaucetErrors."""

    def __init__(self, config: ClickhouseSinkConfig) -> None:
        self._config = config
        self._clients: dict[str, Client] = {}
        self._first = 0
        secrets.register(config.password or "")

    def definition(self) -> Definition:
        return self._in_turn(self._read_definition)

    def insert(self, body: bytes, settings: Mapping[str, Any]) -> None:
        """`body` is a statement and its data. The driver is given no table, as it trusts quoted names."""
        method = None if self._config.compression == "none" else self._config.compression
        packed = bytes(get_compressor(method).compress_block(body))
        self._in_turn(
            lambda client: client.raw_insert(
                "", insert_block=packed, settings=dict(settings), compression=method
            )
        )

    def close(self) -> None:
        while self._clients:
            self._clients.popitem()[1].close()

    def _read_definition(self, client: Client) -> Definition:
        database, name = self._config.target
        rows = partial(_rows, client)
        columns = rows(f"DESCRIBE TABLE {quote(database)}.{quote(name)}")
        engines = rows(_ENGINE, {"database": database, "name": name})
        return Definition(
            tuple((column[0], column[1], column[2]) for column in columns),
            engines[0][0] if engines else "",
            rows("SELECT timezone()")[0][0],
        )

    def _in_turn(self, request: Callable[[Client], T]) -> T:
        urls, first = self._config.urls, self._first
        troubles = []
        for at in [*range(first, len(urls)), *range(first)]:
            try:
                return request(self._client(urls[at]))
            except Error as error:
                words = f"clickhouse {urls[at]}: {_words(error)}"
                if not _may_pass(error):
                    raise FaucetError(words) from error
                troubles.append(words)
                self._first = (at + 1) % len(urls)
        raise TransientError("; ".join(troubles))

    def _client(self, url: str) -> Client:
        if url not in self._clients:
            config, parts = self._config, urlsplit(url)
            self._clients[url] = clickhouse_connect.get_client(
                interface=parts.scheme,
                host=parts.hostname,
                port=parts.port or (443 if parts.scheme == "https" else 80),
                proxy_path=parts.path,
                username=config.user,
                password=config.password or "",
                client_name="faucet-tui",
                connect_timeout=ceil(config.timeouts.send),
                send_receive_timeout=ceil(config.timeouts.end),
                autogenerate_session_id=False,
                query_retries=0,
                compress=False,
            )
        return self._clients[url]


def _rows(client: Client, query: str, parameters: dict[str, str] | None = None) -> list[list[str]]:
    settings = {"print_pretty_type_names": 0} if "print_pretty_type_names" in client.server_settings else {}
    reply = client.raw_query(query, parameters, settings, fmt="JSONCompactEachRow")
    return [json.loads(line) for line in reply.splitlines()]


def _may_pass(error: Error) -> bool:
    if error.code is not None:
        return error.code not in _LASTING
    return isinstance(error, OperationalError) or bool(_PASSING_STATUS.search(str(error)))


def _words(error: Error) -> str:
    # A failure to connect comes wrapped several times over, and the innermost says it best.
    cause: BaseException = error
    while not isinstance(cause, OSError) and (inner := cause.__cause__ or cause.__context__):
        cause = inner
    if error.code is None and isinstance(cause, OSError):
        return cause.strerror or str(cause)
    words = " ".join(_TRAILER.sub("", _PREAMBLE.sub("", str(error), count=1)).split())
    code = "" if error.code is None else f" (code {error.code})"
    advice = "; create it, as this sink never does" if error.code in _NO_TABLE else ""
    return shorten(secrets.scrub(words), 500) + code + advice
