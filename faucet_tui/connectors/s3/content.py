"""An object's content, unpacked, as a stream."""

import io
from typing import Literal

import pyarrow as pa

from faucet_tui.connectors.files.content import archive_error
from faucet_tui.connectors.s3.bucket import Bucket
from faucet_tui.core.sizes import MIB

RANGE_BYTES = 8 * MIB


class _Ranges(io.RawIOBase):
    """The stored bytes. None is given out before the object is known to be still the same."""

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
        """Fewer than `size` bytes only at the end."""
        chunks = []
        while size > 0 and (chunk := self._read_some(min(size, RANGE_BYTES))):
            chunks.append(chunk)
            size -= len(chunk)
            self._given += len(chunk)
        return b"".join(chunks)

    def skip(self, size: int) -> None:
        """Call before any read. A compressed object can be read only from its start."""
        if self._codec is None:
            self._stored.offset = self._given = size
        for done in range(self._given, size, RANGE_BYTES):
            self.read(min(RANGE_BYTES, size - done))

    def stored_before(self, offset: int) -> int:
        """How much of the object itself lies before `offset` of its content. An estimate if compressed."""
        return self._stored.offset * offset // max(self._given, 1)

    def _read_some(self, size: int) -> bytes:
        try:
            return self._stream.read(size)
        except OSError as error:
            raise archive_error(self.url, self._codec, error, "upload it again") from None
