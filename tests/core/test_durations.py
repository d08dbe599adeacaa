import pytest

from faucet_tui.core.durations import format_duration, format_timer, parse_duration


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("100ms", 0.1), ("1m 30s", 90), ("1h30m", 5400), (" 1.5 hours ", 5400), ("0s", 0), ("1d", 86400)],
)
def test_parts_add_up(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("5", "mean 5s"),
        ("", "not a duration"),
        ("-1s", "not a duration"),
        ("1m 30", "not a duration"),
        ("1M", "not a unit"),
    ],
)
def test_an_invalid_duration_is_explained(text, words):
    with pytest.raises(ValueError, match=words):
        parse_duration(text)


@pytest.mark.parametrize(
    ("seconds", "text"),
    [
        (0, "0s"),
        (0.25, "250ms"),
        (0.9999, "1s"),
        (4.24, "4.2s"),
        (59.6, "1m"),
        (724, "12m04s"),
        (90000, "1d01h"),
    ],
)
def test_a_duration_is_shown_in_at_most_two_units(seconds, text):
    assert format_duration(seconds) == text


def test_a_timer_reads_like_a_stopwatch():
    assert [format_timer(seconds) for seconds in (-3, 47.9, 3725)] == ["0:00", "0:47", "1:02:05"]
