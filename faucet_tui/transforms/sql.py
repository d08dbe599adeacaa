"""A DuckDB query on each batch."""

import csv
import io
import re
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from decimal import Decimal
from pathlib import Path
from typing import Any

import pyarrow as pa

from faucet_tui.core.duckdb_errors import message_of
from faucet_tui.core.errors import FaucetError, RecordError, explain
from faucet_tui.core.text import counted
from faucet_tui.data.arrow_types import Array, plain
from faucet_tui.data.batch import Batch
from faucet_tui.data.json_batch import JsonBatch
from faucet_tui.data.row_batch import RowBatch
from faucet_tui.data.table_batch import TableBatch
from faucet_tui.data.to_arrow import array_of
from faucet_tui.data.values import DECODER, UNREADABLE, json_text, require_distinct
from faucet_tui.transforms.sql_config import BATCH, CsvRelation, Relation, SqlConfig, ValuesRelation

_SETTINGS: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
    "temp_directory": "",
}
_AS_TEXT = ("interval", "time with time zone", "bit", "bignum", "varint")
"""Arrow would get these cut short, or in DuckDB's private encoding."""


class Relations:
    def __init__(self, relations: Sequence[Relation]) -> None:
        self._relations = relations
        self._tables: dict[str, pa.Table] = {}
        self._stamps: dict[str, object] = {}
        self._turn = threading.Lock()

    def current(self) -> dict[str, pa.Table]:
        """By name. What is wrong with one is never the fault of a batch's record."""
        with self._turn:
            for relation in self._relations:
                if relation.name not in self._tables or relation.reload_on_change:
                    try:
                        self._refresh(relation)
                    except (OSError, FaucetError) as error:
                        raise FaucetError(f"sql: relation {relation.name}: {explain(error)}") from None
            return dict(self._tables)

    def _refresh(self, relation: Relation) -> None:
        source = relation.source
        if isinstance(source, ValuesRelation):
            self._tables[relation.name] = RowBatch(source.columns, list(map(tuple, source.rows))).table()
            return
        path = Path(source.path)
        status = path.stat()
        stamp = status.st_mtime_ns, status.st_size, status.st_ino
        if stamp != self._stamps.get(relation.name):
            table = _csv(path, source.has_header) if isinstance(source, CsvRelation) else _jsonl(path)
            self._tables[relation.name], self._stamps[relation.name] = table, stamp


def _jsonl(path: Path) -> pa.Table:
    batch, bad = JsonBatch.from_block(path.read_bytes())
    if bad:
        raise FaucetError(f"{path}, line {bad[0].index + 1}: {bad[0].reason}")
    table = batch.table()
    if not table.num_columns:
        raise FaucetError(f"{path} has no fields, and a table needs a column")
    return table


def _csv(path: Path, has_header: bool) -> pa.Table:
    """Not by DuckDB, which guesses between day and month, and passes over lines of another width."""
    rows = _cells(path)
    if not rows:
        raise FaucetError(f"{path} is empty, and a table needs a column")
    names = [name.strip() for name in rows[0]] if has_header else [""] * len(rows[0])
    names = [name or f"column{at}" for at, name in enumerate(names)]
    require_distinct(names)
    body = rows[1:] if has_header else rows
    return pa.table({name: _typed(name, [row[at] or None for row in body]) for at, name in enumerate(names)})


def _cells(path: Path) -> list[list[str]]:
    try:
        text = path.read_bytes().decode("utf-8-sig")
    except UnicodeDecodeError:
        raise FaucetError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    first = re.sub('"[^"]*"', "", text.lstrip().partition("\n")[0])
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=max(",;\t|", key=first.count), strict=True)
    rows: list[list[str]] = []
    try:
        for row in reader:
            if "".join(row).strip() and not (not rows and row[0].lower().startswith("sep=")):
                if rows and len(row) != len(rows[0]):
                    raise csv.Error(
                        f"it has {counted(len(row), 'cell')} and the first line has {len(rows[0])}; "
                        "mend it, or remove any title above the header"
                    )
                rows.append(row)
    except csv.Error as error:
        raise FaucetError(f"{path}, line {reader.line_num}: {error}") from None
    return rows


def _typed(name: str, texts: list[str | None]) -> Array:
    """Numbers or booleans, if every cell is one as JSON would write it."""
    with suppress(RecordError, *UNREADABLE):
        values = {text: DECODER.decode(text) for text in texts if text is not None}
        if values and set(map(type, values.values())) <= {int, float, Decimal, bool}:
            return array_of(name, [text and values[text] for text in texts])
    return pa.array(texts, pa.string())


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
                raise RecordError(f"sql: {message_of(error)}", record) from None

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
            raise FaucetError(f"sql: {message_of(error)}") from None


def _require_distinct(names: list[str], table: str, advice: str) -> None:
    """DuckDB would add `_1` to one of them."""
    folded = [name.lower() for name in names]
    if len(set(folded)) < len(folded):
        name = next(name for at, name in enumerate(names) if folded[at] in folded[:at])
        raise FaucetError(f"sql: {table} has two columns named {name!r}, capitals aside; {advice}")
