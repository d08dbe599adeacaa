"""Lists, reads and writes the objects of one bucket, and classifies S3's errors."""

import io
import os
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial
from itertools import islice
from typing import Any, NamedTuple

import pyarrow as pa
from pyarrow import fs

from faucet_tui.connectors.s3.config import Address, S3SourceConfig
from faucet_tui.core import secrets
from faucet_tui.core.errors import FaucetError, TransientError
from faucet_tui.core.sizes import MIB

_REPORT = re.compile(
    r"AWS Error (?P<kind>\w+|\[code \d+\])(?: \(HTTP status (?P<status>-?\d+)\))? during \w+ operation: "
    r"(?:Unable to parse ExceptionName: (?P<name>\S+) Message:)?(?P<said>.*)",
    re.DOTALL,
)
_UNTRUSTED = "curlCode: 60,"
_ARCHIVED = "[code 136]"
"""InvalidObjectState, for which Arrow has no name."""

# Arrow's names for the errors that it knows, and S3's own for the rest.
_TRANSIENT = {
    "INTERNAL_FAILURE",
    "NETWORK_CONNECTION",
    "REQUEST_TIMEOUT",
    "REQUEST_TIME_TOO_SKEWED",
    "SERVICE_UNAVAILABLE",
    "SLOW_DOWN",
    "THROTTLING",
    "BadDigest",
    "ConditionalRequestConflict",
    "IncompleteBody",
    "KMS.ThrottlingException",
    "OperationAborted",
}
_CREDENTIALS = "check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE"
_ADVICE = {
    "ACCESS_DENIED": f"{_CREDENTIALS}, and that the bucket's policy allows this",
    "INVALID_ACCESS_KEY_ID": _CREDENTIALS,
    "SIGNATURE_DOES_NOT_MATCH": _CREDENTIALS,
    "NETWORK_CONNECTION": "check the network, `endpoint_url` and `region`",
    "NO_SUCH_BUCKET": "check `bucket`, or create it",
    "NO_SUCH_KEY": "it was removed during the run, so run again",
    "REQUEST_TIME_TOO_SKEWED": "check this machine's clock",
    "AuthorizationHeaderMalformed": "check `region`",
    "ExpiredToken": "renew the credentials, and run again",
    _ARCHIVED: "if it is archived, restore it first",
}

CONNECT_TIMEOUT = 5
READ_TIMEOUT = 30

_making = threading.Lock()

_ONE_REQUEST = 8 * MIB
"""Arrow sends less than 10 MiB in one request, and more in parts."""
_IN_FLIGHT = 20 * MIB


class DeniedError(FaucetError):
    """Signals that the credentials do not allow this request, though they may allow others."""


@contextmanager
def explained(doing: str, url: str) -> Iterator[None]:
    """Turns a failed request into words. Any other error, such as a damaged file's, passes through."""
    try:
        yield
    except OSError as error:
        if not (report := _REPORT.search(str(error))):
            raise
        raise _failure(f"cannot {doing} {url}", report) from None


def _failure(cannot: str, report: re.Match[str]) -> FaucetError:
    code, status = report["name"] or report["kind"], int(report["status"] or 0)
    said = " ".join(report["said"].split()).rstrip(".")
    if _UNTRUSTED in said:
        return FaucetError(f"{cannot}: its certificate is not trusted ({said}); check `endpoint_url`")
    cause = code.lower().replace("_", " ")
    if status:
        cause = "a damaged reply" if status < 0 else f"HTTP status {status} {report['name'] or ''}".strip()
    if said and not said.startswith("No response body"):
        cause += f" ({said})"
    advice = "check `region`" if status in (301, 307) else _ADVICE.get(code)
    message = "; ".join(filter(None, (f"{cannot}: {cause}", advice)))
    if code in _TRANSIENT or status < 0 or status in (408, 429) or (status >= 500 and status != 501):
        return TransientError(message)
    return (DeniedError if code == "ACCESS_DENIED" or status == 403 else FaucetError)(message)


