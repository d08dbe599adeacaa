"""Durations, sizes, windows and range bounds, against arithmetic done another way."""

import re
from datetime import UTC, date, datetime, timedelta, timezone
from fractions import Fraction
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from faucet_tui.backfill.plan.times import format_moment, parse_moment
from faucet_tui.backfill.plan.units import split_range
from faucet_tui.core.durations import format_duration, parse_duration
from faucet_tui.core.sizes import format_size, parse_size
from faucet_tui.core.text import TypoError
from faucet_tui.core.windows import Window, parse_window
from tests.support.fuzz import examples, outcome

SECONDS = {"ms": Fraction(1, 1000), "s": 1, "m": 60, "min": 60, "h": 3600, "hours": 3600, "d": 86400}
BYTES = {"": 1, "B": 1, "kB": 10**3, "KiB": 2**10, "mb": 10**6, "MiB": 2**20, "GB": 10**9, "TiB": 2**40}
NUMBERS = st.builds("{}{}".format, st.integers(0, 10**9), st.sampled_from(["", ".0", ".5", ".125", ".007"]))
GAPS = st.sampled_from(["", " ", "\t "])
SCRAPS = st.lists(
    st.sampled_from([*"0159 .,-+e_\n٣²µ", *SECONDS, *BYTES, "M", "mo", "w", "Mi", "wek", "dys", "9" * 20]),
    max_size=5,
).map("".join)
ZONES = st.sampled_from(
    ["UTC", "America/New_York", "America/Sao_Paulo", "Australia/Lord_Howe", "Pacific/Apia", "Asia/Kathmandu"]
).map(ZoneInfo)
LATELY = st.datetimes(datetime(2005, 1, 1), datetime(2030, 1, 1), timezones=st.just(UTC))


@examples(12, 3000)
@given(st.lists(st.tuples(NUMBERS, GAPS, st.sampled_from(list(SECONDS)), GAPS), min_size=1, max_size=4))
def test_a_duration_is_the_sum_of_its_parts(parts):
    exact = sum(Fraction(number) * SECONDS[unit] for number, _, unit, _ in parts)
    assert parse_duration("".join(map("".join, parts))) == pytest.approx(float(exact), rel=1e-12)


@examples(12, 3000)
@given(NUMBERS, GAPS, st.sampled_from(list(BYTES)))
def test_a_size_is_its_number_times_its_unit(number, gap, unit):
    assert parse_size(number + gap + unit) == int(Fraction(number) * BYTES[unit])


@examples(12, 3000)
@given(st.floats(0, 1e9), st.integers(0, 2**50))
def test_what_is_shown_reads_back_nearly_the_same(seconds, size):
    assert parse_duration(format_duration(seconds)) == pytest.approx(seconds, rel=0.06, abs=0.0006)
    assert parse_size(format_size(size)) == pytest.approx(size, rel=0.06)


@pytest.mark.parametrize(
    ("parse", "shape"),
    [
        (parse_duration, r"(\s*[0-9]+(\.[0-9]+)?\s*[a-zµ]+\s*)+"),
        (parse_size, r"(?i)\s*[0-9]+(\.[0-9]+)?\s*(([kmgt]i?)?b)?\s*"),
        (parse_window, r"\s*0*[1-9][0-9]*\s*([smhdw]|mo)?\s*"),
    ],
    ids=["duration", "size", "window"],
)
@examples(15, 5000)
@given(text=SCRAPS)
def test_only_the_documented_shape_is_taken_and_a_suggestion_is_progress(parse, shape, text):
    found = outcome(ValueError, parse, text)
    if isinstance(found, TypoError):
        assert found.meant != text
        if found.meant and parse is not parse_duration:  # Which may have several parts to fix.
            parse(found.meant)
    elif isinstance(found, ValueError):
        assert repr(text) in str(found)
    else:
        assert re.fullmatch(shape, text)


@examples(12, 3000)
@given(st.datetimes(datetime(1, 1, 5), datetime(9999, 12, 27)), st.integers(-1439, 1439), ZONES)
def test_a_bound_with_an_offset_is_that_instant_and_reads_back_as_shown(wall, minutes, zone):
    moment = wall.replace(tzinfo=timezone(timedelta(minutes=minutes)))
    assert parse_moment(moment.isoformat(), zone) == moment
    assert parse_moment(format_moment(moment, zone), zone) == moment


@examples(12, 3000)
@given(LATELY, st.integers(1, 4000), ZONES)
def test_days_ago_is_the_first_instant_of_that_day(now, days, zone):
    day = now.astimezone(zone).date() - timedelta(days)
    found = parse_moment(f"-{days}d", zone, now)
    assert (found - timedelta(seconds=1)).astimezone(zone).date() < day <= found.astimezone(zone).date()


BOUNDS = st.one_of(
    st.builds("-{}{}".format, st.integers(0, 10**10), st.sampled_from(["s", "h", "d", "w", "mo", "M", "y"])),
    st.builds("-{}h".format, st.integers(17_750_600, 17_750_900)),  # About the calendar's first day.
    st.builds(
        "{}-{}-{}{}{}".format,
        st.sampled_from(["0000", "0001", "2011", "2026", "9999", "26"]),
        st.sampled_from(["00", "01", "02", "12", "13", "1"]),
        st.sampled_from(["01", "03", "29", "30", "31"]),
        st.sampled_from(["", "T00:00", " 23:59:60", "t24:00", "T02:30:00.1234560", "T1"]),
        st.sampled_from(["", "Z", "+23:59", "-2359", "+24", "+00:99"]),
    ),
)
WINDOWS = st.builds(Window, st.sampled_from([1, 7, 10**5, 10**9 - 1]), st.sampled_from([*"shdw", "mo"]))


@examples(15, 3000)
@given(BOUNDS, WINDOWS, ZONES)
def test_any_bound_is_refused_or_starts_a_range_that_its_windows_tile(text, window, zone):
    start = outcome(ValueError, parse_moment, text, zone, datetime(2026, 1, 1, tzinfo=UTC))
    if isinstance(start, ValueError):
        assert re.search("; |does not exist", str(start))
        return
    assert date(1, 1, 2) <= start.date() <= date(9999, 12, 30)
    end = (
        start + timedelta(hours=3, minutes=1) if window.nominal_seconds > 7 else start + timedelta(minutes=1)
    )
    units = list(split_range(start, end, window, zone))
    edges = [moment.astimezone(UTC) for unit in units for moment in (unit.start, unit.end)]
    assert (edges[0], edges[-1], edges[1:-1:2]) == (start, end, edges[2::2])
    assert parse_window(str(window)) == window
