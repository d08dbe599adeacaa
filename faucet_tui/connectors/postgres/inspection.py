"""Checks of a PostgreSQL database, which only ask its catalog."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager

from faucet_tui.connectors.postgres.config import PostgresSinkConfig, PostgresSourceConfig
from faucet_tui.connectors.postgres.query import Query
from faucet_tui.connectors.postgres.sink import PostgresSink
from faucet_tui.connectors.postgres.statement import bound_statement
from faucet_tui.connectors.postgres.table import Table, fold
from faucet_tui.connectors.sql import inspection as sql
from faucet_tui.connectors.sql.text import quote
from faucet_tui.core.errors import FaucetError
from faucet_tui.data.inspection import CheckReport, Keys, PlannedRun
from faucet_tui.data.sink import Opening
from faucet_tui.state.postgres_connection import Connection, connect, translating
from faucet_tui.state.postgres_url import describe

_LACKING = """SELECT current_user::text, array(
    SELECT wanted FROM unnest(%s::text[]) AS wanted WHERE NOT has_table_privilege(%s::text, wanted))"""
_SCHEMA = """SELECT current_user::text, nspname::text, has_schema_privilege(oid, 'CREATE')
FROM pg_namespace WHERE nspname = coalesce(%s::text, current_schema())"""


def preview_config(config: PostgresSourceConfig, limit: int) -> PostgresSourceConfig:
    """With a LIMIT the server plans for the first rows, and stops after them."""
    with translating(f"reading {config.describe()}"), connect(config.connection_url) as connection:
        query = bound_statement(connection, config.query, config.params)
    limited = f"SELECT * FROM ({query}) AS q LIMIT {limit}"
    return sql.query_alone(config).model_copy(update={"query": limited, "params": []})


def check_source(config: PostgresSourceConfig, exam: CheckReport) -> Keys:
    with connected(config.connection_url, exam, "connection_url") as connection:

        def describe_query(part: PostgresSourceConfig) -> None:
            with translating(f"reading {config.describe()}"):
                Query(part, connection).cursor(None)
                connection.execute("ROLLBACK")

        sql.check_query(config, exam, describe_query)
    return ("query",)


def check_sink(config: PostgresSinkConfig, exam: CheckReport, planned: PlannedRun) -> None:
    table = Table(config)
    with connected(config.connection_url, exam, "connection_url") as connection:
        with exam.checking("table", "table_name"), translating(f"looking at {table.place}"):
            if columns := table.look(connection):
                exam.ok(f"{table.place} exists")
        if not columns:
            sql.check_missing_table(config, exam, planned, table.place)
        _check_permission(config, exam, connection, table.name if columns else None)

        def check(part: PostgresSinkConfig) -> None:
            with translating(f"looking at {table.place}"):
                Table(part).check(connection, columns)

        if columns:
            sql.check_write_mode(config, exam, check)
    batches = planned.first_rows()
    with exam.checking("fields", "table_name"), closing(PostgresSink(config)) as sink:
        sink.open(Opening())  # It writes nothing, and learns whether the table takes whole records.
        required = {name: column.required for name, column in columns.items()}
        fields = sql.FieldCheck(config, exam, table.place, fold)
        fields.run(batches, required, lambda batch: [load.step for load in sink.loads_of(batch)])


@contextmanager
def connected(url: str, exam: CheckReport, *keys: str) -> Iterator[Connection]:
    with exam.checking("connection", *keys, advice="check the address, the login and that the server is up"):
        connection = connect(url)
        exam.ok(f"postgres {describe(url)} as {connection.info.user}")
    with closing(connection):
        yield connection


def require_privileges(connection: Connection, table: str, privileges: Sequence[str]) -> None:
    """`table` is quoted."""
    _require_primary(connection)
    with translating(f"looking at {table}"):
        ((role, lacking),) = connection.execute(_LACKING, [list(privileges), table]).fetchall()
    if lacking:
        raise FaucetError(
            f"the role {role} may not write it; run: GRANT {', '.join(lacking)} ON {table} TO {quote(role)}"
        )


def require_creating(connection: Connection, schema: str | None) -> None:
    _require_primary(connection)
    found = connection.execute(_SCHEMA, [schema]).fetchone()
    if found is None:
        raise FaucetError(f"there is no schema {schema or 'on the search path'}; create it, or name another")
    role, name, allowed = found
    if not allowed:
        raise FaucetError(
            f"the role {role} may not create tables; "
            f"run: GRANT CREATE ON SCHEMA {quote(name)} TO {quote(role)}"
        )


def _require_primary(connection: Connection) -> None:
    if connection.execute("SHOW transaction_read_only").fetchall() == [("on",)]:
        raise FaucetError("this connection is read-only; connect to the primary, as a role that may write")


def _check_permission(
    config: PostgresSinkConfig, exam: CheckReport, connection: Connection, table: str | None
) -> None:
    with exam.checking("permission", "schema" if config.schema_ and not table else "table_name"):
        if table is None:
            require_creating(connection, config.schema_)
            exam.ok("the role may create the table")
            return
        privileges = {
            "append": ["INSERT"],
            "upsert": ["SELECT", "INSERT", "UPDATE", *(["DELETE"] if config.delete_marker else [])],
            "delete": ["SELECT", "DELETE"],
            "overwrite": [*(["SELECT"] if config.scope else []), "INSERT", "DELETE"],
        }[config.write_mode]
        require_privileges(connection, table, privileges)
        exam.ok(f"the role may {', '.join(privileges)}")
