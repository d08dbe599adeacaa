from datetime import UTC, date, datetime, time
from decimal import Decimal

import pyarrow as pa
import pytest

from faucet_tui.data import schema as t
from faucet_tui.data.arrow_schema import build_array, cast_exactly, to_arrow_type
from faucet_tui.data.coerce import as_list, coerce, typed_array
from faucet_tui.data.values import CoercionError

UUID = "61f0c404-5cb3-11e7-907b-a6006ad3dba0"

TYPES = [
    *(t.Boolean(), t.Integer(8), t.Integer(24), t.Integer(), t.Integer(64, False), t.Integer(128)),
    *(t.Float(32), t.Float(), t.Numeric(), t.Numeric(5, 2), t.Numeric(38, 0), t.Numeric(38, 30)),
    *(t.Numeric(76, 9), t.Numeric(2, -3), t.String(), t.String(2), t.Binary(), t.Date(), t.Uuid(), t.Json()),
    *(t.Time(digits) for digits in (0, 2, 6, 9)),
    *(t.Timestamp(digits, zoned) for digits in (0, 2, 6, 7, 9) for zoned in (False, True)),
]
TEXTS = [
    *("", "0", "-0", "1", "128", "007", "1.5", "1.500", "0.001", "1e3", "0x10", "1000", "8388608", "true"),
    *(str(2**64), str(2**128 + 5), str(2**256 + 5), "0." + "0" * 40 + "1", "9" * 38, "3" * 20, "NaN", UUID),
    *(
        "2026-02-28",
        "2026-02-30",
        "0000-01-01",
        "infinity",
        "12:30:00",
        "24:00:00",
        "12:30:00.123",
        "23:59:60",
    ),
    *("2026-02-28 12:30:00", "2026-02-28T12:30:00Z", "2026-02-28 24:00:00", "2026-02-28 12:30:00.123+05:30"),
    *(
        "2026-02-28 12:30:00.123456789",
        "9999-12-31 23:59:59",
        "2026-02-28 12:30:00.120",
        "12:30:00.123456789",
    ),
]
ARRAYS = [
    *(pa.array([text]) for text in TEXTS),
    *(pa.array([number]) for number in (1, 128, 10**9, 2**53 + 1, 1.0, 0.1, 1e300, True, b"a")),
    *(pa.array([Decimal(text)]) for text in ("1.50", "1000.5", "0.001", "9" * 38, "9" * 70)),
    *(pa.array([count], pa.timestamp("ns")) for count in (0, 10**6, 123_456_789)),
    pa.array([datetime(9999, 1, 1, tzinfo=UTC)]),
    pa.array([date(2026, 1, 1)]),
    pa.array([time(1, 2, 3, 4000)]),
]


def outcome(values, have, want):
    try:
        array = build_array(coerce(values, have, want), want)
    except CoercionError:
        return "refused"
    array.validate(full=True)
    assert array.type == to_arrow_type(want)
    return as_list(coerce(as_list(array), want, want))


@pytest.mark.parametrize("want", TYPES, ids=repr)
def test_kernels_keep_and_refuse_the_same_values_as_python(want):
    differing = [
        array[0]
        for array in ARRAYS
        if repr(outcome(array, t.Variant(), want)) != repr(outcome(as_list(array), t.Variant(), want))
        and outcome(array, t.Variant(), want) != outcome(as_list(array), t.Variant(), want)
    ]
    assert differing == []


@pytest.mark.parametrize(
    ("type_", "text", "value"),
    [
        (t.Float(), "0.30000000000000004", 0.30000000000000004),
        (t.Float(32), "1e-3", 0.001),
        (t.Time(), "12:30:00.5", time(12, 30, 0, 500_000)),
        (t.Time(zoned=True), "12:30:00+02", "12:30:00+02"),
        (t.Timestamp(2), "2026-02-28 12:30:00.25", datetime(2026, 2, 28, 12, 30, 0, 250_000)),
        (t.Numeric(), "NaN", "NaN"),
        (t.Uuid(), UUID, UUID),
    ],
    ids=repr,
)
def test_text_of_a_declared_type_is_read_by_kernels(type_, text, value):
    assert cast_exactly(pa.array([text, None]), type_, type_) is not None
    for values in ([None, text, None], pa.array([text, None, text, None])[1:]):
        assert as_list(typed_array(values, type_, type_)) == [None, value, None]


@pytest.mark.parametrize(
    ("type_", "value"),
    [
        (t.Numeric(5, 2), Decimal("NaN")),
        (t.Timestamp(zoned=True), "infinity"),
        (t.Time(), "24:00:00"),
        (t.Date(), "0000-00-00"),
    ],
    ids=repr,
)
def test_a_declared_value_that_arrow_lacks_is_refused_with_its_row(type_, value):
    with pytest.raises(CoercionError, match=str(value)) as caught:
        typed_array([None, value], type_, type_)
    assert caught.value.row == 1


def test_text_of_a_binary_column_is_base64():
    assert coerce(["aGk=", "", b"hi", None], t.Binary(), t.Binary()) == [b"hi", b"", b"hi", None]
    assert coerce([["aGk="]], t.List(t.Binary()), t.List(t.Binary())) == [[b"hi"]]
    assert coerce(["aGk="], t.Binary(), t.String()) == ["aGk="]
    assert coerce(["aGk="], t.String(), t.Binary()) == [b"aGk="]


def test_objects_with_no_fields_keep_their_count():
    assert typed_array([{}, None], t.Variant(), t.Struct(())).to_pylist() == [{}, None]


@pytest.mark.parametrize(
    ("text", "want", "value"),
    [
        ("20260228", t.Date(), date(2026, 2, 28)),
        ("20260228T123000Z", t.Timestamp(zoned=True), datetime(2026, 2, 28, 12, 30, tzinfo=UTC)),
        ("2026-02-28T12:30:00,5", t.Timestamp(), datetime(2026, 2, 28, 12, 30, 0, 500_000)),
    ],
)
def test_iso_text_may_be_in_the_basic_form_or_have_a_comma(text, want, value):
    assert coerce([text], t.String(), want) == [value]


def test_a_small_integer_and_a_float_share_a_double():
    assert t.common_type(t.Integer(32), t.Float(32)) == t.Float()
    assert t.common_type(t.Integer(16), t.Numeric(3, 2)) == t.Numeric(7, 2)


@pytest.mark.parametrize("item", [t.Json(), t.Uuid()], ids=repr)
def test_lists_of_json_or_uuids_may_all_be_empty(item):
    assert as_list(typed_array([[], None], t.Variant(), t.List(item))) == [[], None]


def test_empty_text_is_a_value_that_a_column_of_only_nulls_cannot_keep():
    with pytest.raises(CoercionError, match="holds only null"):
        coerce([""], t.Variant(), t.Null())
