from pathlib import Path

import pytest

from faucet_tui.config.loader import load_config
from faucet_tui.config.validate.keys import MAX_UNKNOWN_KEYS

CONFIG = """\
version: 1
pipeline:
  sink: {type: jsonl, config: {path: out.jsonl}}
  source:
    type: csv
    config:
      path: in.csv
"""


def loaded_with(count, indent=0, above=""):
    keys = "".join(f"{' ' * indent}zz{at}: 1\n" for at in range(count))
    return load_config(Path("faucet.yaml"), CONFIG + above + keys)


def test_every_unknown_key_is_listed_up_to_the_limit():
    assert [each.code for each in loaded_with(MAX_UNKNOWN_KEYS).errors] == ["unknown-key"] * MAX_UNKNOWN_KEYS


@pytest.mark.parametrize("indent", [0, 6], ids=["at the top", "in a connector"])
def test_checking_ends_at_the_first_unknown_key_past_the_limit(indent):
    loaded = loaded_with(MAX_UNKNOWN_KEYS + 50, indent)
    *listed, last = loaded.errors
    assert not loaded.valid
    assert len(listed) == MAX_UNKNOWN_KEYS
    assert (last.code, last.line) == ("limit", listed[-1].line + 1)
    assert "more than 1,000 keys are unknown" in last.message


def test_unknown_keys_that_are_only_warnings_never_refuse_a_config():
    loaded = loaded_with(MAX_UNKNOWN_KEYS + 1, 4, above="profiles:\n  unchosen:\n")
    assert loaded.valid
    assert len(loaded.warnings) == MAX_UNKNOWN_KEYS + 1