class Clients(NamedTuple):
    usual: fs.S3FileSystem
    """Uploads a small object in one request."""
    for_parts: fs.S3FileSystem
    """Begins an upload on opening it. Otherwise one whose start is refused is closed as an empty object."""


def clients_for(address: Address) -> Clients:
    """Gives the cached clients for an address.

    Making a client stops every thread until all S3 requests in flight end, so each is made only once.
    """
    for name in ("AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"):
        secrets.register(os.environ.get(name, ""))
    endpoint = address.endpoint_url or _variable("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL")
    region = address.region or _variable("AWS_REGION", "AWS_DEFAULT_REGION")
    # Left unset, the region may be asked of EC2's metadata service, which knows nothing of another store.
    with _making:
        return _made(endpoint.rstrip("/"), region or "us-east-1") if endpoint else _made(None, region)


@cache
def _made(endpoint: str | None, region: str | None) -> Clients:
    client: Any = partial(
        fs.S3FileSystem,
        endpoint_override=endpoint,
        region=region,
        connect_timeout=CONNECT_TIMEOUT,
        request_timeout=READ_TIMEOUT,
        background_writes=True,
        retry_strategy=fs.AwsStandardS3RetryStrategy(max_attempts=1),  # The engine retries, and shows it.
    )
    return Clients(client(allow_delayed_open=True), client(allow_delayed_open=False))


def _variable(*names: str) -> str | None:
    return next(filter(None, map(os.environ.get, names)), None)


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
        """Gives the size of each object whose key begins with `prefix`, in key order."""
        with explained("list", self.url(prefix)):
            found = dict(sorted(self._under(prefix)))
        if not found:
            # A wrong name must not pass for a day with no rows. Only a bucket that exists denies access.
            with suppress(DeniedError):
                self.require()
        return found

    def keys_beside(self, prefix: str) -> list[str]:
        """Lists the keys that begin with `prefix` and lie in its folder itself, in no order."""
        selector = fs.FileSelector(self._path(prefix.rpartition("/")[0]), allow_not_found=True)
        with explained("list", self.url(prefix)):
            found = self._store.get_file_info(selector)
        keys = (info.path.partition("/")[2] for info in found if info.is_file)
        return [key for key in keys if key.startswith(prefix)]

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
        """Fails if the object was overwritten.

        Each range is a request of its own, so an overwritten object could give rows of both contents.
        """
        if self.open(key).tag != tag:
            raise FaucetError(f"{self.url(key)} changed while it was being read; run again to read it anew")

    def upload(self, key: str, content: pa.NativeFile) -> None:
        """Stores all of `content`, which is in memory or mapped, or nothing.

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
        """Lists the objects under a prefix.

        Arrow lists only folders, so a prefix that ends within a name is looked for in its folder.
        """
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


def objects_of(bucket: Bucket, config: S3SourceConfig) -> dict[str, int]:
    """Lists the source's objects with their sizes, in key order."""
    wanted = is_table_part if config.file_format == "parquet" else bool
    found = objects_under(bucket, config.prefix or "", wanted, may_be_absent=config.may_be_absent)
    return dict(islice(found.items(), config.max_objects))


def objects_under(
    bucket: Bucket, prefix: str, wanted: Callable[[str], bool], *, may_be_absent: bool
) -> dict[str, int]:
    found = {key: size for key, size in bucket.sizes(prefix).items() if wanted(key)}
    if not found and not may_be_absent:
        raise FaucetError(f"there is no object to read under {bucket.url(prefix)}; check `prefix`")
    return found


def is_table_part(key: str) -> bool:
    """Tells a table's files from what Spark and Hadoop leave beside them, such as `_SUCCESS` and `.a.crc`."""
    name = key.rpartition("/")[2]
    return not name.startswith(("_", ".")) or name.lower().endswith(".parquet")
