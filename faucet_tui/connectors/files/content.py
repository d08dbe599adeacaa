"""Reads a file's content as UTF-8 text, whatever its compression and encoding.

Nothing here owns a descriptor: each call is lent one, so that any number of files can be part read.
"""

import codecs
import io
import os
from typing import Literal, NamedTuple

import pyarrow as pa

from faucet_tui.core.errors import FaucetError
from faucet_tui.core.sizes import KIB, MIB, format_size

ZSTD_WINDOW_LIMIT = 128 * MIB
"""libzstd's own, which Arrow leaves as it is."""

_CHUNK = 256 * KIB

# Bytes that the encoding lacks become invalid UTF-8, so that the decoder reports them with their line.
_MARK_INVALID = "faucet_tui.mark_invalid"


def _mark_invalid(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return "".join(chr(0xDC00 + byte) for byte in error.object[error.start : error.end]), error.end


codecs.register_error(_MARK_INVALID, _mark_invalid)


def archive_error(place: str, codec: str | None, error: OSError, remedy: str) -> FaucetError:
    """Explains a decompressor's failure. `remedy` says how to get a valid copy."""
    if "too much memory" in str(error):
        return FaucetError(
            f"{place} needs a zstd window of more than {format_size(ZSTD_WINDOW_LIMIT)}, "
            "the limit; compress it again without --long"
        )
    if _is_truncation(error):
        return FaucetError(f"{place} is a truncated {codec} file; {remedy}, or wait until it is written")
    return FaucetError(
        f"{place} is not a valid {codec} file ({error}); {remedy}, or set `compression` to what it is"
    )


def _is_truncation(error: OSError) -> bool:
    return "truncated" in str(error).lower()


class Window(NamedTuple):
    text: bytes
    at_end: bool


class Content:
    """Reads a file that is plain UTF-8 already."""

    def window(self, descriptor: int, offset: int, size: int, *, growing: bool) -> Window:
        """Reads up to `size` bytes from `offset`, which never goes back.

        A `growing` file may stop anywhere.
        """
        # Asking for no more than there is spares a large allocation for each small file.
        left = os.fstat(descriptor).st_size - offset
        return Window(os.pread(descriptor, max(0, min(size, left)), offset), left <= size)

    def bytes_read(self, offset: int) -> int:
        """Gives how much of the file itself lies before `offset` of its text."""
        return offset


class _DescriptorStream(io.RawIOBase):
    """Reads whichever descriptor it was last given, as a stream."""

    descriptor = -1
    offset = 0

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1) -> bytes:
        chunk = os.pread(self.descriptor, size, self.offset)
        self.offset += len(chunk)
        return chunk

    def close(self) -> None:
        """Outlives each decompressor, which closes its input."""


class ConvertedContent(Content):
    """Reads a file that is compressed or in another encoding, and so can be read only from its start."""

    def __init__(self, path: str, codec: Literal["gzip", "zstd"] | None, encoding: str) -> None:
        self._path = path
        self._codec = codec
        self._encoding = encoding
        self._decoder = None if encoding == "utf-8" else codecs.getincrementaldecoder(encoding)(_MARK_INVALID)
        self._file = _DescriptorStream()
        self._archive: pa.NativeFile | None = None
        self._member_start = 0  # In the file: where an archive last ended whole.
        self._unpacked = 0  # Bytes taken from the archive since there.
        self._text = bytearray()
        self._text_end = 0

    def window(self, descriptor: int, offset: int, size: int, *, growing: bool) -> Window:
        self._file.descriptor = descriptor
        more = True
        while True:
            del self._text[: max(0, len(self._text) - (self._text_end - offset))]
            if not more or len(self._text) > size:
                return Window(bytes(memoryview(self._text)[:size]), len(self._text) <= size)
            chunk = self._unpack(growing) if self._codec else self._file.read(_CHUNK)
            more = bool(chunk)
            text = self._transcode(chunk, final=not more and not growing)
            self._text += text
            self._text_end += len(text)

    def bytes_read(self, offset: int) -> int:
        return self._file.offset * offset // max(self._text_end, offset, 1)

    def _unpack(self, growing: bool) -> bytes:
        try:
            chunk = (self._archive or self._reopen()).read(_CHUNK)
        except OSError as error:
            self._archive = None
            if error.errno is not None:
                raise
            if not (growing and _is_truncation(error)):
                raise archive_error(self._path, self._codec, error, "fetch it again") from None
            return b""
        self._unpacked += len(chunk)
        if not chunk:
            self._archive, self._member_start, self._unpacked = None, self._file.offset, 0
        return chunk

    def _reopen(self) -> pa.NativeFile:
        """Starts a new decompressor and catches up, since one cannot resume after meeting the end."""
        assert self._codec is not None
        self._file.offset = self._member_start
        self._archive = pa.CompressedInputStream(pa.PythonFile(self._file, mode="r"), self._codec)
        for done in range(0, self._unpacked, _CHUNK):
            self._archive.read(min(_CHUNK, self._unpacked - done))
        return self._archive

    def _transcode(self, chunk: bytes, *, final: bool) -> bytes:
        if self._decoder is None:
            return chunk
        try:
            return self._decoder.decode(chunk, final).encode(errors="surrogatepass")
        except UnicodeError as error:
            raise FaucetError(
                f"{self._path} is not {self._encoding} text ({error}); set `encoding` to what it is"
            ) from None
