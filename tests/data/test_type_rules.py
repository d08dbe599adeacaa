"""`holds`, `common_type`, `wider_types` and `coerce` agree with each other, in kernels and in Python."""

import math
import struct
from datetime import UTC, date, datetime, time
from decimal import MAX_PREC, Context, Decimal
from itertools import product
from random import Random

import pytest

from faucet_tui.data import schema as t
from faucet_tui.data.arrow_schema import build_array
from faucet_tui.data.coerce import as_list, coerce
from faucet_tui.data.schema import common_type, holds, infer_type
from faucet_tui.data.values import CoercionError
from tests.support.soak import scale

SCALARS = [
    *(t.Integer(bits, signed) for bits in (8, 24, 32, 64, 128) for signed in (True, False)),
    *(
        t.Numeric(*size)
        for size in [(), (None, 0), (2, 0), (5, 2), (6, 6), (2, -3), (2, 5), (15, 4), (18, 0)]
    ),
    *(t.Numeric(38, 9), t.Numeric(76, 30), t.Float(32), t.Float(), t.Boolean(), t.Null(), t.Uuid(), t.Date()),
    *(t.String(), t.String(2), t.String(size=3), t.String(9, 8), t.Binary(), t.Binary(2), t.Binary(3, True)),
    *(t.Time(digits) for digits in (0, 3, 6)),
    *(t.Timestamp(digits, zoned) for digits in (0, 3, 6, 9) for zoned in (False, True)),
]
ITEMS = [t.Integer(8), t.Integer(), t.Float(32), t.Numeric(5, 2), t.String(), t.Date(), t.Timestamp()]
TYPES = [
    *SCALARS,
    *map(t.List, ITEMS),
    *(t.Struct((("a", item),)) for item in ITEMS),
    t.Struct((("b", t.Boolean()), ("a", t.Integer()))),
]
EXACT = Context(MAX_PREC)


def numbers_of(type_, random):
    if isinstance(type_, t.Integer):
        ends = type_.range.start, type_.range.stop - 1
        return [*ends, 0, random.randint(*ends)]
    if isinstance(type_, t.Float):
        code = "<f" if type_.bits == 32 else "<d"
        (any_,) = struct.unpack(code, random.randbytes(type_.bits // 8))
        return [0.5, -1.0, 2.0**-20, 2.0**70, any_ if math.isfinite(any_) else 0.0]
    most = 10 ** (type_.precision or 50) - 1
    places = 25 if type_.scale is None else type_.scale
    return [EXACT.scaleb(Decimal(n), -places) for n in (most, -most, 1, 0, random.randint(-most, most))]


def values_of(type_, random):
    """Gives a type's extremes, and a value between them."""
    micros = 999_999 - 999_999 % 10 ** max(0, 6 - getattr(type_, "digits", 0))
    match type_:
        case t.Integer() | t.Numeric() | t.Float():
            return numbers_of(type_, random)
        case t.String(length, size):
            return ["", "a" * (size or length or 99), "😀" * (size // 4 if size else length or 99)]
        case t.Binary(size, fixed):
            return [random.randbytes(size or 99), *[b""] * (not fixed)]
        case t.Time():
            return [time(), time(23, 59, 59, micros)]
        case t.Timestamp(_, zoned):
            return [
                datetime(year, 12, 31, 23, 59, 59, micros, UTC if zoned else None) for year in (1700, 2200)
            ]
        case t.List(item):
            return [[], [None, *values_of(item, random)]]
        case t.Struct(fields):
            return [{name: value} for name, inner in fields for value in values_of(inner, random)]
    return {
        t.Boolean(): [True, False],
        t.Date(): [date(1700, 1, 1), date(2200, 12, 31)],
        t.Uuid(): ["ffffffff-ffff-ffff-ffff-ffffffffffff"],
        t.Null(): [],
    }[type_]


def outcome(values, have, want):
    """Gives the values as a column of the type `want` holds them, or the row of the first that it refuses."""
    try:
        return as_list(coerce(as_list(build_array(coerce(values, have, want), want)), want, want))
    except CoercionError as error:
        return error.row


def test_the_common_type_holds_both_whichever_comes_first():
    for first, second in product(TYPES, repeat=2):
        common, swapped = common_type(first, second), common_type(second, first)
        assert (common is None) == (swapped is None), (first, second)
        if common:
            assert all(holds(common, one) for one in (first, second, swapped)), (first, second, common)


def test_a_type_holds_all_that_the_types_which_it_holds_do():
    held = {want: {have for have in TYPES if holds(want, have)} for want in TYPES}
    assert [(a, b, c) for a in TYPES for b in held[a] for c in held[b] - held[a]] == []


@pytest.mark.parametrize("have", TYPES, ids=repr)
def test_a_type_takes_every_value_of_one_that_it_holds_and_kernels_agree_with_python(have):
    for seed in range(scale(1, 30)):
        array = build_array(coerce([None, *values_of(have, Random(seed))], have, have), have)
        values = as_list(array)
        for want in TYPES:
            found = outcome(values, have, want)
            assert outcome(array, have, want) == found, want
            if holds(want, have):
                assert isinstance(found, list), (want, values[found])


@pytest.mark.parametrize("have", [one for one in SCALARS if isinstance(one, t.Integer | t.Numeric)], ids=repr)
def test_an_exact_number_is_kept_or_refused(have):
    for want, number in product(SCALARS, numbers_of(have, Random(0))):
        if isinstance(want, t.Integer | t.Numeric):
            assert outcome([number], have, want) in (0, [number]), want


def test_the_inferred_type_takes_the_values_that_gave_it():
    random = Random(0)
    pool = [value for type_ in TYPES for value in values_of(type_, random)]
    for _ in range(scale(500, 50_000)):
        values = [None, *random.sample(pool, random.randint(1, 3))]
        assert len(coerce(values, t.Variant(), infer_type(values))) == len(values)
