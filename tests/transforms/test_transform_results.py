import hashlib
import json
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest

from faucet_tui.connectors.sql.dialects.postgres.batch import CopyBatch
from faucet_tui.connectors.sql.dialects.postgres.types import Kind
from faucet_tui.core.errors import RecordError
from faucet_tui.data.json_batch import JsonBatch
from faucet_tui.data.row_batch import RowBatch
from faucet_tui.data.table_batch import TableBatch
from tests.support.transforms import apply, step

ABC_SHA256 = hashlib.sha256(b"abc").hexdigest()


@pytest.mark.parametrize(
    ("transform", "record", "expected"),
    [
        (step("select", fields=["c", "x", "a"]), {"a": 1, "b": 2, "c": None}, [{"c": None, "a": 1}]),
        (step("drop", fields=["a", "x"]), {"a": 1, "b": 2}, [{"b": 2}]),
        (step("set", values={"c": [1], "a": None}), {"a": 1, "b": 2}, [{"a": None, "b": 2, "c": [1]}]),
        (step("rename_field", fields={"a": "b", "b": "a", "x": "a"}), {"a": 1, "b": 2}, [{"b": 1, "a": 2}]),
        (step("redact", fields=["a", "x"], allow_missing=True), {"a": None, "b": 2}, [{"a": "***", "b": 2}]),
        (step("hash", fields=["a", "b"], salt="a"), {"a": "bc", "b": None}, [{"a": ABC_SHA256, "b": None}]),
        (step("hash", fields=["a"], into="h"), {"a": "abc"}, [{"a": "abc", "h": ABC_SHA256}]),
        (step("hash", fields=["a"], into="h"), {"a": None}, [{"a": None, "h": None}]),
        (step("hash", fields=["a"], into="h"), {"a": None, "h": "old"}, [{"a": None, "h": None}]),
        (step("hash", fields=["a"], into="h", allow_missing=True), {"b": 1}, [{"b": 1}]),
        (step("hash", fields=["a"]), {"a": {"k": [1]}}, [{"a": hashlib.sha256(b'{"k":[1]}').hexdigest()}]),
        (
            step("hash", fields=["a"], algorithm="blake3", encoding="base64"),
            {"a": ""},
            [{"a": "rxNJufX5oaagQE3qNtzJSZvLJcmtwRK3zJqTyuQfMmI="}],
        ),
        (
            step("rename_keys", pattern=r"^(?<x>\w)_(\w)\z", replacement="${2}_$x$$"),
            {"a_b": [{"c_d": 1}]},
            [{"b_a$": [{"d_c$": 1}]}],
        ),
        (step("rename_keys", pattern="(.*)", replacement="raw_$1"), {"a": 1}, [{"raw_a": 1}]),
        (
            step("keys_case", mode="snake"),
            {"HTTPCode": 1, "Größe inCm": {"a1B": 2}, "%": 3},
            [{"httpcode": 1, "größe_in_cm": {"a1b": 2}, "%": 3}],
        ),
        (step("keys_case", mode="camel"), {"ORDER-line id": 1}, [{"orderLineId": 1}]),
        (step("keys_case", mode="pascal"), {"order_id": 1}, [{"OrderId": 1}]),
        (step("keys_case", mode="kebab"), {"orderId": 1}, [{"order-id": 1}]),
        (step("keys_case", mode="dot"), {"orderId": 1}, [{"order.id": 1}]),
        (step("keys_case", mode="screaming_snake"), {"orderId": 1}, [{"ORDER_ID": 1}]),
        (step("flatten"), {"a": {"b": {"c": 1}, "d": [{"e": 1}]}}, [{"a__b__c": 1, "a__d": [{"e": 1}]}]),
        (step("flatten"), {"a": {}, "b": None}, [{"b": None}]),
        (step("explode", path="a"), {"a": [1, 2], "b": 0}, [{"a": 1, "b": 0}, {"a": 2, "b": 0}]),
        (step("explode", path="a"), {"a": [{"k": 1}], "b": 0}, [{"b": 0, "a_k": 1}]),
        (step("explode", path="$['o'].a", prefix=""), {"o": {"a": [{"k": 1}]}}, [{"o": {"k": 1}}]),
        (step("explode", path="a"), {"a": []}, [{"a": []}]),
        (step("explode", path="a", on_missing="drop"), {"a": "text"}, []),
    ],
)
def test_a_record_becomes_the_same_from_json_and_from_columns(transform, record, expected):
    for batch in ([record], {name: [value] for name, value in record.items()}):
        assert repr(apply(batch, transform).records()) == repr(expected)


@pytest.mark.parametrize(
    ("test", "kept"),
    [
        ({"op": "eq", "value": 1}, [0]),
        ({"op": "eq", "value": 1.0}, [1]),
        ({"op": "ne", "value": "1"}, [0, 1, 2, 4, 5]),
        ({"op": "in", "value": [True, None]}, [2, 4]),
        ({"op": "not_in", "value": [1, None]}, [1, 2, 3, 5]),
        ({"op": "exists"}, [0, 1, 2, 3]),
    ],
)
def test_a_filter_tells_types_apart_and_missing_from_null(test, kept):
    inner = [*({"v": value} for value in (1, 1.0, True, "1", None)), {}]
    records = [{"n": at, "o": one} for at, one in enumerate(inner)]
    assert [one["n"] for one in apply(records, step("filter", path="o.v", **test)).records()] == kept


