import json
import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime
from decimal import Decimal

import psycopg
import pytest

from faucet_tui.connectors.sql.dialects.config import PostgresSinkConfig
from faucet_tui.core.errors import FaucetError, RecordError, RefusedError, TransientError
from faucet_tui.data.json_batch import JsonBatch
from faucet_tui.data.row_batch import RowBatch
from faucet_tui.data.sink import Opening
from faucet_tui.plugin.testing.driver import build, opened_sink, opened_source, polls, write, write_all
from tests.support.postgres import sql
from tests.support.processes import wait_until

pytestmark = pytest.mark.xdist_group("postgres")

UPSERT = {"write_mode": "upsert", "key": ["id"]}
OVERWRITE = {"write_mode": "overwrite", "replacing": True}


def batch(*records):
    return JsonBatch.from_records(records)


def queried(url, query):
    with opened_source("postgres", connection_url=url, query=query) as (source, _):
        return polls(source, "query")[0].batch


def opened(url, **keys):
    return opened_sink("postgres", connection_url=url, table_name="t", **keys)


@pytest.fixture
def load(postgres_url):
    return lambda *batches, **keys: write_all(
        "postgres", *batches, connection_url=postgres_url, table_name="t", **keys
    )


TYPES = """CREATE TYPE mood AS ENUM ('ok', 'so so'); CREATE DOMAIN price AS numeric(6,2);
    CREATE TYPE pair AS (a int, b text);"""
EVERY_TYPE = r"""
    1::int2, 2::int4, 9223372036854775807, 'NaN'::numeric, 1.50::numeric(5,2), 'Infinity'::real,
    '-0'::float8, 0.1::float8 + 0.2, 12.34::money, E'a\tb\n\\N\r', 'x '::varchar(3), 'x'::char(3),
    'x'::"char", 'n'::name, '\x00ff'::bytea, true, date 'infinity', date '0044-03-15 BC', time '24:00',
    timetz '01:02:03+05:30', timestamp(3) '2026-03-08 02:30:00.123', timestamptz '-infinity',
    interval '1 year -2 days 00:00:00.000001', point(1, 2), line '{1,2,3}', lseg '(0,0),(1,1)',
    box '(1,1),(0,0)', path '[(0,0),(1,1)]', polygon '(0,0),(1,1),(1,0)', circle '<(0,0),1>', inet '::1',
    cidr '10.0.0.0/8', macaddr '08:00:2b:01:02:03', macaddr8 '08:00:2b:01:02:03:04:05', B'101'::bit(3),
    B'1'::varbit, 'a:1 b'::tsvector, 'a & b'::tsquery, gen_random_uuid(), xml '<a> b </a>',
    json '{ "a" : 1,  "a":2 }', jsonb '1.10', jsonpath '$.a', pg_lsn '0/1', 1::oid,
    '[0:1]={1,NULL}'::int[], ARRAY[['a"', NULL]], numrange(1, 2.50), tstzrange(now(), NULL),
    'so so'::mood, ARRAY['ok'::mood], 1.5::price, ARRAY[1.5::price], ROW(1, 'a b')::pair
"""


@pytest.mark.parametrize(
    "keys", [{}, OVERWRITE, {**UPSERT, "delete_marker": {"field": "gone", "values": [True]}}]
)
def test_every_type_goes_from_postgres_to_postgres_unchanged(postgres_url, run, load, keys):
    run(TYPES)
    names = ", ".join(f"c{at}" for at in range(54))
    run(f"CREATE TABLE origin (id, {names}) AS SELECT 1, {EVERY_TYPE}; INSERT INTO origin (id) VALUES (2)")
    load(queried(postgres_url, f"SELECT *{', false AS gone' * ('key' in keys)} FROM origin"), **keys)
    assert run("SELECT t::text FROM t ORDER BY id") == run("SELECT origin::text FROM origin ORDER BY id")
    assert run("SELECT pg_typeof(c4)::text, pg_typeof(c50)::text FROM t LIMIT 1") == [("numeric", "mood[]")]


