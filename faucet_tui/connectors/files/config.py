"""Defines the keys that the text-file connectors share."""

import codecs
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, ClassVar, Literal

from pydantic import AfterValidator, Field

from faucet_tui.connectors.files.globs import would_match
from faucet_tui.core.blocks import Mark, PathText, Problem, Severity
from faucet_tui.data.configs import SinkConfig, SourceConfig

Compression = Literal["auto", "none", "gzip", "zstd"]

_BY_SUFFIX: Mapping[str, Literal["gzip", "zstd"]] = {".gz": "gzip", ".zst": "zstd"}


def codec(path: str, compression: Compression) -> Literal["gzip", "zstd"] | None:
    """Says how the file at `path` is compressed, if it is."""
    if compression == "auto":
        return _BY_SUFFIX.get(Path(path).suffix.lower())
    return None if compression == "none" else compression


def _encoding(name: str) -> str:
    try:
        "".encode(name)
    except LookupError:
        raise ValueError(f"unknown encoding {name!r}; usual ones are utf-8, cp1252 and utf-16") from None
    return codecs.lookup(name).name


class FileSourceConfig(SourceConfig):
    path: PathText
    """A file, or a glob such as `data/*.csv`. Each file is one partition."""

    follow: Annotated[bool, Mark.TUNING, Field(examples=[True])] = False
    """Never end: read whole records as they are appended, and new files as they appear."""

    compression: Compression = "auto"
    """`auto` goes by the file's ending: `.gz` or `.zst`."""

    encoding: Annotated[str, AfterValidator(_encoding), Field(examples=["cp1252"])] = "utf-8"
    """The file's text encoding, such as `cp1252` or `utf-16`."""

    @property
    def endless(self) -> bool:
        return self.follow

    def reads(self, file: str) -> bool:
        return would_match(self.path, file)

    def describe(self) -> str:
        return f"{self.type_name} {self.path}"


class FileSinkConfig(SinkConfig):
    unsupported: ClassVar[Mapping[str, Severity]] = {"encryption": "error"}

    path: PathText
    """The file to write. Its folder is created."""

    append: Annotated[bool, Field(examples=[True])] = False
    """Add to the file. Otherwise it is replaced, in one step, when the run succeeds."""

    compression: Compression = "auto"
    """`auto` goes by the file's ending: `.gz` or `.zst`."""

    @property
    def replaces(self) -> str | None:
        return None if self.append else self.output_file

    @property
    def output_file(self) -> str:
        return os.path.realpath(self.path)

    def describe(self) -> str:
        return f"{self.type_name} {self.path}"

    def problems_continuing(self) -> Iterator[Problem]:
        if "append" in self.model_fields_set and not self.append:
            message = "the source resumes from its last run, so this file is appended to, not replaced"
            yield Problem(("append",), message, "warning")