def test_a_date_is_filtered_and_hashed_as_its_text():
    steps = step("filter", path="d", op="eq", value="2024-02-01"), step("hash", fields=["d"])
    made = apply({"d": [date(2024, 2, 1), date(2024, 1, 2)]}, *steps)
    assert made.records() == [{"d": hashlib.sha256(b"2024-02-01").hexdigest()}]


@pytest.mark.parametrize(
    ("transform", "record", "words"),
    [
        (step("rename_field", fields={"a": "b"}), {"a": 1, "b": 2}, "rename_field: two fields .* 'b'"),
        (step("rename_keys", pattern=r"\d", replacement=""), {"a1": 1, "a2": 2}, "rename_keys: .* 'a'"),
        (step("keys_case", mode="snake"), {"o": {"aB": 1, "a_b": 2}}, "keys_case: .* 'a_b'"),
        (step("flatten"), {"a": {"b": 1}, "a__b": 2}, "flatten: .* 'a__b'; set another separator"),
        (step("explode", path="a"), {"a": [{"k": 1}], "a_k": 2}, "explode: .* 'a_k'; set another prefix"),
        (step("explode", path="a", on_missing="error"), {"a": 7}, "explode: field 'a' is 7, not an array"),
        (step("cast", fields={"a": "int"}), {"a": "x"}, "cast: field 'a': \"x\" is not a number"),
    ],
)
def test_an_error_names_the_transform_and_carries_the_record(transform, record, words):
    for batch in ([record], {name: [value] for name, value in record.items()}):
        with pytest.raises(RecordError, match=words) as raised:
            apply(batch, transform)
        assert json.loads(raised.value.record) == record


CLEANUP = (
    step("filter", path="id", op="ne", value=1),
    step("flatten"),
    step("keys_case", mode="snake"),
    step("rename_field", fields={"day": "on"}),
    step("cast", fields={"id": "string"}),
)


def test_json_keeps_its_long_numbers_its_order_and_what_is_missing():
    lines = b'{"z":123456789012345678901234567890,"a":0.12345678901234567890123,"n":null}\n{"a":1.5,"z":2}\n'
    assert apply(JsonBatch(lines, 2), *CLEANUP).json_lines() == lines


def test_a_json_number_keeps_its_value_but_not_its_spelling():
    made = apply(JsonBatch(b'{"a":19.90,"b":1e3,"c":1.0}\n', 1), *CLEANUP)
    assert made.json_lines() == b'{"a":19.9,"b":1000.0,"c":1.0}\n'


def test_a_batch_of_nulls_still_gets_the_digests_column():
    made = apply({"a": [None, None]}, step("hash", fields=["a"], into="h"))
    assert made.table().schema.field("h").type == pa.string()


def test_untouched_columns_keep_their_arrow_types():
    table = pa.table(
        {
            "id": [1, 2],
            "small": pa.array([1, None], pa.int16()),
            "price": pa.array([Decimal("1.50")] * 2, pa.decimal128(5, 2)),
            "at": pa.array([1, 2], pa.timestamp("ns", "Asia/Tokyo")),
            "In": pa.array([{"aB": 1}] * 2, pa.struct({"aB": pa.int8()})),
            "lines": pa.array([[{"qTy": 1}] * 2] * 2, pa.list_(pa.struct({"qTy": pa.uint8()}))),
        }
    )
    made = apply(TableBatch(table), *CLEANUP, step("explode", path="lines"))
    assert isinstance(made, TableBatch)
    assert made.rows == 2
    assert made.table().schema.types == [pa.string(), *table.schema.types[1:4], pa.int8(), pa.uint8()]


def test_a_drivers_rows_keep_a_column_that_mixes_types():
    values = [1, 1.5, "x", b"\0", Decimal("1.10"), None, 2**70]
    made = apply(RowBatch(["id", "v"], [(2, value) for value in values]), *CLEANUP)
    assert repr(made.tuples()[0].values) == repr([("2", value) for value in values])


def test_postgres_rows_keep_their_spelling_and_their_column_types():
    kinds = {
        "id": Kind("bigint", "int8"),
        "day": Kind("date", "date"),
        "at": Kind("timestamptz", "timestamptz"),
    }
    text = b"".join(b"%d\t2024-02-0%d\t2024-02-01 10:00:00.5+00\n" % (at, at) for at in (1, 2, 3))
    made = apply(CopyBatch(kinds, text, 3), *CLEANUP).slice(1, 2)
    assert made.records() == [{"id": "3", "on": "2024-02-03", "at": "2024-02-01T10:00:00.500+00:00"}]
    assert made.table().to_pylist() == [
        {"id": "3", "on": date(2024, 2, 3), "at": datetime(2024, 2, 1, 10, 0, 0, 500_000, UTC)}
    ]


def test_records_survive_the_loss_of_every_field():
    for batch in ([{"a": 1}] * 2, {"a": [1, 2]}, RowBatch(["a"], [(1,), (2,)])):
        assert apply(batch, step("drop", fields=["a"]), *CLEANUP).records() == [{}, {}]