def test_a_type_that_is_missing_here_becomes_text(postgres, postgres_url, run):
    run(TYPES)
    other = postgres.new_database()
    rows = queried(
        postgres_url, "SELECT 'ok'::mood a, ARRAY['so so'::mood] b, 1.5::numeric(4,1) c, ROW(1, 2) d"
    )
    write_all("postgres", rows, connection_url=other, table_name="t")
    assert sql(other, "TABLE t") == [("ok", ["so so"], Decimal("1.5"), "(1,2)")]
    assert sql(
        other,
        "SELECT numeric_scale FROM information_schema.columns WHERE table_name = 't' AND column_name = 'c'",
    ) == [(1,)]


CHANGED = [
    ("numeric(6,2)", "1.005", "1.500"),
    ("numeric(6,2)[]", [1, 1.005], [1, None, 1.5]),
    ("money", 1.005, 1.5),
    ("real", 16777217, 0.1),
    ("float8", Decimal("123456789012345678.123456"), 0.1 + 0.2),
    ("bigint", 1.5, 5.0),
    ("varchar(2)", "ab ", "ab"),
    ("timestamp(0)", "2026-03-08 02:30:00.5", "2026-03-08T02:30:00.000"),
    ("timestamp", datetime(2026, 3, 8, tzinfo=UTC), datetime(2026, 3, 8)),
    ("timestamptz", "2026-03-08 02:30:00", "2026-03-08T02:30:00-05:00"),
    ("timestamptz", "2026-03-08T02:30:00.123456789Z", "infinity"),
    ("date", "2026-03-08 02:30:00", "2026-03-08 00:00:00"),
    ("date", "today", "2026-03-08"),
    ("time", "02:30:00+01", "02:30"),
    ("interval(0)", "1.5 seconds", "2 seconds"),
]


def test_what_a_column_would_change_is_refused(postgres_url, run):
    run(f"CREATE TABLE t ({', '.join(f'c{at} {kind}' for at, (kind, _, _) in enumerate(CHANGED))})")
    with opened(postgres_url) as sink:
        for at, (_, changed, kept) in enumerate(CHANGED):
            with pytest.raises(RecordError, match=f"'c{at}'"):
                write(sink, RowBatch([f"c{at}"], [(kept,), (changed,)]))
            write(sink, RowBatch([f"c{at}"], [(kept,)]))
        with pytest.raises(RecordError, match=r"'c0'.*round"):
            write(sink, queried(postgres_url, "SELECT 1.005 AS c0"))
    assert run("SELECT count(*) FROM t") == [(len(CHANGED),)]


def test_values_take_the_form_that_their_column_needs(run, load):
    run("CREATE TABLE t (a text[], b jsonb, c jsonb, d int[][], e text)")
    values = (['a"\\', None, "NULL"], [1], "12", [[1], [2]], [1])
    load(RowBatch("abcde", [values]))
    assert run("TABLE t") == [(*values[:4], "[1]")]


def test_a_refused_row_is_named(run, load):
    run("CREATE TABLE t (id int CHECK (id <> 2))")
    with pytest.raises(RecordError, match="t_id_check") as caught:
        load(batch({"id": 1}, {"id": 2}, {"id": 3}))
    assert json.loads(caught.value.record) == {"id": 2}
    assert run("TABLE t") == []


@pytest.mark.parametrize("version", [int, str])
def test_the_last_row_wins_but_never_over_a_newer_version(run, load, version):
    def row(key, note, number):
        return {"id": key, "note": note, "v": version(number)}

    first = batch(row(1, "a", 5), row(1, "b", 5), row(2, "c", 10), row(2, "d", 9), row(3, "e", 9))
    load(first, batch(row(1, "old", 3), row(3, "f", 10)), **UPSERT, version_column="v")
    assert run("SELECT note FROM t ORDER BY id") == [("b",), ("c",), ("f",)]
    load(batch(row(1, "", 4), row(2, "", 10), {"id": 3}), write_mode="delete", key=["id"], version_column="v")
    assert run("SELECT id FROM t") == [(1,)]


