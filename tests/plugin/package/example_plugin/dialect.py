"""Adds DuckDB again, as a small dialect: a few column types, and rows loaded as text."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa

from example_plugin.config import SmallDuckdbConfig
from faucet_tui.plugin import (
    Batch,
    Binary,
    Boolean,
    Column,
    DataType,
    Date,
    FaucetError,
    Float,
    Integer,
    Json,
    List,
    Map,
    Null,
    Numeric,
    RecordError,
    Schema,
    String,
    Struct,
    Timestamp,
    TransientError,
    batch_of_arrow,
    coerce,
)
from faucet_tui.plugin.sql import (
    ABSENT,
    ARRIVAL,
    ISO_TIME,
    NUMBER,
    OURS,
    UNTYPED,
    Dialect,
    Load,
    Native,
    SqlSinkConfig,
    Table,
    TableColumn,
    absent_column,
    as_list,
    cell_text,
)

TYPES: Mapping[str, DataType] = {
    "BIGINT": Integer(),
    "BLOB": Binary(),
    "BOOLEAN": Boolean(),
    "DATE": Date(),
    "DOUBLE": Float(),
    "JSON": Json(),
    "TIMESTAMP": Timestamp(),
    "TIMESTAMP WITH TIME ZONE": Timestamp(zoned=True),
    "VARCHAR": String(),
}


def type_of(name: str) -> DataType:
    if found := re.fullmatch(r"DECIMAL\((\d+),(\d+)\)", name):
        return Numeric(int(found[1]), int(found[2]))
    if name not in TYPES:
        raise FaucetError(f"small_duckdb does not know the type {name}; use one of {', '.join(TYPES)}")
    return TYPES[name]


def name_of(type_: DataType) -> str:
    """Chooses a new column's type. `coerce` refuses any value that it would not keep."""
    match type_:
        case Numeric(int() as precision, int() as scale) if 0 <= scale <= precision <= 38:
            return f"DECIMAL({precision},{scale})"
        case Numeric():
            return "DECIMAL(38,9)"
        case List() | Map() | Struct():
            return "JSON"
        case Timestamp(zoned=True):
            return "TIMESTAMP WITH TIME ZONE"
    return next((name for name, known in TYPES.items() if type(known) is type(type_)), "VARCHAR")


