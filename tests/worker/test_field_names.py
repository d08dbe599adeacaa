"""A field that no column can be named after costs only its record."""

import json
from pathlib import Path

import pytest

from faucet_tui.data.json_batch import JsonBatch
from faucet_tui.plugin.testing.driver import write_all
from tests.support.tables import TABLES, in_duckdb, in_postgres
from tests.worker.test_first_columns import refused

UNFIT = {"sqlite": ["a\0b"], "duckdb": ["a\0b", ""], "postgres": ["a\0b", "", "xmin", "ctid", "x" * 64]}
each_name = pytest.mark.parametrize(
    ("kind", "name"),
    [
        pytest.param(kind, name, marks=pytest.mark.xdist_group(kind), id=f"{kind}-{name[:8]!r}")
        for kind, names in UNFIT.items()
        for name in names
    ],
)


@each_name
@pytest.mark.parametrize("policy", ["error", "add"])
def test_its_record_becomes_a_dead_letter_that_names_the_field_and_the_table(kind, name, policy):
    keys, ask = TABLES[kind](on_unknown_field=policy)
    assert refused(kind, keys, {"id": 1, name: 1}) == 1
    assert ask("SELECT count(*), count(note) FROM t") == [(7, 6)]
    letter = json.loads(Path("dead.jsonl").read_text())
    assert f"field {name!r} can have no column in table t" in letter["error"]["message"]
    assert (letter["partition"], letter["record_index"]) == ("in.jsonl", 1)


@each_name
def test_under_warn_the_field_is_left_out(kind, name, caplog):
    keys, ask = TABLES[kind](on_unknown_field="warn")
    write_all(kind, JsonBatch.from_records([{"id": 1, name: 1}]), **keys)
    assert ask("SELECT * FROM t") == [(1,)]
    assert f"{name!r}, so that field is left out" in caplog.text


def test_a_table_for_whole_records_takes_any_name():
    keys, ask = in_duckdb()
    ask("CREATE TABLE t (data JSON)")
    write_all("duckdb", JsonBatch.from_records([{"": 1}]), **keys)
    assert ask("FROM t") == [('{"":1}',)]


@pytest.mark.xdist_group("postgres")
def test_a_view_may_have_a_column_with_a_system_columns_name():
    keys, ask = in_postgres()
    ask("""CREATE TABLE under (low int); CREATE VIEW t AS SELECT low AS xmin FROM under;
        CREATE FUNCTION put() RETURNS trigger LANGUAGE plpgsql
            AS 'BEGIN INSERT INTO under VALUES (NEW.xmin); RETURN NEW; END';
        CREATE TRIGGER put INSTEAD OF INSERT ON t FOR EACH ROW EXECUTE FUNCTION put()""")
    write_all("postgres", JsonBatch.from_records([{"xmin": 1}]), **keys)
    assert ask("TABLE under") == [(1,)]
