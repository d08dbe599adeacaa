"""Checks of a SQLite database, on a connection that cannot write."""

from contextlib import closing
from pathlib import Path

from faucet_tui.connectors.files.inspection import require_writable
from faucet_tui.connectors.sql import inspection as sql
from faucet_tui.connectors.sqlite.config import SqliteSinkConfig, SqliteSourceConfig
from faucet_tui.connectors.sqlite.connection import Connection, fold
from faucet_tui.connectors.sqlite.query import Query
from faucet_tui.connectors.sqlite.table import Table
from faucet_tui.data.inspection import CheckReport, Keys, PlannedRun


def preview_config(config: SqliteSourceConfig, limit: int) -> SqliteSourceConfig:
    return sql.query_alone(config)


def check_source(config: SqliteSourceConfig, exam: CheckReport) -> Keys:
    with closing(_opened(config.path, exam)) as connection:
        sql.check_query(config, exam, lambda part: connection.attempt(lambda: Query(part, connection.sql)))
    return ("query",)


def check_sink(config: SqliteSinkConfig, exam: CheckReport, planned: PlannedRun) -> None:
    place = f"table {config.table_name} in {config.path}"
    with exam.checking("permission", "database_url"):
        require_writable(config.path)
        exam.ok(f"{config.path} can be {'written' if config.path.exists() else 'created'}")
    columns = _check_table(config, exam, place) if config.path.exists() else {}
    if not columns:
        sql.check_missing_table(config, exam, planned, place)
    sql.FieldCheck(config, exam, place, fold).run(planned.first_rows(), columns)


def _opened(path: Path, exam: CheckReport) -> Connection:
    with exam.checking("database", "database_url"):
        connection = Connection.for_reading(path)
        try:
            connection.attempt(lambda: connection.sql.execute("SELECT 1 FROM sqlite_master").fetchall())
        except BaseException:
            connection.close()
            raise
        exam.ok(f"{path} opens")
        return connection


def _check_table(config: SqliteSinkConfig, exam: CheckReport, place: str) -> dict[str, bool]:
    """The columns, and whether each must be given a value."""
    with closing(_opened(config.path, exam)) as connection:

        def looked_at(part: SqliteSinkConfig) -> Table:
            table = Table(part, connection.sql, place)
            connection.attempt(table.look)
            return table

        with exam.checking("table", "table_name"):
            columns = list(looked_at(config).columns.values())
            if not columns:
                return {}
            exam.ok(f"{place} exists")
        sql.check_write_mode(config, exam, lambda part: connection.attempt(looked_at(part).check))
    # SQLite numbers the rows itself in a primary key of one INTEGER column.
    primary = [column for column in columns if column.primary]
    numbered = primary if [column.declared.upper() for column in primary] == ["INTEGER"] else []
    return {column.name: column.required and column not in numbered for column in columns}
