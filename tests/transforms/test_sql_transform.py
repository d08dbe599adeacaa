import os
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from pathlib import Path

import pytest

from faucet_tui.core.errors import FaucetError, RecordError
from faucet_tui.data.row_batch import RowBatch
from faucet_tui.transforms.chain import chain
from tests.support.transforms import apply, step

pytest.importorskip("duckdb")


def sql(query, **config):
    return step("sql", query=query, **config)


def relation(**source):
    return [{"name": "odd name", "source": source, "reload_on_change": True}]


def test_values_pass_through_exactly():
    record = {"big": 10**30, "long": Decimal("0.12345678901234567890123"), "o": {"k": ["é"]}, "n": None}
    assert apply([record], sql("SELECT * FROM batch;")).records() == [record]


def test_duckdbs_own_types_come_out_without_loss():
    query = """SELECT '{"a":1}'::JSON AS j, INTERVAL 14 MONTH AS i, '10:00:00+02'::TIMETZ AS t, sum(a) AS s,
        TIMESTAMPTZ '2024-02-01 10:00:00' AS z FROM batch"""
    assert bytes(apply({"a": [2**62] * 4}, sql(query)).json_lines()) == (
        b'{"j":{"a":1},"i":"1 year 2 months","t":"10:00:00+02","s":%d,"z":"2024-02-01T10:00:00Z"}\n' % 2**64
    )


def test_each_thread_sees_its_own_batch():
    transform = chain([sql("SELECT min(a) AS a, count(*) AS n FROM batch", threads=1, memory_limit="200MB")])
    with ThreadPoolExecutor(4) as pool:
        made = list(pool.map(transform, [RowBatch(["a"], [(at,)] * at) for at in range(1, 41)]))
    assert [batch.records() for batch in made] == [[{"a": at, "n": at}] for at in range(1, 41)]


def test_the_settings_hold_and_no_extension_is_fetched():
    names = "threads", "memory_limit", "autoinstall_known_extensions", "autoload_known_extensions"
    query = "SELECT " + ", ".join(f"current_setting('{name}') AS {name}" for name in names)
    made = apply({"a": [1]}, sql(query, threads=3, memory_limit="256MiB"))
    assert made.tuples()[0].values == [(3, "256.0 MiB", False, False)]


@pytest.mark.parametrize(
    "content",
    [
        "id,zip,day\n1,007,01/02/2024\n",
        "\ufeffid,zip,day\r\n1,007,01/02/2024\r\n\r\n",
        "sep=;\n id ;zip;day\n  \n1;007;01/02/2024",
        '\ufeff{"id":1,"zip":"007","day":"01/02/2024"}\r\n\r\n',
        None,
    ],
)
def test_a_relation_is_joined_without_a_guess_at_its_text(content):
    source = {"type": "values", "columns": ["id", "zip", "day"], "rows": [[1, "007", "01/02/2024"]]}
    if content:
        Path("é r").write_bytes(content.encode())
        source = {"type": "jsonl" if "{" in content else "csv", "path": "é r"}
    query = 'SELECT r.* FROM batch JOIN "odd name" r USING (id)'
    made = apply({"id": ["1", "2"]}, sql(query, relations=relation(**source)))
    assert made.records() == [{"id": 1, "zip": "007", "day": "01/02/2024"}]


@pytest.mark.parametrize(("reloads", "later"), [(True, 2), (False, 1)])
def test_a_changed_file_is_read_again_only_if_asked(reloads, later):
    Path("r.csv").write_text("1\n")
    source = {"type": "csv", "path": "r.csv", "has_header": False}
    transform = chain(
        [sql("FROM r", relations=[{"name": "r", "source": source, "reload_on_change": reloads}])]
    )
    assert transform(RowBatch(["a"], [(1,)])).records() == [{"column0": 1}]
    Path("r.csv").write_text("2\n")
    os.utime("r.csv", (1, 1))
    assert transform(RowBatch(["a"], [(1,)])).records() == [{"column0": later}]


@pytest.mark.parametrize(
    ("transform", "words"),
    [
        (sql("SELEC 1"), "syntax error"),
        (sql("SELECT b FROM batch"), '"b" not found'),
        (sql("SELECT 1; SELECT 2"), "one SELECT"),
        (sql("CREATE TABLE t (a INT)"), "one SELECT"),
        (sql("SELECT a, a FROM batch"), "two columns named 'a'"),
        (sql("SELECT 'x'::INT"), "Could not convert"),
        (sql("FROM batch", relations=relation(type="csv", path="gone.csv")), "odd name: gone.csv: No such"),
        (sql("SELECT list(range) FROM range(9000000)", memory_limit="2MB"), "raise memory_limit"),
    ],
)
def test_an_error_in_the_query_is_no_record_error(transform, words):
    with pytest.raises(FaucetError, match=f"^sql: .*{words}") as raised:
        apply({"a": ["1"]}, transform)
    assert not isinstance(raised.value, RecordError)


@pytest.mark.parametrize("cell", ["a::INT", "strptime(a, '%Y')", "error(a)"])
def test_a_value_that_fails_the_query_is_a_record_error(cell):
    with pytest.raises(RecordError, match=r"^sql: .*oops") as raised:
        apply({"a": ["oops"]}, sql(f"SELECT {cell} FROM batch"))
    assert raised.value.record == '{"a":"oops"}'


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"Rates\nid,rate\n1,2\n", "remove any title"),
        (b"id,rate\n1,2,3\n4,5,6\n", "line 2: it has 3 cells"),
        (b"id\n\xe9\n", "not UTF-8"),
        (b"", "is empty"),
    ],
)
def test_a_relation_that_is_not_a_table_is_refused(content, words):
    Path("r.csv").write_bytes(content)
    with pytest.raises(FaucetError, match=f"relation odd name: r.csv.*{words}"):
        apply({"a": [1]}, sql("FROM batch", relations=relation(type="csv", path="r.csv")))