def test_a_mix_of_partial_upserts_and_deletions_acts_as_one_at_a_time(run, load):
    run("CREATE TABLE t (id int PRIMARY KEY, a int, b int)")
    dice, records, expected = random.Random(1), [], {}
    for number in range(400):
        fields = {name: dice.choice([number, None]) for name in dice.sample("ab", dice.randrange(3))}
        key, op = dice.randrange(30), dice.choice("uuud")
        records.append({"id": key, "op": op, **fields})
        before = expected.pop(key, {})
        if op == "u":
            expected[key] = before | fields
    load(batch(*records), **UPSERT, delete_marker={"field": "op", "values": ["d"]})
    assert set(run("TABLE t")) == {(key, row.get("a"), row.get("b")) for key, row in expected.items()}


def test_an_update_may_lack_a_required_column(run, load):
    run("CREATE TABLE t (id int PRIMARY KEY, a int NOT NULL, b int); INSERT INTO t VALUES (1, 1, 1)")
    load(batch({"id": 1, "b": 2}), **UPSERT)
    with pytest.raises(RecordError, match="not-null"):
        load(batch({"id": 2, "b": 2}), **UPSERT)
    assert run("TABLE t") == [(1, 1, 2)]


@pytest.mark.parametrize("keys", [{}, UPSERT])
def test_identities_are_kept_and_generated_columns_computed(run, load, keys):
    run(
        "CREATE TABLE t (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, "
        "twice int GENERATED ALWAYS AS (id * 2) STORED)"
    )
    load(batch({"id": 7, "twice": 0}), **keys)
    assert run("TABLE t") == [(7, 14)]


def test_upsert_needs_a_unique_key(run, load):
    run("CREATE TABLE t (id int)")
    with pytest.raises(FaucetError, match="CREATE UNIQUE INDEX"):
        load(**UPSERT)


def test_an_unknown_field_follows_the_policy(run, load, caplog):
    run("CREATE SCHEMA s")
    load(batch({"id": 1}), batch({"id": 2, "x": 1}), schema="s", on_unknown_field="warn")
    assert "no column 'x'" in caplog.text
    load(
        batch({"id": 3, "é" * 31: True}),
        batch({"id": 4, "é" * 31: False}),
        schema="s",
        on_unknown_field="add",
        write_method="copy",
    )
    assert run("TABLE s.t") == [(1, None), (2, None), (3, True), (4, False)]


@pytest.mark.parametrize("policy", ["error", "add"])
def test_two_long_field_names_never_share_a_column(run, load, policy):
    longest = "é" * 31 + "x"
    for _ in ("a new table", "one with the column that Postgres would cut them to"):
        with pytest.raises(RecordError, match=r"x1' can have no column in table t.* has 64 bytes"):
            load(batch({longest + "1": 1}, {longest + "2": 2}), on_unknown_field=policy)
        load(batch({longest: 0}))
    assert run("TABLE t") == [(0,), (0,)]


@pytest.mark.parametrize(
    "keys", [{"table_name": "x" * 64}, {"schema": "x" * 64}, {**UPSERT, "key": ["x" * 64]}], ids=" ".join
)
def test_a_config_may_not_give_a_name_that_postgres_would_cut(keys):
    config = PostgresSinkConfig.model_validate({"connection_url": "postgres:///d", "table_name": "t", **keys})
    assert ["keeps only the first 63" in problem.message for problem in config.problems()] == [True]


def test_awkward_names_are_only_names_in_an_upsert(run, load):
    name = 'a"; DROP TABLE t; -- %s'
    load(
        batch({name: 1, "%": 1}),
        batch({name: 1, "%": 2}),
        write_mode="upsert",
        key=[name],
        version_column="%",
    )
    assert run("TABLE t") == [(1, 2)]


