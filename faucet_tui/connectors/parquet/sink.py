"""Writes one Parquet file that is replaced, or part files that appear whole (rule 10)."""

import logging
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from faucet_tui.connectors.files.staging import write_error
from faucet_tui.connectors.parquet.columns import common_type, fit, storable
from faucet_tui.connectors.parquet.config import ParquetSinkConfig
from faucet_tui.connectors.parquet.reader import ParquetRows
from faucet_tui.connectors.parquet.storage import Destination, LocalDestination, S3Destination
from faucet_tui.core.errors import FaucetError, RecordError, TransientError, explain
from faucet_tui.core.sizes import KIB, MIB
from faucet_tui.data.batch import Batch
from faucet_tui.data.sink import Opening, Sink, Write
from faucet_tui.data.values import field_error

log = logging.getLogger(__name__)


GROUP_BYTES = 8 * MIB
"""A run's peak memory grows by about three times this, while a file shrinks only a little."""

_DICTIONARY_BYTES = 128 * KIB
"""A column with more distinct values in a group is written plainly, which is quicker and no larger."""


# One Parquet file in the making. It has no name, and cannot be read, until it is published.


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


class ParquetSink(Sink[pa.Table]):
    buffered = True
    _destination: Destination

    def __init__(self, config: ParquetSinkConfig) -> None:
        self._config = config
        self._replacing = False
        self._schema = pa.schema([])
        self._first_fields: dict[str, None] = {}
        """Kept through a refusal, after which the first batch comes again in fragments."""
        self._file: StagedFile | None = None
        self._unpublished: deque[StagedFile] = deque()
        self._left_out: set[str] = set()
        self._has_parts = False
        self._broken: str | None = None

    def open(self, opening: Opening) -> None:
        self._replacing = opening.replacing and self._config.replaces is not None
        if self._config.destination.type == "s3":
            self._destination = S3Destination(self._config)
        else:
            self._destination = LocalDestination(self._config, replacing=self._replacing)
        self._destination.open(opening)

    def prepare(self, batch: Batch) -> pa.Table:
        return batch.table()

    def write(self, write: Write[pa.Table]) -> None:
        schema = self._schema_with(write.parcels)
        tables = [fit(table, schema) for table in write.parcels]
        with self._writing():
            self._publish_ended()
        if schema != self._schema:
            self._widen(schema)
        with self._writing():
            for table in tables:
                self._add(table)
        self._report_left_out(write.parcels)

    @property
    def held_bytes(self) -> int:
        file = self._file
        return file.held_bytes if file and not self._replacing else 0

    def flush(self) -> None:
        with self._writing():
            if not self._replacing:
                self._end_file()
                self._publish_ended()

    def publish(self) -> None:
        with self._writing():
            if self._replacing and self._file is None:
                self._file = StagedFile(self._destination, self._schema, self._config)
            self._end_file()
            self._publish_ended()

    def close(self) -> None:
        self._end_file()
        while self._unpublished:
            self._unpublished.pop().discard()

    def _schema_with(self, tables: Sequence[pa.Table]) -> pa.Schema:
        """The first batch names the columns. Later ones can only widen their types."""
        if not self._schema.names:
            self._first_fields |= dict.fromkeys(name for table in tables for name in table.column_names)
        names = self._first_fields
        if not names:
            raise RecordError("the first records have no fields, and a Parquet file needs a column")
        types = dict.fromkeys(names, pa.null()) | {field.name: field.type for field in self._schema}
        for field in (field for table in tables for field in table.schema):
            if field.name in types:
                types[field.name] = common_type(field.name, types[field.name], field.type)
            elif self._config.on_unknown_field == "error":
                raise field_error(
                    field.name,
                    f"{self._config.shown} has no such column, as the first batch did not have it; give it "
                    "to the first records, if only as null, or set on_unknown_field: warn to leave it out",
                )
        return pa.schema(types)

    def _report_left_out(self, tables: Sequence[pa.Table]) -> None:
        unknown = {name for table in tables for name in table.column_names}.difference(self._schema.names)
        for name in sorted(unknown - self._left_out):
            log.warning("field %r has no column in %s, and is left out", name, self._config.shown)
        self._left_out |= unknown

    def _widen(self, schema: pa.Schema) -> None:
        """Rewrite the open file in wider types. If its rows would not survive that, it stays as it was."""
        refusal = None
        if old := self._file:
            with self._writing():
                try:
                    self._file = old.copy_as(schema)
                except RecordError as error:
                    self._file, refusal = old.copy_as(old.schema), error
                old.discard()
        if refusal:
            raise refusal
        if self._has_parts:
            for before, after in zip(self._schema, schema, strict=True):
                if before != after:
                    message = "column %r is %s from now on, and %s in earlier parts of %s"
                    log.warning(message, after.name, after.type, before.type, self._config.shown)
        self._schema = schema

    def _add(self, table: pa.Table) -> None:
        while table.num_rows:
            self._file = self._file or StagedFile(self._destination, self._schema, self._config)
            rows = self._file.room_for(table)
            self._file.add(table.slice(0, rows))
            table = table.slice(rows)
            if self._file.full:
                self._end_file()
                # Half a write cannot be retried, so a failed upload waits for the next write or flush.
                if len(self._unpublished) == 1:
                    with suppress(TransientError):
                        self._publish_ended()

    def _end_file(self) -> None:
        if self._file:
            self._unpublished.append(self._file)
            self._file = None
            self._has_parts = True

    def _publish_ended(self) -> None:
        while self._unpublished:
            self._unpublished[0].publish()
            self._unpublished.popleft()

    @contextmanager
    def _writing(self) -> Iterator[None]:
        """A file that fails takes earlier writes with it, so no later flush may vouch for them (rule 1)."""
        if self._broken:
            raise FaucetError(self._broken)
        try:
            yield
        except TransientError:
            raise
        except Exception as error:
            cause = write_error(self._config.shown, error) if isinstance(error, OSError) else error
            self._broken = f"{explain(cause)}; mend that and run again, and no row will be missing"
            self.close()
            raise FaucetError(self._broken) from error
