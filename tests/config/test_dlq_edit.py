"""Adding a dead-letter queue to a config's text."""

import json
from pathlib import Path

import pytest

from faucet_tui.config.dlq_edit import with_dlq
from faucet_tui.config.loader import load_config
from faucet_tui.config.resolve.choices import Choices
from faucet_tui.core.errors import FaucetError

SOURCE = "source: {type: jsonl, config: {path: in.jsonl}}"
SINK = "sink: {type: sqlite, config: {database_url: 'sqlite:out.db', table_name: t}}"
PLAIN = f"pipeline:\n  {SOURCE}\n  {SINK}\n"
QUEUE = "  dlq:\n    sink:\n      type: jsonl\n      config:\n        path: ./dead-letters/p.jsonl\n"


def edited(text, row=None, profile=None, path="p.yaml", **files):
    for name, content in files.items():
        Path(f"{name}.yaml").write_text(content)
    config = load_config(Path(path), text, Choices(profile=profile)).require()
    after = with_dlq(config.row(row) if row else config)
    assert after.selected.dlq
    assert after.fingerprint == config.row(after.row_id).fingerprint
    return after


def test_comments_and_layout_are_kept():
    above, below = f"# Orders\npipeline:   # all\n  {SOURCE}\n\n  {SINK}  # here\n", "\n# Last\nname:   x\n"
    assert edited(above + below).text == above + QUEUE + below


def test_line_endings_indentation_and_a_byte_order_mark_are_kept():
    def restyled(text):
        return "\ufeff" + text.replace("  ", "    ").replace("\n", "\r\n")

    assert edited(restyled(PLAIN)).text == restyled(PLAIN + QUEUE)


@pytest.mark.parametrize(
    "text",
    [
        PLAIN.rstrip(),
        PLAIN + "  dlq:\n",
        PLAIN + "  dlq: null  # later\n",
        f"pipeline: {{{SOURCE}, {SINK}}}",
        f"pipeline: &all {{ # note\n  {SOURCE},\n  {SINK}\n  }}",
        PLAIN + "  transforms:\n  - type: sql\n    config:\n      query: |\n        FROM batch\n\n",
    ],
)
def test_any_style_of_yaml_gains_a_queue(text):
    assert edited(text).selected.dlq.sink.path.endswith("dead-letters/p.jsonl")


@pytest.mark.parametrize("indent", [None, 2])
def test_json_stays_json(indent):
    stages = {role: {"type": "jsonl", "config": {"path": f"{role}.jsonl"}} for role in ("source", "sink")}
    after = json.loads(edited(json.dumps({"pipeline": stages}, indent=indent), path="p.json").text)
    assert after["pipeline"].keys() == {"source", "sink", "dlq"}


def test_a_config_that_extends_another_gets_the_queue_itself():
    assert edited("extends: base.yaml\n", base=PLAIN).text == "extends: base.yaml\npipeline:\n" + QUEUE


def test_a_profile_that_removes_the_queue_gets_one():
    text = PLAIN + QUEUE + "profiles:\n  dev:\n    pipeline: {dlq: null}\n"
    assert edited(text, profile="dev").text.startswith(PLAIN + QUEUE)


MATRIX = PLAIN + "matrix:\n  - id: a  # first\n  - {id: b}\n"


@pytest.mark.parametrize(("row", "other"), ["ab", "ba"])
def test_only_the_one_matrix_row_gains_a_queue(row, other):
    after = edited(MATRIX, row)
    assert after.selected.dlq.sink.path.endswith(f"p.{row}.jsonl")
    assert after.row(other).selected.dlq is None


def test_the_queue_of_a_config_in_another_folder_is_beside_it():
    assert edited(PLAIN, path="a b/p.yaml").selected.dlq.sink.path == f"{Path.cwd()}/a b/dead-letters/p.jsonl"


def test_the_queue_is_no_file_that_the_source_reads():
    assert edited(PLAIN.replace("in.jsonl", "'**/*.jsonl'")).selected.dlq.sink.path.endswith("p.dead")


@pytest.mark.parametrize(
    ("text", "base"),
    [
        ("extends: base.yaml\n", MATRIX),
        ("pipeline: !include base.yaml\n", f"{SOURCE}\n{SINK}\n"),
        (PLAIN + "matrix:\n  - &a {id: a}\n  - {<<: *a, id: b}\n", ""),
    ],
)
def test_an_edit_that_would_reach_further_than_the_run_is_refused(text, base):
    with pytest.raises(FaucetError, match=r"another file or under a shared anchor.*add a dlq yourself"):
        edited(text, base=base)
