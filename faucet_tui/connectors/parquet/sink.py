"""Writes one Parquet file that is replaced, or part files that appear whole (rule 10)."""

import logging
import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

import pyarrow as pa

from faucet_tui.connectors.files.staging import Staging, write_error
from faucet_tui.connectors.parquet.columns import common_type, fit
from faucet_tui.connectors.parquet.config import ParquetSinkConfig
from faucet_tui.connectors.parquet.staged_file import StagedFile
from faucet_tui.core.errors import FaucetError, RecordError, explain
from faucet_tui.data.batch import Batch
from faucet_tui.data.sink import Opening, Sink, Write
from faucet_tui.data.values import field_error

log = logging.getLogger(__name__)


class ParquetSink(Sink[pa.Table]):
    buffered = True

    def __init__(self, config: ParquetSinkConfig) -> None:
        self._config = config
        self._replacing = False
        self._schema = pa.schema([])
        self._file: StagedFile | None = None
        self._left_out: set[str] = set()
        self._has_parts = False
        self._broken: str | None = None

    def open(self, opening: Opening) -> None:
        self._replacing = opening.replacing and self._config.replaces is not None
        target = self._next_target()
        if not self._replacing and not opening.may_create and not target.parent.exists():
            raise FaucetError(
                f"{target.parent} is gone, but earlier runs wrote to it; "
                "restore it, or start over with --restart"
            )
        Staging(target).discard()  # So that a folder which cannot be written fails before any row is read.

    def prepare(self, batch: Batch) -> pa.Table:
        return batch.table()

    def write(self, write: Write[pa.Table]) -> None:
        schema = self._schema_with(write.parcels)
        tables = [fit(table, schema) for table in write.parcels]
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
                self._publish_file()

    def publish(self) -> None:
        with self._writing():
            if self._replacing and self._file is None:
                self._file = StagedFile(self._next_target(), self._schema, self._config)
            self._publish_file()

    def close(self) -> None:
        if self._file:
            self._file.discard()
            self._file = None

    def _schema_with(self, tables: Sequence[pa.Table]) -> pa.Schema:
        """The first batch names the columns. Later ones can only widen their types."""
        names = self._schema.names or tables[0].column_names
        if not names:
            raise RecordError("the first records have no fields, and a Parquet file needs a column")
        types = dict.fromkeys(names, pa.null()) | {field.name: field.type for field in self._schema}
        for field in (field for table in tables for field in table.schema):
            if field.name in types:
                types[field.name] = common_type(field.name, types[field.name], field.type)
            elif self._config.on_unknown_field == "error":
                raise field_error(
                    field.name,
                    f"{self._config.path} has no such column, as the first batch did not have it; give it to "
                    "the first records, if only as null, or set on_unknown_field: warn to leave it out",
                )
        return pa.schema(types)

    def _report_left_out(self, tables: Sequence[pa.Table]) -> None:
        unknown = {name for table in tables for name in table.column_names}.difference(self._schema.names)
        for name in sorted(unknown - self._left_out):
            log.warning("field %r has no column in %s, and is left out", name, self._config.path)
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
                    log.warning(message, after.name, after.type, before.type, self._config.path)
        self._schema = schema

    def _add(self, table: pa.Table) -> None:
        while table.num_rows:
            self._file = self._file or StagedFile(self._next_target(), self._schema, self._config)
            rows = self._file.room_for(table)
            self._file.add(table.slice(0, rows))
            table = table.slice(rows)
            if self._file.full:
                self._publish_file()

    def _publish_file(self) -> None:
        if self._file:
            self._file.publish()
            self._file = None
            self._has_parts = True

    def _next_target(self) -> Path:
        """Parts sort in the order of their making, and no two runs choose one name."""
        path = self._config.path
        if self._replacing:
            return path
        name = f"{datetime.now(UTC):%Y%m%dT%H%M%S%fZ}-{secrets.token_hex(4)}.parquet"
        return path.with_name(f"{path.stem}-{name}") if self._config.names_a_file else path / name

    @contextmanager
    def _writing(self) -> Iterator[None]:
        """A file that fails takes earlier writes with it, so no later flush may vouch for them (rule 1)."""
        if self._broken:
            raise FaucetError(self._broken)
        try:
            yield
        except Exception as error:
            cause = write_error(self._config.path, error) if isinstance(error, OSError) else error
            self._broken = f"{explain(cause)}; mend that and run again, and no row will be missing"
            self.close()
            raise FaucetError(self._broken) from error
