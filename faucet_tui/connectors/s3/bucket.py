"""One bucket: listing it, and reading and writing its objects."""

import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any

import pyarrow as pa
from pyarrow import fs

from faucet_tui.connectors.s3.config import Address
from faucet_tui.connectors.s3.errors import explained
from faucet_tui.core import secrets
from faucet_tui.core.errors import FaucetError, TransientError
from faucet_tui.core.sizes import MIB

CONNECT_TIMEOUT = 5
SILENCE_TIMEOUT = 30

_ONE_REQUEST = 8 * MIB
"""Arrow sends less than 10 MiB in one request, and more in parts."""
_IN_FLIGHT = 20 * MIB


class Bucket:
    """Does no I/O until it is used. Any thread may call it."""

    def __init__(self, address: Address) -> None:
        self._address = address

    def url(self, key: str = "") -> str:
        return f"s3://{self._address.bucket}/{key}"

    def require(self) -> None:
        with explained("reach", self.url()):
            if self._store.get_file_info(self._address.bucket).type == fs.FileType.NotFound:
                raise FaucetError(f"there is no bucket {self.url()}; check `bucket`, or create it")

    def sizes(self, prefix: str) -> dict[str, int]:
        """The size of each object whose key begins with `prefix`, in key order."""
        with explained("list", self.url(prefix)):
            found = dict(sorted(self._under(prefix)))
        if not found:
            self.require()  # A wrong name must not pass for a day with no rows.
        return found

    def size(self, key: str) -> int | None:
        with explained("find", self.url(key)):
            info = self._store.get_file_info(self._path(key))
        if info.is_file:
            return info.size
        self.require()
        return None

    def open(self, key: str) -> tuple[pa.NativeFile, str]:
        """The object, which is fetched by ranges, and a tag that changes whenever its content does."""
        try:
            with explained("read", self.url(key)):
                file = self._store.open_input_file(self._path(key))
        except FileNotFoundError:
            raise FaucetError(f"{self.url(key)} was removed during the run; run again") from None
        except pa.ArrowInvalid:
            raise FaucetError(
                f"{self.url(key)} cannot be read, as its key has a leading or double slash; "
                "rename it, or narrow `prefix`"
            ) from None
        facts: dict[str, Any] = file.metadata()
        tag = facts.get("ETag") or facts.get("Last-Modified", b"")
        return file, f"{file.size()}:" + tag.decode().strip('"')

    def require_unchanged(self, key: str, tag: str) -> None:
        """Each range is a request of its own, so an overwritten object could give rows of both contents."""
        if self.open(key)[1] != tag:
            raise FaucetError(f"{self.url(key)} changed while it was being read; run again to read it anew")

    def fetch(self, key: str, file: pa.NativeFile, offset: int, size: int) -> bytes:
        size = min(size, file.size() - offset)
        with explained("read", self.url(key)):
            content = file.read_at(size, offset)
        if len(content) != size:
            raise TransientError(f"{self.url(key)} came cut short: {len(content):,} bytes of {size:,}")
        return content

    def upload(self, key: str, content: pa.NativeFile) -> None:
        """Store all of `content`, which is in memory or mapped, or nothing.

        Arrow's streams cannot be aborted: closing one, or dropping it, stores what it has. It refuses only
        after a part has failed in the background. So nothing else may fail once the stream is open.
        """
        size = content.size()
        with explained("write", self.url(key)):
            store = self._store if size <= _ONE_REQUEST else self._store_for_parts
            with store.open_output_stream(self._path(key), compression=None) as stream:
                while content.tell() < size:
                    stream.flush()  # Waits for the parts so far, which bounds memory.
                    stream.write(content.read_buffer(_IN_FLIGHT))

    def delete(self, key: str) -> None:
        with suppress(FileNotFoundError), explained("delete", self.url(key)):
            self._store.delete_file(self._path(key))

    def _under(self, prefix: str) -> Iterator[tuple[str, int]]:
        """Arrow lists only folders, so a prefix that ends within a name is looked for in its folder."""
        folder, _, begun = prefix.rpartition("/")
        selector = fs.FileSelector(self._path(folder), allow_not_found=True, recursive=not begun)
        for info in self._store.get_file_info(selector):
            key = info.path.partition("/")[2]
            if info.is_file and key.startswith(prefix):
                yield key, info.size
            elif begun and key.startswith(prefix):
                yield from self._under(f"{key}/")

    def _path(self, key: str) -> str:
        return f"{self._address.bucket}/{key}"

    @cached_property
    def _store(self) -> fs.S3FileSystem:
        return _connect(self._address, allow_delayed_open=True)

    @cached_property
    def _store_for_parts(self) -> fs.S3FileSystem:
        # With a delayed open, an upload whose start is refused would be closed as an empty object.
        return _connect(self._address, allow_delayed_open=False)


def _connect(address: Address, **options: Any) -> fs.S3FileSystem:
    for name in ("AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"):
        secrets.register(os.environ.get(name, ""))
    endpoint = address.endpoint_url or _variable("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL")
    region = address.region or _variable("AWS_REGION", "AWS_DEFAULT_REGION")
    return fs.S3FileSystem(
        endpoint_override=endpoint and endpoint.rstrip("/"),
        # Left unset, the region may be asked of EC2's metadata service, which knows nothing of this endpoint.
        region=region or ("us-east-1" if endpoint else None),
        connect_timeout=CONNECT_TIMEOUT,
        request_timeout=SILENCE_TIMEOUT,
        background_writes=True,
        retry_strategy=fs.AwsStandardS3RetryStrategy(max_attempts=1),  # The engine retries, and shows it.
        **options,
    )


def _variable(*names: str) -> str | None:
    return next(filter(None, map(os.environ.get, names)), None)
