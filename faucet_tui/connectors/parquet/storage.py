"""Lists, opens and stages Parquet files, on disk or in a bucket."""

import os
import secrets
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Protocol

import pyarrow as pa

from faucet_tui.connectors.files.globs import looked_in, matches, one_file
from faucet_tui.connectors.files.staging import Staging
from faucet_tui.connectors.parquet.config import ParquetFiles, ParquetSinkConfig
from faucet_tui.connectors.s3.bucket import Bucket, DeniedError, is_table_part, objects_under
from faucet_tui.core.errors import FaucetError, RefusedError
from faucet_tui.core.folders import state_folder
from faucet_tui.core.sizes import KIB, MIB
from faucet_tui.data.sink import Opening


class Shelf(ABC):
    buffer_size: int
    """How much of a column is read at a time."""

    if_unlike: str
    """What to do about files whose columns differ."""

    @abstractmethod
    def names(self) -> list[str]: ...

    @abstractmethod
    def open(self, name: str) -> tuple[pa.NativeFile, str]:
        """The file, and a tag that changes whenever its content does."""

    @abstractmethod
    def require_unchanged(self, name: str, file: pa.NativeFile, tag: str) -> None:
        """A file that is overwritten may look damaged, or give rows of both its contents."""

    def shown(self, name: str) -> str:
        return name


class LocalShelf(Shelf):
    buffer_size = 64 * KIB
    if_unlike = "narrow the pattern, or name the columns that they share in `columns`"

    def __init__(self, place: ParquetFiles, *, may_be_absent: bool) -> None:
        self._place = place
        self._may_be_absent = may_be_absent

    def names(self) -> list[str]:
        pattern = self._place.pattern
        if pattern is None:
            path = str(self._place.path)
            if Path(path).is_dir():
                raise FaucetError(f"{path} is a folder; use type glob, with {Path(path) / '*.parquet'}")
            return list(one_file(path, may_be_absent=self._may_be_absent))
        if (paths := list(matches(pattern))) or self._may_be_absent:
            return paths
        raise FaucetError(f"no file matches {pattern}{looked_in(pattern)}; check `pattern`")

    def open(self, name: str) -> tuple[pa.NativeFile, str]:
        file = pa.OSFile(name, "rb")
        return file, _tag(file)

    def require_unchanged(self, name: str, file: pa.NativeFile, tag: str) -> None:
        if _tag(file) != tag:
            raise FaucetError(f"{name} changed while it was being read; run again to read it anew")


class S3Shelf(Shelf):
    buffer_size = MIB
    if_unlike = "narrow `prefix`, or name the columns that they share in a parquet source's `columns`"

    def __init__(self, bucket: Bucket, keys: Callable[[], Iterable[str]]) -> None:
        self._bucket = bucket
        self._keys = keys

    def names(self) -> list[str]:
        return list(self._keys())

    def open(self, name: str) -> tuple[pa.NativeFile, str]:
        stored = self._bucket.open(name)
        return pa.PythonFile(stored, mode="r"), stored.tag

    def require_unchanged(self, name: str, file: pa.NativeFile, tag: str) -> None:
        self._bucket.require_unchanged(name, tag)

    def shown(self, name: str) -> str:
        return self._bucket.url(name)


def shelf_for(place: ParquetFiles, *, may_be_absent: bool) -> Shelf:
    if place.type != "s3":
        return LocalShelf(place, may_be_absent=may_be_absent)
    bucket = Bucket(place.address)

    def keys() -> Iterable[str]:
        if place.key is None:
            return objects_under(bucket, place.folder, is_table_part, may_be_absent=may_be_absent)
        if bucket.size(place.key) is not None:
            return [place.key]
        if may_be_absent:
            return []
        raise FaucetError(f"there is no object {bucket.url(place.key)}; check `key`, or use `prefix`")

    return S3Shelf(bucket, keys)


def _tag(file: pa.NativeFile) -> str:
    facts = os.fstat(file.fileno())
    return f"{facts.st_size}:{facts.st_mtime_ns}"


class Destination(Protocol):
    def open(self, opening: Opening) -> None:
        """Fail now, before any row is read, if nothing could be written."""

    def stage(self) -> Staging:
        """A private place for the next file."""


class LocalDestination:
    def __init__(self, config: ParquetSinkConfig, *, replacing: bool) -> None:
        self._path = config.path
        self._names_a_file = config.names_a_file
        self._replacing = replacing

    def open(self, opening: Opening) -> None:
        folder = self._path.parent if self._names_a_file else self._path
        if not self._replacing and not opening.may_create and not folder.exists():
            raise RefusedError(
                f"{folder} does not exist, but earlier runs have written rows that would not be read again; "
                "restore or create it, or start over with --restart",
                ["--restart"],
            )
        self.stage().discard()

    def stage(self) -> Staging:
        path = self._path
        if self._replacing:
            return Staging(path)
        name = _part_name()
        return Staging(path.with_name(f"{path.stem}-{name}") if self._names_a_file else path / name)


class S3Destination:
    def __init__(self, config: ParquetSinkConfig) -> None:
        self._bucket = Bucket(config.destination.address)
        self._prefix = config.destination.prefix

    def open(self, opening: Opening) -> None:
        with suppress(DeniedError):  # Credentials may be allowed to write, and nothing else.
            self._bucket.require()
        self.stage().discard()

    def stage(self) -> Staging:
        return _Upload(self._bucket, self._prefix + _part_name())


class _Upload(Staging):
    """A file on disk that is published by uploading it. After a TransientError that can be tried again."""

    def __init__(self, bucket: Bucket, key: str) -> None:
        folder = state_folder() / "uploads"
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        super().__init__(folder / "part.parquet")
        self._bucket = bucket
        self._key = key

    def publish(self) -> None:
        with pa.memory_map(str(self.path)) as content:
            self._bucket.upload(self._key, content)
        self.discard()


def _part_name() -> str:
    """Parts sort in the order of their making, and no two runs choose one name."""
    return f"{datetime.now(UTC):%Y%m%dT%H%M%S%fZ}-{secrets.token_hex(4)}.parquet"
