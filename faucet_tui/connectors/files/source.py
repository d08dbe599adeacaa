"""Reads text files, each as one partition. A subclass brings the format."""

import logging
import os
import time
from abc import abstractmethod
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from faucet_tui.connectors.files import globs
from faucet_tui.connectors.files.config import FileSourceConfig, codec
from faucet_tui.connectors.files.content import Content, ConvertedContent
from faucet_tui.connectors.files.decoder import Decoder
from faucet_tui.connectors.files.follow import Follower
from faucet_tui.connectors.files.reader import Cursor, FileReader
from faucet_tui.connectors.files.tracking import Claims, FilePosition, Tracker
from faucet_tui.core.errors import FaucetError
from faucet_tui.core.text import whole_number
from faucet_tui.data.schema import UNKNOWN, Schema
from faucet_tui.data.source import Feed, Lag, Position, Reader, Source

log = logging.getLogger(__name__)

# A large glob is looked at less often than every refresh, so that looking never crowds out reading.
_FILES_A_SECOND = 4000


class FileSource(Source):
    rewind_hint = "a line's number, or start"
    sequential = True
    _feed: Feed

    def __init__(self, config: FileSourceConfig) -> None:
        self._files = config
        self._encoding = config.encoding.removesuffix("-sig")
        self._path = config.path
        self._is_glob = False
        self._seen: dict[str, FilePosition | None] = {}  # Each partition's file at the last look.
        self._next_look = 0.0
        self._tracker = Tracker()
        self._claims = Claims()

    @abstractmethod
    def decoder(self, path: str) -> Decoder: ...

    @property
    def settled(self) -> bool:
        return self._claims.complete

    def open(self, feed: Feed) -> None:
        path = self._path = globs.as_saved(self._files.path)
        self._feed = feed
        self._is_glob = globs.is_glob(path)
        optional = self._files.may_be_absent
        found = globs.matches(path) if self._is_glob else globs.one_file(path, may_be_absent=optional)
        for folder in globs.closed_folders(path) if self._is_glob else ():
            log.warning("%s cannot be read, so no file in it is; check its permissions", folder)
        if not (found or optional or self._files.follow):
            raise FaucetError(
                f"no file matches {path}{globs.looked_in(path)}; "
                "check `path`, or set `follow: true` to wait for files"
            )
        self._seen = {path: FilePosition.start(status) for path, status in found.items()}
        self._claims.expect(found)
        feed.assign(list(found), last=not self._files.follow)

    def header_schema(self) -> Schema:
        """Reads the columns from the header, if the source is one file that no other will replace."""
        if not (self._is_glob or self._files.follow):
            # A bad header is left to the reader, whose error stalls the partition until the file is fixed.
            with suppress(FaucetError, OSError), Path(self._path).open("rb") as file:
                start = FilePosition.start(os.fstat(file.fileno()))
                return self._cursor_at(self._path, start).read_schema(file.fileno())
        return UNKNOWN

    def reader(self, partition: str, position: Position | None) -> Reader:
        saved = None if position is None else FilePosition.load(position)
        if self._files.follow:
            return Follower(partition, saved, self._cursor_at, self._tracker, self._claims, self._matches)
        return FileReader(partition, saved, self._cursor_at, self._tracker)

    def label(self, position: Position) -> str:
        return FilePosition.load(position).label()

    def lag(self, partition: str, position: Position | None) -> Lag:
        file = self._seen.get(partition)
        at = None if position is None else FilePosition.load(position)
        left = max(0, at.size - at.read) if at else 0
        if file is None or (at and not self._files.follow):
            return Lag(bytes=left) if at else Lag()
        if at and at.inode == file.inode:
            if file.modified < at.modified:
                return Lag(bytes=left)  # The reader has seen the file more lately than the last look.
            return Lag(bytes=file.size - at.read if file.size >= at.read else file.size)
        claim = self._claims.on(file.inode)
        read_elsewhere = claim.position.read if claim and claim.partition != partition else 0
        return Lag(bytes=left + max(0, file.size - read_elsewhere))

    def seek(self, partition: str, target: str, watermark: Position | None) -> Position | None:
        """Finds the last batch boundary before the line, in the file that the watermark is in."""
        at = None if watermark is None else FilePosition.load(watermark)
        line, most = (
            1 if target == "start" else whole_number(target.removeprefix("line")),
            at.line if at else 0,
        )
        if line is None or line > most + 1:
            raise FaucetError(f"cannot rewind to {target!r}; write start, or a line up to {most + 1:,}")
        if at is None:
            return None
        if (descriptor := self._tracker.find(partition, at)) is None:
            raise FaucetError(f"what was read of {partition} has been rewritten or removed")
        try:
            found = FilePosition.start(os.fstat(descriptor))
            cursor = self._cursor_at(partition, found)
            while cursor.advance(descriptor, growing=self._files.follow) and cursor.position.line < line:
                if cursor.position.offset > at.offset:
                    break
                found = cursor.position
        finally:
            os.close(descriptor)
        return found.stored()

    def refresh(self) -> None:
        if not self._files.follow or time.monotonic() < self._next_look:
            return
        found = globs.matches(self._path) if self._is_glob else {}
        new = [path for path in found if path not in self._seen]
        for path in [*self._seen, *new]:
            status = found.get(path) if self._is_glob else globs.status_of(path)
            self._seen[path] = None if status is None else FilePosition.start(status)
        if new:
            self._feed.assign(new, last=False)
        self._next_look = time.monotonic() + len(self._seen) // _FILES_A_SECOND

    def commit(self, positions: Mapping[str, Position]) -> None:
        for partition, position in positions.items():
            self._claims.commit(partition, FilePosition.load(position))

    def close(self) -> None:
        self._tracker.close()

    def _matches(self, path: str) -> bool:
        """Says whether a file beside a partition's is, or will be, a partition too."""
        return self._is_glob and Path(path).match(Path(self._path).name)

    def _cursor_at(self, path: str, position: FilePosition) -> Cursor:
        packing = codec(path, self._files.compression)
        plain = packing is None and self._encoding == "utf-8"
        content = Content() if plain else ConvertedContent(path, packing, self._encoding)
        return Cursor(content, self.decoder(path), position)
