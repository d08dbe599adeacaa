"""One Parquet file in the making. It has no name, and cannot be read, until it is published."""

from contextlib import suppress
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from faucet_tui.connectors.parquet.columns import fit, storable
from faucet_tui.connectors.parquet.config import ParquetSinkConfig
from faucet_tui.connectors.parquet.destinations import Destination
from faucet_tui.connectors.parquet.reading import ParquetRows
from faucet_tui.core.sizes import KIB, MIB

GROUP_BYTES = 8 * MIB
"""A run's peak memory grows by about three times this, while a file shrinks only a little."""

_DICTIONARY_BYTES = 128 * KIB
"""A column with more distinct values in a group is written plainly, which is quicker and no larger."""


class StagedFile:
    def __init__(self, destination: Destination, schema: pa.Schema, config: ParquetSinkConfig) -> None:
        self._destination = destination
        self.schema = schema
        self.rows = 0
        self.held_bytes = 0
        self._config = config
        self._stored = pa.schema([field.with_type(storable(field.type)) for field in schema])
        self._held: list[pa.Table] = []
        self._held_rows = 0
        self._staging = destination.stage()
        codec: Any = "none" if config.compression == "uncompressed" else config.compression
        try:
            self._file = self._staging.path.open("wb")
            self._writer = pq.ParquetWriter(
                self._file, self._stored, compression=codec, dictionary_pagesize_limit=_DICTIONARY_BYTES
            )
        except BaseException:
            self._staging.discard()
            raise

    @property
    def full(self) -> bool:
        limit = self._config.max_bytes_per_file
        return self.rows == self._config.max_rows_per_file or bool(limit and self._file.tell() >= limit)

    def room_for(self, table: pa.Table) -> int:
        """How many of the table's rows to add before asking whether the file is full."""
        rows = table.num_rows
        if self._config.max_bytes_per_file:
            room = max(0, self._group_bytes() - self.held_bytes)
            rows = min(rows, 1 + rows * room // max(1, table.nbytes))
        if self._config.max_rows_per_file:
            rows = min(rows, self._config.max_rows_per_file - self.rows)
        return rows

    def add(self, table: pa.Table) -> None:
        self._held.append(fit(table, self._stored))
        self.rows += table.num_rows
        self._held_rows += table.num_rows
        self.held_bytes += self._held[-1].nbytes
        if self.held_bytes >= self._group_bytes():
            self.write_held()
        elif self._held_rows >= self._config.row_group_size:
            self.write_held(keep=self._held_rows % self._config.row_group_size)

    def write_held(self, keep: int = 0) -> None:
        """Write all but the last `keep` of the rows that are in memory."""
        if not self._held:
            return
        table = pa.concat_tables(self._held)
        cut = table.num_rows - keep
        self._writer.write_table(table.slice(0, cut), min(cut, self._config.row_group_size))
        self._held = [table.slice(cut)] if keep else []
        self._held_rows = keep
        self.held_bytes = sum(rest.nbytes for rest in self._held)

    def copy_as(self, schema: pa.Schema) -> "StagedFile":
        """A new file with the same rows in other types. This one takes no more rows."""
        self._end()
        copy = StagedFile(self._destination, schema, self._config)
        try:
            with pa.OSFile(str(self._staging.path), "rb") as file:
                for batch in ParquetRows(file).batches():
                    copy.add(pa.Table.from_batches([batch]))
        except BaseException:
            copy.discard()
            raise
        return copy

    def publish(self) -> None:
        self._end()
        self._staging.publish()

    def discard(self) -> None:
        self._held, self.held_bytes = [], 0
        for close in (self._writer.close, self._file.close):
            with suppress(OSError, ValueError, pa.ArrowException):
                close()
        self._writer.is_open = False
        self._staging.discard()

    def _end(self) -> None:
        self.write_held()
        self._writer.close()
        self._file.close()

    def _group_bytes(self) -> int:
        """A file's size is known only for the groups written, so a small limit needs small groups."""
        limit = self._config.max_bytes_per_file
        return min(GROUP_BYTES, max(1, limit // 4)) if limit else GROUP_BYTES
