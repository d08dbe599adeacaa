"""Servers that are not set up as ours is, and the limits that all of them have."""

import json
import random
import shutil

import pytest

from faucet_tui.connectors.sql.dialect import dialect_of
from faucet_tui.connectors.sql.dialects.config import PostgresSinkConfig
from faucet_tui.core.errors import FaucetError, RecordError
from faucet_tui.data.json_batch import JsonBatch
from faucet_tui.plugin.testing.driver import opened_source, polls, write_all
from tests.support.postgres import PostgresServer, programs, sql
from tests.support.servers import missing
from tests.support.transforms import apply, step

pytestmark = pytest.mark.xdist_group("postgres")

ODD_SETTINGS = {
    "DateStyle": "German, DMY",
    "IntervalStyle": "sql_standard",
    "TimeZone": "Asia/Kathmandu",
    "extra_float_digits": "-5",
    "bytea_output": "escape",
    "array_nulls": "off",
    "xmloption": "document",
    "standard_conforming_strings": "off",
    "client_encoding": "SJIS",
}
VALUES = r"""SELECT timestamptz '2026-03-08 01:00Z' a, date '01/02/03' b, interval '-1 day -2 hours' c,
    0.1::float8 + 0.2 d, '\x00ff'::bytea e, ARRAY['é', NULL] f, 'a\b' g, xml 'a<b/>' h"""


def queried(url, query):
    with opened_source("postgres", connection_url=url, query=query) as (source, _):
        return polls(source, "query")[0].batch


def test_no_setting_of_the_database_changes_a_value(postgres):
    sql(postgres.url(), "CREATE DATABASE odd ENCODING 'LATIN1' TEMPLATE template0")
    sql(postgres.url(), "".join(f"ALTER DATABASE odd SET {k} = '{v}';" for k, v in ODD_SETTINGS.items()))
    url = postgres.url("odd")
    write_all("postgres", queried(url, VALUES), connection_url=url, table_name="t")
    assert list(json.loads(bytes(queried(url, "TABLE t").json_lines())).values()) == [
        *("2026-03-08T01:00:00+00:00", "2003-02-01", "-1 days -02:00:00"),
        *(0.1 + 0.2, "AP8=", ["é", None], "a\\b", "a<b/>"),
    ]


def test_a_transaction_leaves_no_setting_behind_for_a_pooler_to_hand_on(postgres):
    dialect = dialect_of(PostgresSinkConfig(connection_url=postgres.url(), table_name="t"))
    with dialect.transaction():
        pass
    with dialect.session():
        shown = dialect.execute("SHOW extra_float_digits")
    dialect.close()
    assert shown == [("1",)]


@pytest.mark.thorough
def test_rows_are_read_over_tls():
    if not (programs() and shutil.which("openssl")):
        missing("PostgreSQL or openssl is not installed")
    with PostgresServer(tls=True) as server:
        batch = queried(
            f"{server.url()}?sslmode=require", "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()"
        )
    assert batch.records() == [{"ssl": True}]


def test_a_type_that_is_named_like_a_built_in_one_stays_text(postgres_url, run):
    run("CREATE TYPE public.json AS ENUM ('a b')")
    assert bytes(queried(postgres_url, "SELECT 'a b'::public.json AS j").json_lines()) == b'{"j":"a b"}\n'


def test_a_value_too_long_for_its_index_is_its_records_fault(postgres_url, run):
    run("CREATE TABLE t (id text PRIMARY KEY)")
    batch = JsonBatch.from_records([{"id": "a"}, {"id": random.Random(1).randbytes(3000).hex()}])
    with pytest.raises(RecordError, match="index row size") as caught:
        write_all("postgres", batch, connection_url=postgres_url, table_name="t")
    assert len(caught.value.record) > 6000


def test_the_widest_table_is_written_and_a_wider_one_is_refused(postgres_url, run):
    def load(width, name, **keys):
        batch = JsonBatch.from_records([{f"c{at}": True for at in range(width)}])
        write_all("postgres", batch, connection_url=postgres_url, table_name=name, **keys)

    load(1600, "widest")
    load(1599, "keyed", write_mode="upsert", key=["c0"])
    assert run("SELECT c1599, keyed.c1598 FROM widest, keyed") == [(True, True)]
    with pytest.raises(FaucetError, match="Postgres allows 1,600"):
        load(1601, "wider")
    with pytest.raises(FaucetError, match="use append or overwrite"):
        load(1600, "widest", write_mode="delete", key=["c0"])


def test_a_new_table_behind_transforms_keeps_dates_and_decimals(postgres_url, run):
    query = """SELECT date '2026-03-08' a, timestamp '2026-03-08 01:00:00.5' b,
        timestamptz '2026-03-08 01:00Z' c, 1.50::numeric(5,2) d, NULL::date e, '2026-03-08' f"""
    renamed = apply(queried(postgres_url, query), step("keys_case", mode="screaming_snake"))
    write_all("postgres", renamed, connection_url=postgres_url, table_name="t")
    types = run("SELECT udt_name FROM information_schema.columns WHERE table_name = 't' ORDER BY column_name")
    assert [name for (name,) in types] == ["date", "timestamp", "timestamptz", "numeric", "date", "text"]
    assert run("TABLE t") == run(query)
