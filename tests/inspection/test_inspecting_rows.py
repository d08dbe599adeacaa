"""Preview and doctor on a matrix whose rows have transforms and a dlq."""

import json
from pathlib import Path

import pytest

from tests.support.processes import faucet

CONFIG = """
pipeline:
  source: {type: csv, config: {path: in.csv}}
  sink: {type: stdout}
  transforms: [{type: redact, config: {fields: [name]}}]
matrix:
  - id: plain
  - id: strict
    transforms: &typed [{type: cast, config: {fields: {id: int}}}]
  - id: lenient
    transforms: *typed
    dlq: {sink: {type: jsonl, config: {path: dead.jsonl}}}
"""


@pytest.fixture(autouse=True)
def files():
    Path("in.csv").write_text("id,name\n1,Ada\nx,Bo\n")
    Path("faucet.yaml").write_text(CONFIG)


@pytest.mark.thorough
def test_preview_names_the_row_that_it_chose_and_takes_another():
    first = faucet("preview", "--limit", 1)
    assert json.loads(first.stdout) == {"id": "1", "name": "***"}
    assert "only the matrix row plain, of 3" in first.stderr
    assert json.loads(faucet("preview", "--row", "strict").stdout) == {"id": 1, "name": "***"}
    assert "the matrix rows are plain, strict, lenient" in faucet("preview", "--row", "other").stderr


@pytest.mark.thorough
@pytest.mark.parametrize(("row", "code", "words"), [("strict", 1, "stalls"), ("lenient", 0, "to the dlq")])
def test_a_bad_record_fails_the_doctor_only_where_it_would_stall_a_run(row, code, words):
    ended = faucet("doctor", "--row", row)
    assert ended.returncode == code
    assert words in ended.stdout
    assert f"faucet.yaml, matrix row {row}: " in ended.stdout