def test_a_table_made_for_faucets_default_gets_whole_records(run, load):
    run("CREATE TABLE t (n serial, data jsonb)")
    load(batch({"a": "x\\y"}), batch({"data": 5}))
    load(batch({"n": 9}), column_mapping={"jsonb": {"column": "data"}})
    with pytest.raises(RecordError, match="no column 'a'"):
        load(batch({"a": 1}), column_mapping="auto_map")
    assert run("TABLE t") == [(1, {"a": "x\\y"}), (2, 5), (3, {"n": 9})]


def test_several_runs_may_create_the_table_at_once(run, load):
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda key: load(batch({"id": key})), range(6)))
    assert run("SELECT count(*) FROM t") == [(6,)]


def test_a_dropped_table_is_not_created_again(postgres_url, run):
    with opened(postgres_url) as sink:
        write(sink, batch({"id": 1}))
        run("DROP TABLE t")
        with pytest.raises(FaucetError, match="no longer exists"):
            write(sink, batch({"id": 2}))
    with (
        closing(build("sink", "postgres", connection_url=postgres_url, table_name="t")) as sink,
        pytest.raises(RefusedError),
    ):
        sink.open(Opening(may_create=False))


def test_a_revoked_grant_is_lasting(postgres, postgres_url, run):
    role, url = postgres.new_role(postgres_url)
    run(f"CREATE TABLE t (id int); GRANT INSERT ON t TO {role}")
    with opened(url) as sink:
        write(sink, batch({"id": 1}))
        run(f"REVOKE INSERT ON t FROM {role}")
        with pytest.raises(FaucetError, match="permission denied") as caught:
            write(sink, batch({"id": 2}))
    assert type(caught.value) is FaucetError


def test_a_blocked_write_can_be_interrupted_and_tried_again(postgres_url, run):
    run("CREATE TABLE t (id int)")
    with opened(postgres_url) as sink, ThreadPoolExecutor() as pool:
        with psycopg.connect(postgres_url) as other:
            other.execute("LOCK t")
            written = pool.submit(write, sink, batch({"id": 1}))
            wait_until(lambda: run("SELECT 1 FROM pg_locks WHERE NOT granted"))
            sink.interrupt(0)
            assert isinstance(written.exception(), TransientError)
        write(sink, batch({"id": 1}))
    assert run("TABLE t") == [(1,)]


def test_an_overwrite_keeps_dependents_and_survives_a_lost_connection(postgres_url, run):
    run("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1); CREATE VIEW v AS TABLE t")
    with opened(postgres_url, **OVERWRITE) as sink:
        write(sink, batch({"id": 2}))
        run(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity "
            "WHERE application_name = 'faucet-tui' AND datname = current_database()"
        )
        with pytest.raises(TransientError):
            sink.publish()
        assert run("TABLE v") == [(1,)]
        sink.publish()
    assert run("TABLE v") == [(2,)]


def test_an_overwrite_never_cascades(run, load):
    run("CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE child (id int REFERENCES t ON DELETE CASCADE)")
    with pytest.raises(FaucetError, match="rows of child"):
        load(**OVERWRITE)


def test_a_scope_replaces_its_window_and_refuses_rows_outside(run, load):
    run("CREATE TABLE t AS SELECT generate_series(8, 12) AS id")
    scope = {"window": {"column": "id", "from": 9, "to": 12}}
    for stray in (12, None):
        with pytest.raises(RecordError, match="outside the scope") as caught:
            load(batch({"id": 9}, {"id": stray}), **OVERWRITE, scope=scope)
        assert json.loads(caught.value.record) == {"id": stray}
    load(batch({"id": 10}), **OVERWRITE, scope=scope)
    assert run("SELECT id FROM t ORDER BY 1") == [(8,), (10,), (12,)]
