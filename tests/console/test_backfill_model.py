from faucet_tui.config.loader import load_config
from faucet_tui.console.backfill.model import build_view

BROKEN = """\
version: 1
pipeline:
  source: {type: cvs, config: {path: in.csv}}
  sink: {type: jsonl, config: {path: out.jsonl}}
"""


def test_an_error_in_a_base_file_is_reported_with_that_files_name(tmp_path):
    base, config = tmp_path / "base.yaml", tmp_path / "faucet.yaml"
    base.write_text(BROKEN)
    config.write_text("extends: base.yaml\n")
    assert "an error on line 3 of base.yaml: " in build_view(load_config(config), {}, None).error
    assert "an error on line 3: " in build_view(load_config(base), {}, None).error
