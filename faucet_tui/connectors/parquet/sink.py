"""Writes one Parquet file that is replaced, or part files that appear whole (rule 10)."""

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from faucet_tui.connectors.files.staging import write_error
from faucet_tui.connectors.parquet.columns import FileColumns, Payload, fit_table, folder_schema, storable
from faucet_tui.connectors.parquet.config import ParquetSinkConfig
from faucet_tui.connectors.parquet.reader import ParquetRows
from faucet_tui.connectors.parquet.storage import Destination, LocalDestination, S3Destination
from faucet_tui.core.errors import FaucetError, RecordError, TransientError, explain
from faucet_tui.core.sizes import KIB, MIB
from faucet_tui.data.batch import Batch
from faucet_tui.data.evolve import Policy
from faucet_tui.data.schema import Schema
from faucet_tui.data.sink import Opening, Sink, Write

GROUP_BYTES = 8 * MIB
"""A run's peak memory grows by about three times this, while a file shrinks only a little."""

_DICTIONARY_BYTES = 128 * KIB
"""A column with more distinct values in a group is written plainly, which is quicker and no larger."""


class _RowsDoNotFitError(Exception):
    def __init__(self, rows: pa.Table, refusal: RecordError) -> None:
        self.rows = rows
        self.refusal = refusal


class StagedFile:
    """Builds one Parquet file, which has no name, and cannot be read, until it is published."""

    def __init__(self, destination: Destination, schema: pa.Schema, config: ParquetSinkConfig) -> None:
        self._destination = destination
        self.schema = schema
        self.rows = 0
        self.held_bytes = 0
        self._config = config
        self._stored = storable(schema)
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
        """Says how many of the table's rows to add before asking whether the file is full."""
        rows = table.num_rows
        if self._config.max_bytes_per_file:
            room = max(0, self._group_bytes() - self.held_bytes)
            rows = min(rows, 1 + rows * room // max(1, table.nbytes))
        if self._config.max_rows_per_file:
            rows = min(rows, self._config.max_rows_per_file - self.rows)
        return rows

    def add(self, table: pa.Table) -> None:
        self._held.append(fit_table(table, self._stored))
        self.rows += table.num_rows
        self._held_rows += table.num_rows
        self.held_bytes += self._held[-1].nbytes
        if self.held_bytes >= self._group_bytes():
            self.write_held()
        elif self._held_rows >= self._config.row_group_size:
            self.write_held(keep=self._held_rows % self._config.row_group_size)

    def write_held(self, keep: int = 0) -> None:
        """Writes all but the last `keep` of the rows that are in memory."""
        if not self._held:
            return
        table = pa.concat_tables(self._held)
        cut = table.num_rows - keep
        self._writer.write_table(table.slice(0, cut), min(cut, self._config.row_group_size))
        self._held = [table.slice(cut)] if keep else []
        self._held_rows = keep
        self.held_bytes = sum(rest.nbytes for rest in self._held)

    def copy_as(self, schema: pa.Schema) -> "StagedFile":
        """Copies the rows to a new file with other types. This one takes no more rows."""
        self._end()
        copy = StagedFile(self._destination, schema, self._config)
        try:
            with pa.OSFile(str(self._staging.path), "rb") as file:
                for batch in ParquetRows(file).batches():
                    rows = fit_table(pa.Table.from_batches([batch]), self.schema)
                    try:
                        copy.add(fit_table(rows, schema))
                    except RecordError as error:
                        raise _RowsDoNotFitError(rows, error) from None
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
        """Gives the size at which a row group ends.

        A file's size is known only for the groups written, so a small limit needs small groups.
        """
        limit = self._config.max_bytes_per_file
        return min(GROUP_BYTES, max(1, limit // 4)) if limit else GROUP_BYTES


class ParquetSink(Sink[Payload]):
    buffered = True
    _destination: Destination
    _columns: FileColumns

    def __init__(self, config: ParquetSinkConfig) -> None:
        self._config = config
        self._replacing = False
        self._declared: pa.Schema | None = None
        """The columns of a file with no rows."""
        self._file: StagedFile | None = None
        self._unpublished: deque[StagedFile] = deque()
        self._has_parts = False
        self._broken: str | None = None

    def open(self, opening: Opening) -> None:
        config = self._config
        self._replacing = opening.replacing and config.replaces is not None
        if config.destination.type == "s3":
            self._destination = S3Destination(config)
        else:
            self._destination = LocalDestination(config, replacing=self._replacing)
        self._destination.open(opening)
        policy = Policy.for_sink(opening.drift, config, ours=True)
        earlier = folder_schema(self._destination.earlier_schemas())
        self._columns = FileColumns(config.shown, earlier, policy, opening)
        self._has_parts = bool(earlier.names)

    def declare(self, schema: Schema) -> None:
        self._declared = self._columns.declare(schema)

    def prepare(self, batch: Batch) -> Payload:
        return self._columns.prepare(batch)

    def write(self, write: Write[Payload]) -> None:
        schema, tables = self._columns.fit(write.parcels)
        with self._writing():
            self._publish_ended()
        while self._file and (wider := self._rewrite(self._file, schema)):
            schema, tables = self._columns.fit(write.parcels, wider)
        self._columns.adopt(schema, write.parcels, has_parts=self._has_parts)
        with self._writing():
            for table in tables:
                self._add(table)

    @property
    def held_bytes(self) -> int:
        file = self._file
        return file.held_bytes if file and not self._replacing else 0

    def flush(self) -> None:
        with self._writing():
            if not self._replacing:
                if self._declared and not (self._file or self._has_parts):
                    self._file = StagedFile(self._destination, self._declared, self._config)
                self._end_file()
                self._publish_ended()

    def publish(self) -> None:
        with self._writing():
            if self._replacing and self._file is None:
                self._file = StagedFile(self._destination, self._declared or pa.schema([]), self._config)
            self._end_file()
            self._publish_ended()

    def close(self) -> None:
        self._end_file()
        while self._unpublished:
            self._unpublished.pop().discard()

    def _rewrite(self, file: StagedFile, schema: pa.Schema) -> pa.Schema | None:
        """Rewrites the open file in `schema` if it has another, or gives a wider one that its rows need.

        If no type holds them, it raises RecordError, and the file keeps its rows.
        """
        if schema.equals(file.schema, check_metadata=True):
            return None
        unfit = None
        with self._writing():
            try:
                self._file = file.copy_as(schema)
            except _RowsDoNotFitError as error:
                self._file, unfit = file.copy_as(file.schema), error
            file.discard()
        return self._columns.widened_for(schema, unfit.rows, unfit.refusal) if unfit else None

    def _add(self, table: pa.Table) -> None:
        while table.num_rows:
            self._file = self._file or StagedFile(self._destination, self._columns.schema, self._config)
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
        """Fails every later call once a file has failed, since it takes earlier writes with it (rule 1)."""
        if self._broken:
            raise FaucetError(self._broken)
        try:
            yield
        except TransientError:
            raise
        except Exception as error:
            cause = write_error(self._config.shown, error) if isinstance(error, OSError) else error
            self._broken = f"{explain(cause)}; fix that and run again, and no row will be missing"
            self.close()
            raise FaucetError(self._broken) from error
