import re
from collections.abc import Iterator
from typing import Annotated, Literal, NamedTuple
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field

from faucet_tui.connectors.files.config import Compression
from faucet_tui.core.blocks import Mark, Problem, Text
from faucet_tui.data.configs import SinkConfig, SourceConfig


def _bucket(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9._-]+", name):
        raise ValueError("give the bucket's name alone, such as `lake`, with no s3:// and no slash")
    return name


def _key(key: str) -> str:
    if key.startswith(("/", "s3://")) or "//" in key:
        raise ValueError("write it as in `raw/orders/`: with no s3://, no leading slash and no double slash")
    return key


def _endpoint(url: str) -> str:
    if not re.fullmatch(r"https?://[^\s/@?#]+(/[^\s?#]*)?", url):
        raise ValueError("give an address such as https://s3.example.com, with no user or password in it")
    return url


BucketName = Annotated[str, AfterValidator(_bucket)]
KeyText = Annotated[str, AfterValidator(_key)]
Endpoint = Annotated[str, AfterValidator(_endpoint)]


class Address(NamedTuple):
    """Which bucket, and where it is."""

    bucket: str
    region: str | None
    endpoint_url: str | None

    def describe(self, prefix: str | None) -> str:
        server = f" at {urlsplit(self.endpoint_url).netloc}" if self.endpoint_url else ""
        return f"{self.bucket}/{prefix or ''}{server}"


class S3SourceConfig(SourceConfig):
    """Reads the objects under a prefix in S3. Credentials come from the usual AWS variables and files."""

    type_name = "s3"
    implementation = "faucet_tui.connectors.s3.source:source_for"

    bucket: Annotated[BucketName, Field(examples=["lake"])]
    """The bucket's name."""

    prefix: Annotated[KeyText | None, Field(examples=["raw/orders/"])] = None
    """Read the objects whose keys begin with this. Each is one partition."""

    file_format: Literal["json_lines", "json_array", "raw_text", "parquet"] = "json_lines"
    """What each object holds. `raw_text` makes one record of it, with `key` and `content`."""

    region: Text | None = None
    """The bucket's region. Unset: as `AWS_REGION` or the AWS profile says."""

    endpoint_url: Endpoint | None = None
    """The address of a store other than AWS, such as MinIO."""

    max_objects: Annotated[int | None, Field(ge=1)] = None
    """Read only this many objects: the first, in key order."""

    concurrency: Annotated[int, Field(ge=1, le=256), Mark.TUNING] = 4
    """How many objects may be read at the same moment."""

    compression: Compression = "auto"
    """`auto` goes by each key's ending: `.gz` or `.zst`. Not for `parquet`."""

    verify_length: Annotated[bool, Mark.TUNING] = True
    """Accepted for faucet-stream's configs. An object's length is always checked."""

    verify_checksum: Annotated[bool, Mark.TUNING] = False
    """Accepted for faucet-stream's configs. `true` is not supported."""

    @property
    def address(self) -> Address:
        return Address(self.bucket, self.region, self.endpoint_url)

    def describe(self) -> str:
        return f"s3 {self.address.describe(self.prefix)}"

    def problems(self) -> Iterator[Problem]:
        if self.verify_checksum:
            message = "checksums are not verified here, only each object's length and that it did not change"
            yield Problem(("verify_checksum",), message, "warning", "unsupported")
        if self.file_format == "parquet" and self.compression in ("gzip", "zstd"):
            yield Problem(("compression",), "a Parquet file says how it is compressed; remove this key")


class S3SinkConfig(SinkConfig):
    """Adds an object to S3 for each write. Credentials come from the usual AWS variables and files."""

    type_name = "s3"
    implementation = "faucet_tui.connectors.s3.sink:S3Sink"

    bucket: Annotated[BucketName, Field(examples=["lake"])]
    """The bucket's name. It must exist."""

    prefix: Annotated[KeyText, Field(examples=["out/orders/"])] = ""
    """What each key begins with. End it in `/` to make it a folder."""

    format: Literal["json_lines", "parquet"] = "json_lines"
    """What each object holds."""

    file_extension: Annotated[str | None, Field(pattern=r"^[^/]*$")] = None
    """What each key ends with. Unset: `.jsonl` or `.parquet`, plus `.gz` or `.zst` by `compression`."""

    region: Text | None = None
    """The bucket's region. Unset: as `AWS_REGION` or the AWS profile says."""

    endpoint_url: Endpoint | None = None
    """The address of a store other than AWS, such as MinIO."""

    max_records_per_file: Annotated[int | None, Field(ge=1), Mark.TUNING] = None
    """The most records in an object."""

    concurrency: Annotated[int, Field(ge=1, le=256), Mark.TUNING] = 4
    """How many objects may be uploaded at the same moment."""

    compression: Compression = "auto"
    """`auto` goes by `file_extension`: `.gz` or `.zst`. For `parquet`, it is how the pages are compressed."""

    @property
    def address(self) -> Address:
        return Address(self.bucket, self.region, self.endpoint_url)

    @property
    def extension(self) -> str:
        if self.file_extension is not None:
            return self.file_extension
        if self.format == "parquet":
            return ".parquet"
        return {"gzip": ".jsonl.gz", "zstd": ".jsonl.zst"}.get(self.compression, ".jsonl")

    def describe(self) -> str:
        return f"s3 {self.address.describe(self.prefix)}"
