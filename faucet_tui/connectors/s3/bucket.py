"""One bucket: listing it, and reading and writing its objects."""

from collections.abc import Iterator
from contextlib import suppress

import pyarrow as pa
from pyarrow import fs

from faucet_tui.connectors.s3.clients import clients_for
from faucet_tui.connectors.s3.config import Address
from faucet_tui.connectors.s3.errors import DeniedError, explained
from faucet_tui.connectors.s3.stored import StoredObject
from faucet_tui.core.errors import FaucetError
from faucet_tui.core.sizes import MIB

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
            # A wrong name must not pass for a day with no rows. Only a bucket that exists denies access.
            with suppress(DeniedError):
                self.require()
        return found

    def size(self, key: str) -> int | None:
        with explained("find", self.url(key)):
            info = self._store.get_file_info(self._path(key))
        if info.is_file:
            return info.size
        self.require()
        return None

    def open(self, key: str) -> StoredObject:
        # In a URL, such a key would name another object.
        if not {"", ".", ".."}.isdisjoint(key.split("/")):
            raise FaucetError(
                f"{self.url(key)} cannot be read, as its key has a leading or double slash, or a folder "
                "named . or ..; rename it, or narrow `prefix`"
            )
        try:
            with explained("read", self.url(key)):
                return StoredObject(self._store.open_input_file(self._path(key)), self.url(key))
        except FileNotFoundError:
            raise FaucetError(f"{self.url(key)} was removed during the run; run again") from None

    def require_unchanged(self, key: str, tag: str) -> None:
        """Each range is a request of its own, so an overwritten object could give rows of both contents."""
        if self.open(key).tag != tag:
            raise FaucetError(f"{self.url(key)} changed while it was being read; run again to read it anew")

    def upload(self, key: str, content: pa.NativeFile) -> None:
        """Store all of `content`, which is in memory or mapped, or nothing.

        Arrow's streams cannot be aborted: closing one, or dropping it, stores what it has. It refuses only
        after a part has failed in the background. So nothing else may fail once the stream is open.
        """
        size = content.size()
        with explained("write", self.url(key)):
            store = self._store if size <= _ONE_REQUEST else clients_for(self._address).for_parts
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

    @property
    def _store(self) -> fs.S3FileSystem:
        return clients_for(self._address).usual
