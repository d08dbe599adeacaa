import pytest
from hypothesis import given
from hypothesis import strategies as st

from faucet_tui.console.widgets.yaml import block_scalar_rows, parts


@pytest.mark.parametrize(
    ("line", "coloured"),
    [
        ("  path: a#b.csv # why", "key path|punctuation :|comment # why"),
        ("url: http://host:80/a, b", "key url|punctuation :"),
        ("- 'a: b': \"c # d\"", "punctuation -|key 'a: b'|punctuation :"),
        ("n: &x 1.5", "key n|punctuation :|constant &x|constant 1.5"),
        (
            "{a: true, b: ${env:X}}",
            "punctuation {|key a|punctuation :|constant true|punctuation ,|key b|punctuation :|punctuation }",
        ),
        ("q: SELECT * FROM t WHERE a > 1", "key q|punctuation :"),
    ],
)
def test_keys_constants_and_comments_are_distinguished_from_strings(line, coloured):
    assert "|".join(f"{kind} {line[start:end]}" for kind, start, end in parts(line)) == coloured


def test_a_block_scalar_ends_where_its_indentation_does():
    assert block_scalar_rows(["- query: |", "    a: 1", "", "    # b", "  next: 1"]) == {1, 2, 3}


@given(st.text(" \t:-#'\"\\{}[],$&|>a1"))
def test_parts_lie_in_order_within_any_line(line):
    bounds = [at for _, *span in parts(line) for at in span]
    assert [0, *bounds, len(line)] == sorted([0, *bounds, len(line)])
