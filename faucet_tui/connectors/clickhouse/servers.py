"""Requests to ClickHouse, to whichever replica answers, and what its errors mean."""

import json
import logging
from collections.abc import Callable, Mapping
from functools import partial
from math import ceil
from typing import Any, TypeVar
from urllib.parse import urlsplit

import clickhouse_connect
from clickhouse_connect.driver.client import Client
from clickhouse_connect.driver.compression import get_compressor
from clickhouse_connect.driver.exceptions import Error

from faucet_tui.connectors.clickhouse.config import ClickhouseSinkConfig
from faucet_tui.connectors.clickhouse.errors import failure, require_silence
from faucet_tui.connectors.clickhouse.table import Definition, quote
from faucet_tui.core import secrets
from faucet_tui.core.errors import TransientError

T = TypeVar("T")

# It warns of each failed request, without saying why, and then raises what we report.
logging.getLogger("clickhouse_connect").setLevel(logging.ERROR)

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
        """`body` is a statement and its data.

        The driver's own inserts are repeated unannounced after a lost reply, and ignore what a 200 says.
        """
        method = None if self._config.compression == "none" else self._config.compression
        packed = bytes(get_compressor(method).compress_block(body))
        headers: dict[str, str] = {"Content-Encoding": method} if method else {}
        self._in_turn(
            lambda client: require_silence(
                client.command("", data=packed, settings=dict(settings), transport_settings=headers)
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
                trouble = failure(urls[at], error)
                if not isinstance(trouble, TransientError):
                    raise trouble from error
                troubles.append(str(trouble))
                self._first = (at + 1) % len(urls)
        raise TransientError("; ".join(troubles))

    def _client(self, url: str) -> Client:
        if url not in self._clients:
            config, parts = self._config, urlsplit(url)
            client: Any = clickhouse_connect.get_client(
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
            # Nor does urllib3 then follow a redirect, where a 303 would turn an insert into a GET.
            client.http_retries = False
            self._clients[url] = client
        return self._clients[url]


def _rows(client: Client, query: str, parameters: dict[str, str] | None = None) -> list[list[str]]:
    settings = {"print_pretty_type_names": 0} if "print_pretty_type_names" in client.server_settings else {}
    reply = client.raw_query(query, parameters, settings, fmt="JSONCompactEachRow")
    return [json.loads(line) for line in reply.splitlines()]
