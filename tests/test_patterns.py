import re
from pathlib import Path

import faucet_tui


def test_no_pattern_repeats_a_group_possessively():
    """Those can mismatch before Python 3.11.5, and Debian 12 has 3.11.2. An atomic group does the same."""
    possessive = re.compile(r"\)(?:[*+?]|\{[^}]*\})\+")
    sources = Path(faucet_tui.__file__).parent.rglob("*.py")
    assert [path.name for path in sources if possessive.search(path.read_text())] == []
