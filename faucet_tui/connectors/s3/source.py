"""Reads the objects under a prefix, each as one partition."""

import logging
from collections.abc import Iterator
from functools import partial

from faucet_tui.connectors.files.config import codec
from faucet_tui.connectors.parquet.shelves import S3Shelf
from faucet_tui.connectors.parquet.source import ShelfSource
from faucet_tui.connectors.s3.bucket import Bucket
from faucet_tui.connectors.s3.config import S3SourceConfig
from faucet_tui.connectors.s3.content import Content
from faucet_tui.connectors.s3.formats import STEPS, Place
from faucet_tui.connectors.s3.listing import objects_of
from faucet_tui.core.errors import FaucetError
from faucet_tui.data.source import Feed, Lag, NoData, Poll, Position, Reader, Source

log = logging.getLogger(__name__)

_POSITION_VERSION = 1


def source_for(config: S3SourceConfig) -> Source:
    bucket = Bucket(config.address)
    if config.file_format != "parquet":
        return TextSource(bucket, config)
    shelf = S3Shelf(bucket, partial(objects_of, bucket, config))
    return ShelfSource(shelf, None, config.concurrency, config.batch_size)


class TextSource(Source):
    sequential = True

    def __init__(self, bucket: Bucket, config: S3SourceConfig) -> None:
        self.readers = config.concurrency
        self._bucket = bucket
        self._config = config
        self._sizes: dict[str, int] = {}

    def open(self, feed: Feed) -> None:
        self._sizes = objects_of(self._bucket, self._config)
        feed.assign(list(self._sizes), last=True)

    def reader(self, partition: str, position: Position | None) -> Reader:
        return _ObjectReader(self._polls(partition, position))

    def label(self, position: Position) -> str:
        return f"{'line' if self._config.file_format == 'json_lines' else 'record'} {position['done']:,}"

    def lag(self, partition: str, position: Position | None) -> Lag:
        return Lag(bytes=position["left"] if position else self._sizes.get(partition))

    def _polls(self, key: str, saved: Position | None) -> Iterator[Poll]:
        content = Content(self._bucket, key, codec(key, self._config.compression))
        steps = STEPS[self._config.file_format](content, self._start(content, saved), self._config.batch_size)
        for batch, bad, place in steps:
            position = {"version": _POSITION_VERSION, "object": content.tag, **place._asdict()}
            yield Poll(batch if batch and batch.rows else None, position, bad)

    def _start(self, content: Content, saved: Position | None) -> Place:
        if saved is None:
            return Place()
        if saved.get("version") != _POSITION_VERSION:
            raise FaucetError("the saved position is from a newer release; upgrade, or run with --restart")
        if saved["object"] != content.tag:
            message = "%s has changed since it was read to %s; starting it over"
            log.warning(message, content.url, self.label(saved))
            return Place()
        return Place(*(saved[name] for name in Place._fields))


class _ObjectReader(Reader):
    def __init__(self, polls: Iterator[Poll]) -> None:
        self._polls = polls

    def poll(self) -> Poll | NoData:
        return next(self._polls, NoData.END)

    def close(self) -> None:
        self._polls = iter(())
