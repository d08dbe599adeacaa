import pytest

from faucet_tui.core.windows import parse_window, parse_zone


@pytest.mark.parametrize(
    ("text", "spelled", "calendar"),
    [("90", "90s", False), ("24h", "24h", False), (" 1 d", "1d", True), ("2mo", "2mo", True)],
)
def test_days_and_longer_are_calendar_steps(text, spelled, calendar):
    window = parse_window(text)
    assert (str(window), window.calendar) == (spelled, calendar)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("0d", "above 0"),
        ("1.5h", "whole number"),
        ("1D", "mean 1d"),
        ("1month", "mean 1mo"),
        ("1M", "1m or 1mo"),
        ("1y", "use s"),
    ],
)
def test_an_invalid_window_is_explained(text, words):
    with pytest.raises(ValueError, match=words):
        parse_window(text)


def test_a_misspelt_zone_gets_a_suggestion():
    with pytest.raises(ValueError, match="did you mean America/New_York"):
        parse_zone("America/New York")


@pytest.mark.parametrize(
    "name", ["", "America", "../UTC", "a\0", "x" * 300, "zone.tab", "__init__.py/x"], ids=range(7)
)
def test_a_name_that_is_no_zone_is_refused(name):
    with pytest.raises(ValueError, match="unknown time zone"):
        parse_zone(name)
