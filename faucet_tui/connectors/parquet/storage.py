"""Lists, opens and stages Parquet files, on disk or in a bucket."""

import heapq
import logging
import os
import re
import secrets
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Protocol

import pyarrow as pa

from faucet_tui.connectors.files.globs import looked_in, matches, one_file
from faucet_tui.connectors.files.staging import Staging
from faucet_tui.connectors.parquet.config import ParquetFiles, ParquetSinkConfig
from faucet_tui.connectors.parquet.reader import ParquetRows
from faucet_tui.connectors.s3.bucket import Bucket, DeniedError, is_table_part, objects_under
from faucet_tui.core.errors import FaucetError, RefusedError, TransientError, explain
from faucet_tui.core.folders import state_folder
from faucet_tui.core.sizes import KIB, MIB
from faucet_tui.data.sink import Opening

log = logging.getLogger(__name__)

_PART_END = r"[0-9a-f]{8}\.parquet"
_MOST_PARTS_READ = 8


class Storage(ABC):
    buffer_size: int
    """How much of a column is read at a time."""

    mismatch_advice: str
    """What to do about files whose columns differ."""

    @abstractmethod
    def names(self) -> list[str]: ...

    @abstractmethod
    def open(self, name: str) -> tuple[pa.NativeFile, str]:
        """Opens the file, and gives it with a tag that changes whenever its content does."""

    @abstractmethod
    def require_unchanged(self, name: str, file: pa.NativeFile, tag: str) -> None:
        """Fails if the file was overwritten, since it may then look damaged or give rows of both contents."""

    def shown(self, name: str) -> str:
        return name


class LocalStorage(Storage):
    buffer_size = 64 * KIB
    mismatch_advice = "narrow the pattern, or name the columns that they share in `columns`"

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


class S3Storage(Storage):
    buffer_size = MIB
    mismatch_advice = "narrow `prefix`, or name the columns that they share in a parquet source's `columns`"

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


def storage_for(place: ParquetFiles, *, may_be_absent: bool) -> Storage:
    if place.type != "s3":
        return LocalStorage(place, may_be_absent=may_be_absent)
    bucket = Bucket(place.address)

    def keys() -> Iterable[str]:
        if place.key is None:
            return objects_under(bucket, place.folder, is_table_part, may_be_absent=may_be_absent)
        if bucket.size(place.key) is not None:
            return [place.key]
        if may_be_absent:
            return []
        raise FaucetError(f"there is no object {bucket.url(place.key)}; check `key`, or use `prefix`")

    return S3Storage(bucket, keys)


def _tag(file: pa.NativeFile) -> str:
    facts = os.fstat(file.fileno())
    return f"{facts.st_size}:{facts.st_mtime_ns}"


class Destination(Protocol):
    def open(self, opening: Opening) -> None:
        """Fails now, before any row is read, if nothing could be written."""

    def stage(self) -> Staging:
        """Gives a private place for the next file."""

    def earlier_schemas(self) -> Iterator[pa.Schema]:
        """Reads the schemas of the parts that earlier runs wrote, newest first."""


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

    def earlier_schemas(self) -> Iterator[pa.Schema]:
        path = self._path.absolute()
        folder, start = (path.parent, f"{path.stem}-") if self._names_a_file else (path, "")
        names = () if self._replacing else map(str, folder.glob("*.parquet"))
        return _part_schemas(names, f"{folder}/{start}", _PART_END, lambda name: pa.OSFile(name, "rb"))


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

    def earlier_schemas(self) -> Iterator[pa.Schema]:
        return object_schemas(self._bucket, self._prefix, _PART_END)


def object_schemas(bucket: Bucket, prefix: str, ending: str) -> Iterator[pa.Schema]:
    """Reads the schemas of a sink's objects, newest first. `ending` matches what follows a key's time."""
    try:
        keys = bucket.keys_beside(prefix)
    except DeniedError as error:  # Credentials may be allowed to write, and nothing else.
        log.warning("the types of earlier parts are not known, and may differ: %s", explain(error))
        keys = []
    return _part_schemas(keys, prefix, ending, lambda key: pa.PythonFile(bucket.open(key), mode="r"))


def _part_schemas(
    names: Iterable[str], start: str, ending: str, open_part: Callable[[str], pa.NativeFile]
) -> Iterator[pa.Schema]:
    is_part = re.compile(f"{re.escape(start)}[0-9]{{8}}T[0-9]{{12}}Z-{ending}").fullmatch
    for name in heapq.nlargest(_MOST_PARTS_READ, filter(is_part, names)):
        try:
            with open_part(name) as file:
                schema = ParquetRows(file).schema
        except TransientError:
            raise
        except (FaucetError, OSError, pa.ArrowException) as error:
            log.warning("the types of %s are not known, and may differ: %s", name, explain(error))
        else:
            yield schema


class _Upload(Staging):
    """Stages a file on disk and publishes it by uploading, which can be retried after a TransientError."""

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
    """Makes a unique name for a part. Names sort in the order that they were made."""
    return f"{datetime.now(UTC):%Y%m%dT%H%M%S%fZ}-{secrets.token_hex(4)}.parquet"
