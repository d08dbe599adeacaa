"""Where finished Parquet files go: to disk, or to a bucket."""

import secrets
from contextlib import suppress
from datetime import UTC, datetime
from typing import Protocol

import pyarrow as pa

from faucet_tui.connectors.files.staging import Staging
from faucet_tui.connectors.parquet.config import ParquetSinkConfig
from faucet_tui.connectors.s3.bucket import Bucket
from faucet_tui.connectors.s3.errors import DeniedError
from faucet_tui.core.errors import RefusedError
from faucet_tui.core.folders import state_folder
from faucet_tui.data.sink import Opening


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
