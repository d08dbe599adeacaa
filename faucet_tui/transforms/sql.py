"""A DuckDB query on each batch."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

import pyarrow as pa

from faucet_tui.core.duckdb_errors import words_of
from faucet_tui.core.errors import FaucetError, RecordError
from faucet_tui.data.arrow_types import plain
from faucet_tui.data.batch import Batch
from faucet_tui.data.table_batch import TableBatch
from faucet_tui.data.values import json_text
from faucet_tui.transforms.sql_config import BATCH, SqlConfig
from faucet_tui.transforms.sql_relations import Relations

_SETTINGS: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
    "temp_directory": "",
}
_AS_TEXT = ("interval", "time with time zone", "bit", "bignum", "varint")
"""Arrow would get these cut short, or in DuckDB's private encoding."""


class Sql:
    """Each call has its own connection to one database, and so its own `batch`."""

    def __init__(self, config: SqlConfig) -> None:
        if config.extra and not config.extra.installed:
            raise FaucetError(f"the sql transform needs DuckDB; {config.extra.advice}")
        import duckdb

        self._duckdb = duckdb
        self._query = config.query
        settings = dict(_SETTINGS)
        if config.memory_limit:
            settings["memory_limit"] = f"{config.memory_limit}B"
        if config.threads:
            settings["threads"] = config.threads
        with self._explaining():
            self._database = duckdb.connect(config=settings)
            self._database.execute("SET GLOBAL TimeZone = 'UTC'")
            kinds = [statement.type for statement in self._database.extract_statements(config.query)]
        if kinds != [duckdb.StatementType.SELECT]:
            raise FaucetError("sql: the query must be one SELECT, such as SELECT * FROM batch")
        self._relations = Relations(config.relations)

    def __call__(self, batch: Batch) -> Batch:
        try:
            table = batch.table()
        except RecordError as error:
            raise RecordError(f"sql: {error}", error.record) from None
        _require_distinct(table.column_names, "the batch", "rename one before the query")
        with self._explaining(), closing(self._database.cursor()) as connection:
            for name, relation in self._relations.current().items():
                connection.register(name, relation)
            try:
                return self._result(connection, table)
            except (self._duckdb.DataError, self._duckdb.InvalidInputException) as error:
                self._result(connection, table.slice(0, 0))  # If no rows fail too, the query is at fault.
                record = json_text(batch.records()[0]) if batch.rows == 1 else None
                raise RecordError(f"sql: {words_of(error)}", record) from None

    def _result(self, connection: Any, table: pa.Table) -> TableBatch:
        if not table.num_columns:
            raise RecordError("sql: a record has no fields, and a table needs a column")
        connection.register(BATCH, table)
        relation = connection.sql(self._query)
        names, kinds = relation.columns, relation.types
        _require_distinct(names, "the result", "name each with AS")
        if any(kind.id in _AS_TEXT for kind in kinds):
            cells = (f"#{at}{'::VARCHAR' * (kind.id in _AS_TEXT)}" for at, kind in enumerate(kinds, start=1))
            relation = relation.project(", ".join(cells))
        result = relation.to_arrow_table()
        columns = [
            pa.ExtensionArray.from_storage(pa.json_(), plain(column)) if str(kind) == "JSON" else column
            for column, kind in zip(result.columns, kinds, strict=True)
        ]
        return TableBatch(pa.table(columns, names))

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except self._duckdb.OutOfMemoryException:
            raise FaucetError(
                "sql: the query ran out of memory; raise memory_limit, or lower the source's batch_size"
            ) from None
        except (self._duckdb.Error, pa.ArrowException) as error:
            raise FaucetError(f"sql: {words_of(error)}") from None


def _require_distinct(names: list[str], table: str, advice: str) -> None:
    """DuckDB would add `_1` to one of them."""
    folded = [name.lower() for name in names]
    if len(set(folded)) < len(folded):
        name = next(name for at, name in enumerate(names) if folded[at] in folded[:at])
        raise FaucetError(f"sql: {table} has two columns named {name!r}, capitals aside; {advice}")
