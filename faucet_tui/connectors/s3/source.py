"""Reads the objects under a prefix, each as one partition."""

import io
import logging
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Literal, NamedTuple

import msgspec
import pyarrow as pa

from faucet_tui.connectors.files.config import codec
from faucet_tui.connectors.files.content import Window, archive_error
from faucet_tui.connectors.files.decoder import RECORD_LIMIT
from faucet_tui.connectors.files.reader import Windows
from faucet_tui.connectors.jsonl.source import JsonlDecoder
from faucet_tui.connectors.parquet.source import StorageSource
from faucet_tui.connectors.parquet.storage import S3Storage
from faucet_tui.connectors.s3.bucket import Bucket, objects_of
from faucet_tui.connectors.s3.config import S3SourceConfig
from faucet_tui.core.errors import FaucetError
from faucet_tui.core.sizes import MIB, format_size
from faucet_tui.data.batch import BATCH_BYTES, Batch
from faucet_tui.data.json_batch import JsonBatch
from faucet_tui.data.lines import count_lines
from faucet_tui.data.source import BadRecord, Feed, Lag, NoData, Poll, Position, Reader, Source
from faucet_tui.data.values import UNREADABLE, why_unreadable

log = logging.getLogger(__name__)


RANGE_BYTES = 8 * MIB

ARRAY_LIMIT = 64 * MIB

_POSITION_VERSION = 1


class _Ranges(io.RawIOBase):
    """Reads an object in ranges, and gives no byte before it is known to be still the same."""

    def __init__(self, bucket: Bucket, key: str) -> None:
        self._bucket = bucket
        self._key = key
        self._object = bucket.open(key)
        self.tag, self.size = self._object.tag, self._object.size
        self.offset = 0
        self._fetched = io.BytesIO()

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1) -> bytes:
        chunk = self._fetched.read(size)
        if not chunk and self.offset < self.size:
            self._object.seek(self.offset)
            try:
                self._fetched = io.BytesIO(self._object.read(RANGE_BYTES))
            finally:
                self._bucket.require_unchanged(self._key, self.tag)
            chunk = self._fetched.read(size)
        self.offset += len(chunk)
        return chunk


class Content:
    def __init__(self, bucket: Bucket, key: str, codec: Literal["gzip", "zstd"] | None) -> None:
        self.key = key
        self.url = bucket.url(key)
        self._codec = codec
        self._stored = _Ranges(bucket, key)
        self.tag, self.size = self._stored.tag, self._stored.size
        self._stream: _Ranges | pa.NativeFile = self._stored
        if codec and self.size:
            self._stream = pa.CompressedInputStream(pa.PythonFile(self._stored, mode="r"), codec)
        self._given = 0

    def read(self, size: int) -> bytes:
        """Reads `size` bytes, or fewer only at the end."""
        chunks = []
        while size > 0 and (chunk := self._read_some(min(size, RANGE_BYTES))):
            chunks.append(chunk)
            size -= len(chunk)
            self._given += len(chunk)
        return b"".join(chunks)

    def skip(self, size: int) -> None:
        """Skips `size` bytes, before any read. A compressed object can be read only from its start."""
        if self._codec is None:
            self._stored.offset = self._given = size
        for done in range(self._given, size, RANGE_BYTES):
            self.read(min(RANGE_BYTES, size - done))

    def stored_before(self, offset: int) -> int:
        """Gives how much of the object lies before `offset` of its content. An estimate if compressed."""
        return self._stored.offset * offset // max(self._given, 1)

    def _read_some(self, size: int) -> bytes:
        try:
            return self._stream.read(size)
        except OSError as error:
            raise archive_error(self.url, self._codec, error, "upload it again") from None


class Place(NamedTuple):
    done: int = 0
    """Lines, or records, that lie behind."""
    offset: int = 0
    """Bytes of JSON lines that lie behind."""
    left: int = 0
    """Bytes of the object itself that lie ahead. An estimate if it is compressed or an array."""


Step = tuple[Batch | None, Sequence[BadRecord], Place]


def _json_lines(content: Content, start: Place, batch_size: int | None) -> Iterator[Step]:
    advice = "look for missing line breaks, or set `file_format` to what it is"
    windows = Windows(JsonlDecoder(content.url, batch_size), RECORD_LIMIT, advice)
    line, offset, text = start.done, start.offset, b""

    def read(size: int) -> Window:
        nonlocal text
        text += content.read(size + 1 - len(text))
        return Window(text[:size], len(text) <= size)

    content.skip(offset)
    if offset == 0:
        offset = windows.begin(read, growing=False)[1] or 0
        text = text[offset:]
    while piece := windows.cut(read, line + 1, growing=False)[1]:
        line += count_lines(text, piece.size) + (text[piece.size - 1] not in b"\r\n")
        offset += piece.size
        text = text[piece.size :]
        yield piece.batch, piece.bad, Place(line, offset, content.size - content.stored_before(offset))


def _json_array(content: Content, start: Place, batch_size: int | None) -> Iterator[Step]:
    items = _items(content)
    done = start.done
    while done < len(items):
        first, block = done, bytearray()
        while done < len(items) and len(block) < BATCH_BYTES and done - first < (batch_size or len(items)):
            block += msgspec.json.format(items[done], indent=-1) + b"\n"
            done += 1
        batch, faults = JsonBatch.from_block(bytes(block))
        bad = [BadRecord(f"{content.url}, record {first + at + 1:,}", why, raw) for at, why, raw in faults]
        yield batch, bad, Place(done, left=content.size * (len(items) - done) // len(items))


def _items(content: Content) -> list[msgspec.Raw]:
    text = _whole(content, ARRAY_LIMIT, "json_array").removeprefix(BOM_UTF8)
    try:
        return msgspec.json.decode(text, type=list[msgspec.Raw]) if text.strip() else []
    except msgspec.ValidationError:
        raise FaucetError(f"{content.url} is not a JSON array; set `file_format` to what it is") from None
    except UNREADABLE as error:
        raise FaucetError(f"{content.url}: {why_unreadable(error)}; fix it, or check `file_format`") from None


def _raw_text(content: Content, start: Place, batch_size: int | None) -> Iterator[Step]:
    if start.done:
        return
    whole = _whole(content, RECORD_LIMIT, "raw_text")
    try:
        record = {"key": content.key, "content": whole.decode("utf-8-sig")}
    except UnicodeDecodeError:
        text = whole.decode(errors="backslashreplace")
        yield None, [BadRecord(content.url, "it is not UTF-8 text", text)], Place(1)
    else:
        yield JsonBatch.from_records([record]), (), Place(1)


def _whole(content: Content, limit: int, form: str) -> bytes:
    if content.size > limit or len(whole := content.read(limit + 1)) > limit:
        raise FaucetError(
            f"{content.url} holds more than {format_size(limit)}, the limit for {form}; "
            "split it, or store it as JSON lines"
        )
    return whole


STEPS: Mapping[str, Callable[[Content, Place, int | None], Iterator[Step]]] = {
    "json_lines": _json_lines,
    "json_array": _json_array,
    "raw_text": _raw_text,
}


def source_for(config: S3SourceConfig) -> Source:
    bucket = Bucket(config.address)
    if config.file_format != "parquet":
        return TextSource(bucket, config)
    storage = S3Storage(bucket, partial(objects_of, bucket, config))
    return StorageSource(storage, None, config.concurrency, config.batch_size)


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
