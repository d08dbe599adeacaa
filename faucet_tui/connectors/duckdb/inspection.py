"""Checks of a DuckDB database, on a connection that cannot write."""

from contextlib import closing
from functools import partial
from pathlib import Path

from faucet_tui.connectors.duckdb.config import DuckdbSinkConfig, DuckdbSourceConfig
from faucet_tui.connectors.duckdb.connection import Connection, fold
from faucet_tui.connectors.duckdb.query import Query
from faucet_tui.connectors.duckdb.table import Column, Table, place_of, planner_for, steps_for
from faucet_tui.connectors.files.inspection import require_writable
from faucet_tui.connectors.sql import inspection as sql
from faucet_tui.data.inspection import CheckReport, Keys, PlannedRun


def preview_config(config: DuckdbSourceConfig, limit: int) -> DuckdbSourceConfig:
    return sql.query_alone(config)


def check_source(config: DuckdbSourceConfig, exam: CheckReport) -> Keys:
    with closing(_opened(config.path, exam)) as connection:

        def describe(part: DuckdbSourceConfig) -> None:
            with connection.working():
                Query(part, connection.sql)

        sql.check_query(config, exam, describe)
    return ("query",)


def check_sink(config: DuckdbSinkConfig, exam: CheckReport, planned: PlannedRun) -> None:
    place = place_of(config)
    with exam.checking("permission", "database"):
        require_writable(config.path)
        exam.ok(f"{config.path} can be {'written' if config.path.exists() else 'created'}")
    columns = _check_table(config, exam) if config.path.exists() else {}
    if not columns:
        sql.check_missing_table(config, exam, planned, place)
    sql.FieldCheck(config, exam, place, fold).run(
        planned.first_rows(),
        {column.name: column.required for column in columns.values()},
        partial(steps_for, config, planner_for(config), columns),
    )


def _opened(path: Path | None, exam: CheckReport) -> Connection:
    with exam.checking("database", "database"):
        connection = Connection.for_reading(path)
        exam.ok(f"{path or 'a database in memory'} opens")
        return connection


def _check_table(config: DuckdbSinkConfig, exam: CheckReport) -> dict[str, Column]:
    with closing(_opened(config.path, exam)) as connection:

        def looked_at(part: DuckdbSinkConfig) -> Table:
            with connection.working():
                table = Table(part, connection.sql)
                table.look()
            return table

        with exam.checking("table", "table_name"):
            if not (columns := looked_at(config).columns):
                return {}
            exam.ok(f"{place_of(config)} exists")
        sql.check_write_mode(config, exam, lambda part: looked_at(part).check(), indexed=False)
    return columns
