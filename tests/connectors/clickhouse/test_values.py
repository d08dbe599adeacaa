"""Rule 9, judged by what the engine itself reads back."""

import json
from datetime import date, datetime
from decimal import Decimal
from random import Random

import pytest

from faucet_tui.core.errors import RecordError
from faucet_tui.data.row_batch import RowBatch
from faucet_tui.plugin.testing.driver import opened_sink, write, write_all
from tests.support.clickhouse import clickhouse

__all__ = ["clickhouse"]

pytestmark = pytest.mark.xdist_group("clickhouse")

UUID = "61f0c404-5cb3-11e7-907b-a6006ad3dba0"
LONG = "1234567890123456789012345678901234567890.123456789012345678901234567891"

# A type; values with how ClickHouse then spells them; values that it must refuse.
CASES = [
    (
        "UInt8",
        [(255, "255"), ("7", "7"), (2.0, "2"), (True, "1")],
        [256, -1, 1.5, None, "", "1_0", "1e999", "007", "+7", " 7"],
    ),
    ("Int64", [(-(2**63), str(-(2**63)))], [2**63, float("nan"), [1]]),
    ("UInt256", [(2**256 - 1, str(2**256 - 1))], [2**256]),
    ("Nullable(Int32)", [(None, None), ("", None), (0, "0"), ("5", "5")], ["x"]),
    (
        "Float64",
        [("0.1", "0.1"), (float("inf"), "inf"), (3, "3")],
        [2**53 + 1, Decimal(LONG), "1e999", "01.5"],
    ),
    ("Float32", [(0.1, "0.1"), (2**24, "16777216")], [0.123456789012, 2**24 + 1, 1e39, 1e-60]),
    (
        "Decimal(5, 2)",
        [("-999.99", "-999.99"), (0.29, "0.29"), (Decimal("1.500"), "1.5")],
        [1000, 0.001, "+1"],
    ),
    ("Nullable(Decimal(76, 30))", [(None, None), (Decimal(LONG), LONG)], [Decimal(LONG + "1"), "NaN"]),
    ("Bool", [("TRUE", "true"), (0, "false")], [2, "maybe"]),
    ("String", [(b"a", "a"), ("é", "é"), ({"a": [1]}, '{"a":[1]}')], [None, "\ud800"]),
    ("LowCardinality(Nullable(String))", [(None, None), ("", ""), ("a", "a")], []),
    ("FixedString(2)", [("é", "é")], ["a", "abc"]),
    ("Enum8('a' = 1, 'it\\'s' = 2)", [("it's", "it's"), (1, "a")], ["c", 3]),
    ("UUID", [(UUID, UUID)], ["x"]),
    ("IPv4", [("10.0.0.1", "10.0.0.1")], ["10.0.0.256"]),
    ("IPv6", [("::1", "::1"), ("10.0.0.1", "::ffff:10.0.0.1")], ["x"]),
    ("Date", [("2149-06-06", "2149-06-06")], ["2149-06-07", "1969-12-31", datetime(2026, 1, 1, 1), 5]),
    ("Date32", [(date(1900, 1, 1), "1900-01-01")], [date(1899, 12, 31), date(2300, 1, 1)]),
    (
        "DateTime('America/New_York')",
        [
            ("2026-07-01 12:00", "2026-07-01 12:00:00"),
            ("20260701", "1970-08-23 07:58:21"),
        ],
        [],
    ),
    (
        "DateTime('America/New_York')",
        [("2026-07-01T12:00:00Z", "2026-07-01 08:00:00"), ("2026-07-01 12:00", "2026-07-01 12:00:00")],
        ["2026-07-01T12:00:00.5Z", "2026-03-08 02:30", "2026-11-01 01:30", "1969-01-01", 2**32, "2107-01-01"],
    ),
    (
        "Nullable(DateTime64(3, 'UTC'))",
        [
            (None, None),
            (1500, "1970-01-01 00:00:01.500"),
            ("20260101", "1970-01-01 05:37:40.101"),
            ("1969-12-31 23:59:59.9", "1969-12-31 23:59:59.900"),
        ],
        ["2026-01-01 00:00:00.0001", "2026-01-01 00:00:00.0000001", "2300-01-01", 1.5],
    ),
    (
        "DateTime64(9, 'UTC')",
        [("2026-01-01T01:00:00.123456789+01:00", "2026-01-01 00:00:00.123456789")],
        ["2263-01-01"],
    ),
    ("Array(Nullable(UInt8))", [([], "[]"), ([1, None], "[1,NULL]"), ("[2]", "[2]")], [[256], 1, "[", None]),
    (
        "Map(UInt8, Array(String))",
        [({"1": ["a"]}, "{1:['a']}"), ({}, "{}")],
        [{"1": [], "01": []}, {"1": [None]}],
    ),
    (
        "Tuple(a UInt8, b Nullable(String))",
        [({"b": "x", "a": 1}, "(1,'x')"), ({"a": 2}, "(2,NULL)")],
        [{"b": "x"}, {"a": 1, "c": 2}],
    ),
    ("Tuple(UInt8, String)", [([1, "x"], "(1,'x')")], [[1]]),
    ("SimpleAggregateFunction(max, UInt8)", [(1, "1")], [256]),
    ("JSON", [], [{"a": 1}]),
]


def column(values):
    return RowBatch(["n", "v"], list(enumerate(values)))


@pytest.mark.thorough
@pytest.mark.parametrize(("kind", "kept", "refused"), CASES, ids=[case[0] for case in CASES])
def test_a_value_arrives_exactly_or_is_refused(clickhouse, kind, kept, refused):
    clickhouse.sql(f"CREATE TABLE t (n UInt8, v {kind}) ENGINE = Memory")
    good = [value for value, _ in kept]
    with opened_sink("clickhouse", **clickhouse.keys()) as sink:
        for value in refused:
            with pytest.raises(
                RecordError, match=r"column 'v' of table test_\d+\.t is .* cannot hold"
            ) as caught:
                write(sink, column([*good, value]))
            assert int(json.loads(caught.value.record)["n"]) == len(good)
        if good:
            write(sink, column(good))
    assert clickhouse.rows("SELECT toString(v) FROM t ORDER BY n") == [[spelled] for _, spelled in kept]


def test_floats_keep_every_bit(clickhouse):
    random = Random(1)
    numbers = [random.uniform(-1, 1) * 10.0 ** random.randint(-300, 300) for _ in range(2000)]
    clickhouse.sql("CREATE TABLE t (n UInt16, v Float64) ENGINE = Memory")
    write_all("clickhouse", column(numbers), **clickhouse.keys())
    assert [float(text) for [text] in clickhouse.rows("SELECT toString(v) FROM t ORDER BY n")] == numbers
