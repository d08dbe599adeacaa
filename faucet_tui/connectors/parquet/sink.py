"""Writes one Parquet file that is replaced, or part files that appear whole (rule 10)."""

import logging
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

import pyarrow as pa

from faucet_tui.connectors.files.staging import write_error
from faucet_tui.connectors.parquet.columns import common_type, fit
from faucet_tui.connectors.parquet.config import ParquetSinkConfig
from faucet_tui.connectors.parquet.destinations import Destination, LocalDestination, S3Destination
from faucet_tui.connectors.parquet.staged_file import StagedFile
from faucet_tui.core.errors import FaucetError, RecordError, TransientError, explain
from faucet_tui.data.batch import Batch
from faucet_tui.data.sink import Opening, Sink, Write
from faucet_tui.data.values import field_error

log = logging.getLogger(__name__)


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
