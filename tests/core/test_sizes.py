import pytest

from faucet_tui.core.sizes import describe_size, format_size, parse_size


@pytest.mark.parametrize(
    ("text", "size"), [("12", 12), ("10MB", 10**7), ("256 MiB", 2**28), ("1.5kib", 1536)]
)
def test_units_are_decimal_or_binary(text, size):
    assert parse_size(text) == size


@pytest.mark.parametrize("text", ["", "-1", "10M", "1,5MB", "MiB"])
def test_an_invalid_size_is_refused(text):
    with pytest.raises(ValueError, match="is not a size"):
        parse_size(text)


def test_a_size_is_shown_in_at_most_three_figures():
    shown = [format_size(size) for size in (0, 999, 1000, 1536, 2**28, 2**41)]
    assert shown == ["0B", "999B", "1KiB", "1.5KiB", "256MiB", "2.0TiB"]


def test_a_size_for_display_spells_out_bytes():
    assert [describe_size(size) for size in (1, 106, 1536)] == ["1 byte", "106 bytes", "1.5KiB"]
