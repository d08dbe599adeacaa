from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, ClassVar, Literal

from pydantic import Field

from faucet_tui.connectors.files.matching import would_match
from faucet_tui.core.blocks import Block, Mark, PathText, Problem, Severity, Size
from faucet_tui.data.configs import SinkConfig, SourceConfig

_S3_KEYS: Mapping[str, Severity] = dict.fromkeys(("bucket", "prefix", "region", "endpoint_url"), "error")


def _place_problems(kind: str, needed: str, given: Mapping[str, str | None]) -> Iterator[Problem]:
    if kind == "s3":
        message = "faucet-stream has Parquet on s3, but it is not supported here; use local_path"
        yield Problem(("type",), message, code="unsupported")
        return
    for key, value in given.items():
        if key != needed and value is not None:
            yield Problem((key,), f"type {kind} takes `{needed}`, not `{key}`")
            return
    if given[needed] is None:
        yield Problem((), f"type {kind} needs `{needed}`", code="missing")


class ParquetFiles(Block):
    """Which Parquet files to read."""

    unsupported: ClassVar[Mapping[str, Severity]] = {**_S3_KEYS, "key": "error"}

    type: Literal["local_path", "glob", "s3"]
    """`local_path` for one file, `glob` for several. `s3` is not supported."""

    path: PathText | None = None
    """For `local_path`: the file."""

    pattern: PathText | None = None
    """For `glob`: a pattern such as `data/*.parquet`. Each file is one partition."""

    def problems(self) -> Iterator[Problem]:
        needed = "pattern" if self.type == "glob" else "path"
        return _place_problems(self.type, needed, {"path": self.path, "pattern": self.pattern})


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
        return would_match(self.source.path or self.source.pattern or "", file)

    def describe(self) -> str:
        return f"parquet {self.source.path or self.source.pattern}"


class ParquetDestination(Block):
    """Where Parquet files go."""

    unsupported: ClassVar[Mapping[str, Severity]] = {**_S3_KEYS, "allow_http": "error"}

    type: Literal["local_path", "s3"]
    """`local_path`. `s3` is not supported."""

    path: PathText | None = None
    """A name that ends in `.parquet` is one file, which each run replaces. Any other is a folder of parts."""

    def problems(self) -> Iterator[Problem]:
        return _place_problems(self.type, "path", {"path": self.path})


class ParquetSinkConfig(SinkConfig):
    """Writes one Parquet file, or a folder of part files. The first batch gives the columns."""

    type_name = "parquet"
    implementation = "faucet_tui.connectors.parquet.sink:ParquetSink"
    unsupported: ClassVar[Mapping[str, Severity]] = {"schema": "warning"}

    destination: Annotated[
        ParquetDestination, Field(examples=[{"type": "local_path", "path": "./out/orders"}])
    ]
    """Where to write: one file if the path ends in `.parquet`, or else a folder of parts."""

    compression: Annotated[Literal["snappy", "uncompressed", "gzip", "zstd", "lz4"], Mark.TUNING] = "snappy"
    """How the file's pages are compressed."""

    row_group_size: Annotated[int, Field(ge=1), Mark.TUNING] = 1_048_576
    """The most rows in a row group. A group also ends at 32 MiB, to bound memory."""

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
    def names_a_file(self) -> bool:
        return (self.destination.path or "").lower().endswith(".parquet")

    @property
    def replaces(self) -> str | None:
        in_parts = self.max_rows_per_file or self.max_bytes_per_file or not self.names_a_file
        return None if in_parts else str(self.path.resolve())

    def describe(self) -> str:
        return f"parquet {self.destination.path}"

    def problems_continuing(self) -> Iterator[Problem]:
        if self.replaces:
            message = (
                "the source goes on from its last run and a Parquet file cannot be appended to, so parts "
                f"named {self.path.stem}-*.parquet are written beside this path; name a folder instead"
            )
            yield Problem(("destination", "path"), message, "warning")
