from typing import Any

from faucet_tui.connectors.http.client import Client
from faucet_tui.connectors.rest.config import RestSourceConfig
from faucet_tui.connectors.rest.walk import Walk
from faucet_tui.core.secrets import scrub
from faucet_tui.core.text import printable, shorten
from faucet_tui.data.source import Feed, Position, Reader, Source
from faucet_tui.data.values import cell_text


class RestSource(Source):
    def __init__(self, config: RestSourceConfig) -> None:
        self._config = config
        self.readers = config.partition_concurrency or 1
        self._partitions = _partitions(config)
        self._client: Client | None = None
        self._walks: dict[str, Walk] = {}

    def open(self, feed: Feed) -> None:
        self._client = Client(self._config, self._config.base_url)
        feed.assign(list(self._partitions), last=True)

    def reader(self, partition: str, position: Position | None) -> Reader:
        assert self._client
        if partition not in self._walks or self._walks[partition].position != position:
            self._walks[partition] = Walk(self._config, self._client, self._partitions[partition], position)
        return self._walks[partition]

    def label(self, position: Position) -> str:
        page = f"page {position['page']:,}"
        if "bookmark" not in position:
            return page
        return shorten(f"{page}, ≥ {printable(cell_text(position['bookmark']))}", 40)

    def interrupt(self) -> None:
        if self._client:
            self._client.wire.interrupt()

    def close(self) -> None:
        if self._client:
            self._client.wire.interrupt()
            self._client.wire.close()


def _partitions(config: RestSourceConfig) -> dict[str, dict[str, Any]]:
    """Named by their values, so that reordering the list keeps each one's bookmark."""
    named: dict[str, dict[str, Any]] = {}
    for number, values in enumerate(config.partitions or [{}], start=1):
        name = scrub(",".join(f"{key}={cell_text(values[key])}" for key in sorted(values))) or "api"
        named[f"{name}#{number}" if name in named else name] = values
    return named
