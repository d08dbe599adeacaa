"""A table `t` in each SQL database: the keys of a sink that writes it, and a way to run SQL there."""

from contextlib import closing

import pytest

from tests.support import mysql, postgres
from tests.support.backfills import sql


def in_sqlite(**keys):
    return {"database_url": "out.db", "table_name": "t", **keys}, lambda query: sql("out.db", query)


def in_duckdb(**keys):
    import duckdb

    def ask(query):
        with closing(duckdb.connect("out.duckdb")) as database:
            return database.execute(query).fetchall()

    return {"database": "out.duckdb", "table_name": "t", **keys}, ask


def in_postgres(**keys):
    url = postgres.shared_server().url()
    postgres.sql(url, "DROP SCHEMA IF EXISTS sql_sinks CASCADE; CREATE SCHEMA sql_sinks")
    url += "?options=-csearch_path%3Dsql_sinks"
    return {"connection_url": url, "table_name": "t", **keys}, lambda query: postgres.sql(url, query)


def in_mysql(**keys):
    url = mysql.shared_server().new_database()

    def ask(query):
        return mysql.sql(url, query, sql_mode="ANSI_QUOTES,PIPES_AS_CONCAT,STRICT_ALL_TABLES")

    return {"connection_url": url, "table_name": "t", **keys}, ask


TABLES = {"sqlite": in_sqlite, "duckdb": in_duckdb, "postgres": in_postgres, "mysql": in_mysql}


def tables_in(*kinds):
    """Runs a test for each of these databases."""
    return pytest.mark.parametrize(
        "kind", [pytest.param(kind, marks=pytest.mark.xdist_group(kind)) for kind in kinds]
    )


each_table = tables_in(*TABLES)
typed_tables = tables_in(*(kind for kind in TABLES if kind != "sqlite"))
"""For the databases whose columns have strict types."""
postgres_only = pytest.mark.xdist_group("postgres")


def first_is_quick(names, cases):
    """Parametrizes a test. `make test` runs the first case, and the others are thorough."""
    first, *others = (case if "," in names else (case,) for case in cases)
    slow = (pytest.param(*case, marks=pytest.mark.thorough) for case in others)
    return pytest.mark.parametrize(names, [pytest.param(*first), *slow])


each_mode = first_is_quick("mode", ["upsert", "append", "overwrite"])

_TYPES = {
    "sqlite": "SELECT name, type FROM pragma_table_xinfo('t')",
    "duckdb": "SELECT name, type FROM pragma_table_info('t')",
    "postgres": "SELECT attname, format_type(atttypid, atttypmod) FROM pg_attribute "
    "WHERE attrelid = 't'::regclass AND attnum > 0 ORDER BY attnum",
    "mysql": "SHOW COLUMNS FROM t",
}


def column_types(kind, ask):
    """Gives the type of each column of `t`, as the database spells it."""
    return dict(row[:2] for row in ask(_TYPES[kind]))