class SmallDuckdb(Dialect[SmallDuckdbConfig]):
    title = "DuckDB"
    max_precision = 38
    max_columns = 1000

    connection: duckdb.DuckDBPyConnection | None = None

    # The connection

    @property
    def exists(self) -> bool:
        return Path(self.config.path).exists()

    @contextmanager
    def session(self) -> Iterator[None]:
        try:
            if self.connection is None:
                options: dict[str, Any] = {"autoinstall_known_extensions": False}
                self.connection = duckdb.connect(self.config.path, not self.writable, options)
                self.execute("SET TimeZone = 'UTC'")
            yield
        except duckdb.InterruptException as error:
            raise TransientError(f"{self.subject}: interrupted") from error
        except duckdb.Error as error:
            raise FaucetError(f"{self.subject}: {error}") from error

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with self.session():
            self.execute("BEGIN")
            try:
                yield
            except BaseException:
                self.execute("ROLLBACK")
                raise
            self.execute("COMMIT")

    def execute(self, statement: str, values: Sequence[Any] | None = None) -> list[tuple[Any, ...]]:
        assert self.connection
        return self.connection.execute(statement, values).fetchall()

    def interrupt(self) -> None:
        if self.connection:
            self.connection.interrupt()

    def close(self) -> None:
        if self.connection:
            self.connection.close()
        self.connection = None

    def greeting(self) -> str:
        with self.session():
            return f"{self.config.path} opens"

    # Names and expressions

    @staticmethod
    def fold(name: str) -> str:
        return name.lower()

    def text_literal(self, text: str) -> str:
        return f"decode(from_hex('{text.encode().hex()}'))"

    def as_number(self, text: str) -> str:
        return f"if({text} ~ '{NUMBER}', TRY_CAST({text} AS DECIMAL(38, 9)), NULL)"

    def as_time(self, text: str) -> str:
        return f"if(regexp_matches({text}, '{ISO_TIME}'), TRY_CAST({text} AS TIMESTAMPTZ), NULL)"

    def as_bytes(self, text: str) -> str:
        return f"encode({text})"

    def shard_sql(self, key: str, column: Column, count: int) -> str:
        return f"coalesce(md5_number_lower(CAST({key} AS VARCHAR)), 0) % {count}"

    # Reading

    def begin_snapshot(self) -> None:
        self.execute("BEGIN TRANSACTION READ ONLY")

    def describe_query(self, query: str) -> Schema:
        described = self.execute(f"DESCRIBE SELECT * FROM ({query})")
        return Schema(tuple(Column(name, type_of(kind)) for name, kind, *_ in described))

    def read(self, query: str, schema: Schema, most_rows: int | None) -> Iterator[Batch]:
        assert self.connection
        for rows in self.connection.sql(query).to_arrow_reader(most_rows or 10_000):
            columns = {
                column.name: pa.ExtensionArray.from_storage(pa.json_(), values)
                if column.type == Json()
                else values
                for column, values in zip(schema, rows.columns, strict=True)
            }
            yield batch_of_arrow(columns).with_schema(schema)

    # The table

    def describe_table(self, config: SqlSinkConfig) -> Table:
        found = self.execute(
            "SELECT column_name, data_type, is_nullable, column_default, c.comment, t.comment "
            "FROM duckdb_columns() c JOIN duckdb_tables() t USING (database_oid, table_oid) "
            "WHERE lower(t.table_name) = lower(?) AND t.schema_name = 'main' ORDER BY column_index",
            [config.table_name],
        )
        columns = tuple(
            TableColumn(
                name,
                Null() if note == UNTYPED else type_of(kind),
                nullable,
                Native("small_duckdb", kind),
                default,
            )
            for name, kind, nullable, default, note, _ in found
        )
        ours = all(row[-1] == OURS for row in found)
        return Table(self.quote(config.table_name), config.place, self.fold, columns, ours)

    def new_column(self, field: Column, *, in_key: bool) -> TableColumn:
        kind = name_of(field.type)
        column = TableColumn(field.name, type_of(kind), native=Native("small_duckdb", kind))
        return replace(column, type=Null()) if field.type == Null() else column

    def check_permission(self, table: Table, config: SqlSinkConfig) -> str:
        return "DuckDB has no privileges"

    # Writing

    def fit(self, values: Mapping[str, Any], field: Column, column: TableColumn) -> Sequence[Any]:
        """Gives text, as the driver would choose a type of its own for a list of other values."""
        kept = as_list(super().fit(values, field, column))
        if column.type == Binary():
            return kept
        texts = [None if value is None else str(cell_text(value)) for value in kept]
        coerce(texts, String(), Binary())  # Refuses text that has no UTF-8.
        return texts

    def stage(self, table: Table, load: Load) -> str:
        columns = {name: (table[name].sql_type, load.values[name]) for name in load.names}
        columns[ARRIVAL] = "BIGINT", list(range(load.rows))
        if load.absent:
            columns[ABSENT] = "VARCHAR", absent_column(load)
        selected = (f"CAST(unnest(?) AS {kind}) AS {self.quote(name)}" for name, (kind, _) in columns.items())
        statement = f"CREATE OR REPLACE TEMP TABLE faucet_tui_rows AS SELECT {', '.join(selected)}"
        self.execute(statement, [values for _, values in columns.values()])
        return "temp.faucet_tui_rows"

    @contextmanager
    def rejecting(self, table: Table, load: Load) -> Iterator[None]:
        try:
            yield
        except (duckdb.DataError, duckdb.IntegrityError) as error:
            raise RecordError(f"{table.place} refused a record: {error}") from error

    def append_defaults(self, table: Table, rows: int) -> None:
        for _ in range(rows):
            self.execute(f"INSERT INTO {table.name} DEFAULT VALUES")
