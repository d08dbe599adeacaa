from abc import abstractmethod
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, ClassVar, Literal

from pydantic import Field

from faucet_tui.connectors.files.globs import would_match
from faucet_tui.connectors.s3.config import Address, BucketName, Endpoint, KeyText
from faucet_tui.core.blocks import Block, Mark, PathText, Problem, Severity, Size, Text
from faucet_tui.data.configs import SinkConfig, SourceConfig


class _Place(Block):
    type: str
    """Where the files are."""

    bucket: BucketName | None = None
    """For `s3`: the bucket's name."""

    region: Text | None = None
    """For `s3`: the bucket's region. Unset: as `AWS_REGION` or the AWS profile says."""

    endpoint_url: Endpoint | None = None
    """For `s3`: the address of a store other than AWS, such as MinIO."""

    @property
    def address(self) -> Address:
        return Address(self.bucket or "", self.region, self.endpoint_url)

    def problems(self) -> Iterator[Problem]:
        needed = {"local_path": "path", "glob": "pattern", "s3": "bucket"}[self.type]
        for key, value in self:
            fits = key not in ("path", "pattern") if self.type == "s3" else key == needed
            if value and key != "type" and not fits:
                yield Problem((key,), f"type {self.type} takes `{needed}`, not `{key}`")
                return
        if getattr(self, needed) is None:
            yield Problem((), f"type {self.type} needs `{needed}`", code="missing")
        elif self.type == "s3":
            yield from self._s3_problems()

    @abstractmethod
    def _s3_problems(self) -> Iterator[Problem]: ...


class ParquetFiles(_Place):
    """Which Parquet files to read."""

    type: Literal["local_path", "glob", "s3"]
    """`local_path` for one file, `glob` for several, `s3` for objects in a bucket."""

    path: PathText | None = None
    """For `local_path`: the file."""

    pattern: PathText | None = None
    """For `glob`: a pattern such as `data/*.parquet`. Each file is one partition."""

    prefix: KeyText | None = None
    """For `s3`: a folder in the bucket. Each object in it, at any depth, is one partition."""

    key: Annotated[KeyText, Field(pattern="[^/]$")] | None = None
    """For `s3`: one object, in place of `prefix`."""

    @property
    def folder(self) -> str:
        return f"{self.prefix.rstrip('/')}/" if self.prefix else ""

    def _s3_problems(self) -> Iterator[Problem]:
        if self.key is None and self.prefix is None:
            yield Problem((), "type s3 needs `key` for one object, or `prefix` for a folder", code="missing")
        elif self.key is not None and self.prefix is not None:
            yield Problem(("key",), "give `key` or `prefix`, not both")


class ParquetSourceConfig(SourceConfig):
    """Reads Parquet files, which must have the same columns."""

    type_name = "parquet"
    implementation = "faucet_tui.connectors.parquet.source:ParquetSource"

    source: Annotated[ParquetFiles, Field(examples=[{"type": "local_path", "path": "./orders.parquet"}])]
    """Which files to read."""

    columns: Annotated[list[str] | None, Field(min_length=1)] = None
    """Read only these columns, in this order."""

    concurrency: Annotated[int, Field(ge=1, le=256), Mark.TUNING] = 4
    """How many files may be read at the same moment."""

    def reads(self, file: str) -> bool:
        return self.source.type != "s3" and would_match(self.source.path or self.source.pattern or "", file)

    def describe(self) -> str:
        if self.source.type == "s3":
            return f"parquet s3://{self.source.address.describe(self.source.key or self.source.folder)}"
        return f"parquet {self.source.path or self.source.pattern}"


class ParquetDestination(_Place):
    """Where Parquet files go."""

    type: Literal["local_path", "s3"]
    """`local_path` for a file or a folder, `s3` for parts in a bucket."""

    path: PathText | None = None
    """A name that ends in `.parquet` is one file, which each run replaces. Any other is a folder of parts."""

    prefix: KeyText = ""
    """For `s3`: what each part's key begins with. End it in `/` to make it a folder."""

    allow_http: Annotated[bool, Mark.TUNING] = False
    """For `s3`: allow an `endpoint_url` that begins with `http://`."""

    def _s3_problems(self) -> Iterator[Problem]:
        if (self.endpoint_url or "").startswith("http://") and not self.allow_http:
            yield Problem(
                ("endpoint_url",), "http:// is not encrypted; use https://, or set `allow_http: true`"
            )


class ParquetSinkConfig(SinkConfig):
    """Writes one Parquet file, or a folder of part files. Columns keep the types that the source declares."""

    type_name = "parquet"
    implementation = "faucet_tui.connectors.parquet.sink:ParquetSink"
    has_columns = True
    unsupported: ClassVar[Mapping[str, Severity]] = {"schema": "warning"}

    destination: Annotated[
        ParquetDestination, Field(examples=[{"type": "local_path", "path": "./out/orders"}])
    ]
    """Where to write: one file if the path ends in `.parquet`, or else a folder of parts."""

    compression: Annotated[Literal["snappy", "uncompressed", "gzip", "zstd", "lz4"], Mark.TUNING] = "snappy"
    """How the file's pages are compressed."""

    row_group_size: Annotated[int, Field(ge=1), Mark.TUNING] = 1_048_576
    """The most rows in a row group. A group also ends at 8 MiB, to bound memory."""

    max_rows_per_file: Annotated[int | None, Field(ge=1), Mark.TUNING] = None
    """Write part files of at most this many rows."""

    max_bytes_per_file: Annotated[Annotated[Size, Field(ge=1)] | None, Mark.TUNING] = None
    """Write part files, starting a new one when this size is reached."""

    on_unknown_field: Literal["error", "warn"] = "error"
    """What to do with a field that has no column: fail its batch, or leave it out and say so."""

    @property
    def path(self) -> Path:
        return Path(self.destination.path or "")

    @property
    def shown(self) -> str:
        place = self.destination
        return f"s3://{place.bucket}/{place.prefix}" if place.type == "s3" else str(self.path)

    @property
    def names_a_file(self) -> bool:
        return (self.destination.path or "").lower().endswith(".parquet")

    @property
    def replaces(self) -> str | None:
        in_parts = self.max_rows_per_file or self.max_bytes_per_file or not self.names_a_file
        return None if in_parts else str(self.path.resolve())

    def describe(self) -> str:
        if self.destination.type == "s3":
            return f"parquet s3://{self.destination.address.describe(self.destination.prefix)}"
        return f"parquet {self.destination.path}"

    def problems_continuing(self) -> Iterator[Problem]:
        if self.replaces:
            message = (
                "the source resumes from its last run and a Parquet file cannot be appended to, so parts "
                f"named {self.path.stem}-*.parquet are written beside this path; name a folder instead"
            )
            yield Problem(("destination", "path"), message, "warning")
