import pytest

from faucet_tui.config.selection import select
from faucet_tui.core.errors import FaucetError
from tests.support.configs import CSV_TO_JSONL, valid

ROWS = """\
pipeline:
  source: {type: datagen}
  sink: {type: stdout}
matrix:
  - {id: people, source: {status: mandatory}}
  - {id: orders, depends_on: [people], tags: [daily]}
  - {id: old, source: {status: archived}, tags: [daily]}
  - {id: older, source: {status: draft}, depends_on: [old]}
  - {}
"""


@pytest.mark.parametrize(
    ("asked", "ids"),
    [
        ({}, "people orders row-4"),
        ({"select": ["row-4", "old"]}, "old row-4"),
        ({"only": ["old*"]}, "old older"),
        ({"skip": ["*"]}, "people"),
        ({"skip": ["people", "orders"]}, "row-4"),
        ({"status": ["archived"]}, "people orders old row-4"),
        ({"tags": ["daily"], "include_parents": "eligible"}, "people orders"),
        ({"select": ["older"], "include_parents": "all"}, "old older"),
    ],
)
def test_flags_select_matrix_rows(asked, ids):
    assert [row.id for row in select(valid(ROWS), **asked)] == ids.split()


def test_the_config_may_say_that_dependencies_are_included():
    loaded = valid(ROWS + "selection: {include_parents: eligible}")
    assert [row.id for row in select(loaded, ["orders"])] == ["people", "orders"]


@pytest.mark.parametrize(
    ("asked", "words"),
    [
        ({"select": ["order"]}, "--select order matches nothing; the matrix rows are people, orders"),
        ({"skip": ["x*"]}, "--skip x. matches nothing"),
        ({"tags": ["weekly"]}, "the tags are daily"),
        ({"select": ["orders"]}, "orders depends on people, which would not run"),
        ({"skip": ["people"]}, "orders depends on people"),
        ({"select": ["older"], "include_parents": "eligible"}, "older depends on old"),
        ({"select": ["old"], "skip": ["old"]}, "no matrix row is left"),
    ],
)
def test_a_selection_that_cannot_run_is_refused(asked, words):
    with pytest.raises(FaucetError, match=words):
        select(valid(ROWS), **asked)


def test_there_is_nothing_to_choose_without_a_matrix():
    with pytest.raises(FaucetError, match="has no matrix"):
        select(valid(CSV_TO_JSONL), ["row-0"])


def test_an_inactive_matrix_row_may_share_a_file_with_another_but_never_a_run():
    loaded = valid(CSV_TO_JSONL + "matrix: [{id: new}, {id: old, source: {status: archived}}]")
    assert [row.id for row in select(loaded, ["old"])] == ["old"]
    with pytest.raises(FaucetError, match="'new' and 'old' would both write"):
        select(loaded, ["new", "old"])
