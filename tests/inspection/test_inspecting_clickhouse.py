import pytest

from tests.support.clickhouse import clickhouse  # noqa: F401
from tests.support.inspection import csv_source, examined, failure, having

pytestmark = pytest.mark.xdist_group("clickhouse")


@pytest.fixture
def server(clickhouse):  # noqa: F811
    clickhouse.sql("CREATE TABLE t (id UInt8, name String) ENGINE = MergeTree ORDER BY id")
    yield clickhouse
    assert clickhouse.inserts == []


def test_rows_that_fit_pass(server):
    checks = examined(csv_source(), ("clickhouse", server.keys()))
    assert having("ok", checks)["sink.table"] == "the first rows fit its columns"


@pytest.mark.parametrize(
    ("rows", "keys", "key", "words"),
    [
        ("id,name\n1,a\n", {"table": "gone"}, "table", "create it"),
        ("id,name\n1,a\n", {"password": "not the one"}, "user", "check `user` and `password`"),
        ("id,name\n1,a\n", {"columns": ["idd"]}, "columns", "did you mean 'id'?"),
        ("id,name\n300,a\n", {}, "table", "cannot hold '300'"),
    ],
)
def test_a_fault_is_found_at_its_key(server, rows, keys, key, words):
    assert words in failure(examined(csv_source(rows), ("clickhouse", server.keys(**keys))), f"sink.{key}")
