"""One object, as a file that is fetched a range at a time."""

import io
import os
from typing import Any

import pyarrow as pa

from faucet_tui.connectors.s3.errors import explained
from faucet_tui.core.errors import TransientError


class StoredObject(io.RawIOBase):
    def __init__(self, file: pa.NativeFile, url: str) -> None:
        self._file = file
        self._url = url
        self._offset = 0
        self.size = file.size()
        facts: Any = file.metadata()
        self.tag = f"{self.size}:" + (facts.get("ETag") or facts.get("Last-Modified", b"")).decode().strip(
            '"'
        )
        """Changes whenever the content does."""

    def readable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._offset

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._offset = offset + (0, self._offset, self.size)[whence]
        return self._offset

    def read(self, size: int = -1) -> bytes:
        left = max(0, self.size - self._offset)
        size = left if size < 0 else min(size, left)
        if not size:
            return b""
        # Arrow takes a short reply for a whole one, and leaves the rest of the buffer as it was.
        content = self._fetch(size, 0xFF)
        if content[-1] == 0xFF and (content := self._fetch(size, 0))[-1] != 0xFF:
            raise TransientError(f"cannot read {self._url}: the reply was cut short")
        self._offset += size
        return bytes(content)

    def _fetch(self, size: int, last_byte: int) -> bytearray:
        content = bytearray(size)
        content[-1] = last_byte
        with explained("read", self._url):
            self._file.seek(self._offset)
            self._file.readinto(content)
        return content
