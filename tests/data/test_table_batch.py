import time
import uuid
from datetime import datetime
from decimal import Decimal

import msgspec
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from faucet_tui.core.errors import RecordError
from faucet_tui.data.table_batch import TableBatch

INT64 = st.integers(-(2**63), 2**63 - 1)
COLUMNS = [
    (pa.string(), st.text() | st.text('"\\\n\x00\x1fa')),
    (pa.large_string(), st.text()),
    (pa.string_view(), st.text()),
    (pa.dictionary(pa.int8(), pa.string()), st.text()),
    (pa.int64(), INT64),
    (pa.uint64(), st.integers(0, 2**64 - 1)),
    (pa.float64(), st.floats(allow_nan=False, allow_infinity=False)),
    (pa.float32(), st.floats(allow_nan=False, allow_infinity=False, width=32)),
    (pa.decimal128(38, 9), st.decimals(-(10**18), 10**18, places=9)),
    (pa.bool_(), st.booleans()),
    (pa.null(), st.none()),
    (pa.binary(), st.binary()),
    (pa.date32(), st.dates()),
    (pa.time64("us"), st.times()),
    (pa.time64("ns"), st.integers(0, 86_400 * 10**9 - 1)),
    (pa.timestamp("us"), st.datetimes()),
    (pa.timestamp("s", "Asia/Tokyo"), st.integers(-(10**10), 10**10)),
    (pa.timestamp("ns"), INT64),
    (pa.timestamp("ns", "UTC"), st.integers(-9, 9).map(lambda count: count * 500)),
    (pa.list_(pa.struct({"a": pa.string()})), st.lists(st.none() | st.fixed_dictionaries({"a": st.text()}))),
]


def column(values, kind=None):
    return TableBatch(pa.table({"v": values if kind is None else pa.array(values, kind)}))


@pytest.mark.thorough
@pytest.mark.parametrize(("kind", "values"), COLUMNS, ids=[str(kind) for kind, _ in COLUMNS])
@settings(max_examples=30)
@given(data=st.data())
def test_kernels_write_what_msgspec_writes(kind, values, data):
    array = pa.array(data.draw(st.lists(st.none() | values, min_size=1, max_size=6)), kind)
    table = pa.table([array, array], names=[data.draw(st.text(max_size=3)), "last"])
    batch = TableBatch(pa.concat_tables([table] * data.draw(st.integers(1, 2))))
    batch = batch.slice(data.draw(st.integers(0, 2)), 9)
    assert batch.json_lines() == msgspec.json.Encoder(decimal_format="number").encode_lines(batch.records())
    assert batch.nbytes >= 0


@pytest.mark.parametrize(
    ("value", "kind", "text"),
    [
        (1.0, pa.float64(), "1.0"),
        (0.1, pa.float32(), "0.1"),
        (Decimal("123456789012345678.123456"), pa.decimal128(38, 6), "123456789012345678.123456"),
        (-1, pa.timestamp("ns"), '"1969-12-31T23:59:59.999999999"'),
        ([1], pa.list_(pa.timestamp("ns", "Asia/Tokyo")), '["1970-01-01T00:00:00.000000001Z"]'),
        (-1500, pa.duration("ms"), '"-PT1.500S"'),
        (uuid.UUID(int=1).bytes, pa.uuid(), '"00000000-0000-0000-0000-000000000001"'),
        ([("a", 1)], pa.map_(pa.string(), pa.int8()), '{"a":1}'),
        ([(1, 2)], pa.map_(pa.int8(), pa.int8()), '[{"key":1,"value":2}]'),
        ([1, 2], pa.list_(pa.int8(), 2), "[1,2]"),
        ('{"a":\n1.10}', pa.json_(), '{"a": 1.10}'),
    ],
)
def test_how_a_type_is_written(value, kind, text):
    batch = column([value, None, value], kind).slice(1, 3)
    assert batch.json_lines() == f'{{"v":null}}\n{{"v":{text}}}\n'.encode()


def test_a_column_marked_as_json_gives_its_value():
    field = pa.field("v", pa.string(), metadata={"ARROW:extension:name": "arrow.json"})
    assert TableBatch(pa.table([['{"a":[1]}']], schema=pa.schema([field]))).records() == [{"v": {"a": [1]}}]


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (pa.array([float("nan")]), "NaN"),
        (pa.array([[float("-inf")]]), "-Infinity"),
        (pa.array([2**62], pa.timestamp("us")), "years 1 to 9999"),
        (pa.array([2**30], pa.date32()), "years 1 to 9999"),
        (pa.array([b"\xff"]).view(pa.string()), "not UTF-8"),
        (pa.array(['1,"admin":true'], pa.json_()), "malformed"),
        (pa.array([[("a", 1), ("a", 2)]], pa.map_(pa.string(), pa.int8())), "same key twice"),
    ],
)
def test_what_json_cannot_hold_is_named(array, message):
    with pytest.raises(RecordError, match=f"field 'v'.*{message}"):
        column(array).json_lines()


def test_two_columns_of_one_name_are_refused():
    with pytest.raises(RecordError, match="two columns are named 'a'"):
        TableBatch(pa.table([[1], [2]], names=["a", "a"]))


@pytest.mark.parametrize("zone", ["America/New_York", "Asia/Tokyo"])
def test_a_zoneless_timestamp_ignores_the_local_zone(zone):
    moment = datetime(2026, 3, 8, 2, 30, 0, 123456)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", zone)
        time.tzset()
        batch = column([moment], pa.timestamp("ns"))
        found = batch.records(), bytes(batch.json_lines())
    time.tzset()
    assert found == ([{"v": moment}], b'{"v":"2026-03-08T02:30:00.123456"}\n')
