"""Adds whole objects to a bucket. Their keys come from the write's token, so a retry adds no copy."""

import logging
import re
import secrets
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from itertools import count
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from faucet_tui.connectors.files.compression import Bytes, pack
from faucet_tui.connectors.files.config import codec
from faucet_tui.connectors.parquet.columns import Payload, folder_schema, joined, payload_of
from faucet_tui.connectors.parquet.storage import object_schemas
from faucet_tui.connectors.s3.bucket import Bucket, DeniedError
from faucet_tui.connectors.s3.config import S3SinkConfig
from faucet_tui.core.errors import FaucetError, explain
from faucet_tui.data.batch import Batch
from faucet_tui.data.sink import Opening, Sink, Write

log = logging.getLogger(__name__)

_PAGE_CODECS: dict[str, Any] = {"auto": "snappy", "none": "none", "gzip": "gzip", "zstd": "zstd"}


class S3Sink(Sink[Any]):
    """Writes JSON lines, or Parquet objects that each have the columns of their own rows."""

    ordered = False  # Keys sort in the order of the writes, whichever lands first.

    def __init__(self, config: S3SinkConfig) -> None:
        self.writers = config.concurrency
        self._config = config
        self._bucket = Bucket(config.address)
        self._earlier = pa.schema([])
        self._began = f"{datetime.now(UTC):%Y%m%dT%H%M%S%fZ}"
        self._own_tokens = map(f"{secrets.token_hex(12)}-{{}}".format, count())

    def open(self, opening: Opening) -> None:
        with suppress(DeniedError):  # Credentials may be allowed to write, and nothing else.
            self._bucket.require()
        if self._config.format == "parquet":
            ending = f"[^/]*{re.escape(self._config.extension)}"
            self._earlier = folder_schema(object_schemas(self._bucket, self._config.prefix, ending))

    def prepare(self, batch: Batch) -> Any:
        return payload_of(batch, self._earlier) if self._config.format == "parquet" else batch.json_lines()

    def write(self, write: Write[Any]) -> None:
        encode = self._parquet if self._config.format == "parquet" else self._json_lines
        stem = self._stem(write.token or next(self._own_tokens))
        stored: list[str] = []
        try:
            for index, content in enumerate(encode(write.parcels)):
                key = f"{stem}-{index:06}{self._config.extension}"
                self._bucket.upload(key, pa.BufferReader(content))
                stored.append(key)
        except Exception:
            self._delete_stored(stored)
            raise

    def _stem(self, token: str) -> str:
        run, dash, number = token.rpartition("-")
        return f"{self._config.prefix}{self._began}-{run}{dash}{number:0>9}"

    def _json_lines(self, payloads: Sequence[Bytes]) -> Iterator[Bytes]:
        packing = codec(f"name{self._config.extension}", self._config.compression)
        text = b"".join(payloads)
        if most := self._config.max_records_per_file:
            lines = text.splitlines(keepends=True)
            for start in range(0, len(lines), most):
                yield pack(b"".join(lines[start : start + most]), packing)
        else:
            yield pack(text, packing)

    def _parquet(self, payloads: Sequence[Payload]) -> Iterator[Bytes]:
        table = joined(payloads)
        most = self._config.max_records_per_file or table.num_rows
        for start in range(0, table.num_rows, most):
            file = pa.BufferOutputStream()
            pq.write_table(table.slice(start, most), file, compression=_PAGE_CODECS[self._config.compression])
            yield memoryview(file.getvalue())

    def _delete_stored(self, keys: Sequence[str]) -> None:
        try:
            for key in keys:
                self._bucket.delete(key)
        except FaucetError as error:
            log.warning("a failed write left objects, whose rows may be written twice: %s", explain(error))
