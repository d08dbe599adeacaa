import itertools
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from faucet_tui.backfill.plan.times import format_moment, parse_moment
from faucet_tui.backfill.plan.units import MAX_UNITS, split_range
from faucet_tui.core.errors import FaucetError
from faucet_tui.core.windows import Window, parse_window

AWKWARD_ZONES = (
    "UTC America/New_York America/Santiago America/Havana Australia/Lord_Howe Pacific/Apia "
    "Asia/Kathmandu Africa/Casablanca Europe/Dublin Antarctica/Troll America/Sao_Paulo"
)


def units_of(start, end, window, zone="UTC"):
    zone = ZoneInfo(zone)
    return split_range(
        parse_moment(start, zone), parse_moment(end, zone), window and parse_window(window), zone
    )


def hours(units):
    return [length / timedelta(hours=1) for length in units.lengths()]


def starts(units):
    return [unit.start.isoformat() for unit in units]


def test_days_follow_the_clock_changes():
    spring = units_of("2026-03-07", "2026-03-10", "1d", "America/New_York")
    autumn = units_of("2026-10-31", "2026-11-03", "1d", "America/New_York")
    assert hours(spring) == [24, 23, 24]
    assert hours(autumn) == [24, 25, 24]
    assert {start[11:19] for start in starts(spring) + starts(autumn)} == {"00:00:00"}


@pytest.mark.parametrize("start", ["2026-09-05", "2026-09-06", "2026-09-06T04:00:00Z"])
def test_a_day_without_midnight_does_not_shift_the_next(start):
    units = units_of(start, "2026-09-08", "1d", "America/Santiago")
    assert [unit.id for unit in units[-2:]] == ["20260906T040000Z", "20260907T030000Z"]


def test_a_repeated_hour_is_two_windows():
    units = units_of("2023-11-05", "2023-11-06", "1h", "America/Los_Angeles")
    assert len({unit.id for unit in units}) == len(units) == 25
    assert starts(units[1:3]) == ["2023-11-05T01:00:00-07:00", "2023-11-05T01:00:00-08:00"]


def test_months_have_their_own_lengths():
    assert hours(units_of("2024-01-01", "2024-04-01", "1mo")) == [31 * 24, 29 * 24, 31 * 24]


def test_a_short_month_does_not_shift_the_next():
    days = [start[:10] for start in starts(units_of("2026-01-31", "2026-04-01", "1mo"))]
    assert days == ["2026-01-31", "2026-02-28", "2026-03-31"]


def test_a_boundary_inside_a_gap_is_the_first_instant_after_it():
    units = units_of("2026-03-07T02:30", "2026-03-10", "1d", "America/New_York")
    assert starts(units[1:]) == ["2026-03-08T03:00:00-04:00", "2026-03-09T02:30:00-04:00"]


def test_a_repeated_boundary_is_its_first_occurrence():
    units = units_of("2026-10-31T01:30", "2026-11-02", "1d", "America/New_York")
    assert starts(units)[1] == "2026-11-01T01:30:00-04:00"


def test_a_day_that_the_zone_skipped_has_no_window():
    units = units_of("2011-12-29", "2012-01-01", "1d", "Pacific/Apia")
    assert [start[:10] for start in starts(units)] == ["2011-12-29", "2011-12-31"]


@pytest.mark.parametrize("window", [None, "999999999w", "999999999mo", "999999999h"])
def test_no_window_or_a_huge_one_is_one_window(window):
    assert hours(units_of("2026-01-01", "2026-01-03", window)) == [48]


def test_the_limit_on_windows_is_exact():
    start = datetime(2026, 1, 1, tzinfo=UTC)
    end = start + timedelta(seconds=MAX_UNITS)
    assert len(split_range(start, end, Window(1, "s"), ZoneInfo("UTC"))) == MAX_UNITS
    with pytest.raises(FaucetError, match="about 100,001 windows"):
        split_range(start, end + timedelta(seconds=1), Window(1, "s"), ZoneInfo("UTC"))


@pytest.mark.parametrize("window", ["1s", "1d", "1mo"])
def test_a_vast_plan_is_refused_without_listing_it(window):
    with pytest.raises(FaucetError, match="limit is 100,000; use a longer window"):
        units_of("0002-01-01", "9999-01-01", window)


@settings(max_examples=300)
@given(
    zone=st.sampled_from(AWKWARD_ZONES.split()).map(ZoneInfo),
    start=st.datetimes(datetime(2005, 1, 1), datetime(2030, 1, 1)),
    from_midnight=st.booleans(),
    window=st.builds(Window, st.integers(1, 5), st.sampled_from(["s", "m", "h", "d", "w", "mo"])),
    windows=st.floats(0.01, 200),
)
def test_windows_tile_the_range(zone, start, from_midnight, window, windows):
    start = parse_moment((start.date() if from_midnight else start).isoformat(), zone)
    end = start + timedelta(seconds=windows * window.nominal_seconds)
    units = list(split_range(start, end, window, zone))
    spans = [(unit.start.astimezone(UTC), unit.end.astimezone(UTC)) for unit in units]
    assert (spans[0][0], spans[-1][1]) == (start, end)
    assert all(first < last for first, last in spans)
    assert all(one[1] == other[0] for one, other in itertools.pairwise(spans))
    assert len({unit.id for unit in units}) == len(units)
    assert parse_moment(format_moment(end, zone), zone) == end
    if from_midnight and window.calendar:
        assert {len(format_moment(unit.start, zone)) for unit in units} == {len("2026-01-01")}


@pytest.mark.parametrize("text", ["-17750761h", "-739615d"])
def test_a_relative_bound_keeps_clear_of_the_start_of_the_calendar(text):
    with pytest.raises(ValueError, match="too far away"):
        parse_moment(text, ZoneInfo("UTC"), datetime(2026, 1, 1, tzinfo=UTC))
