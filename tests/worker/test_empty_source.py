"""A source with no rows still creates its destination."""

from pathlib import Path

import pytest

from tests.support.backfills import sql
from tests.support.tables import TABLES, each_table
from tests.worker.test_dead_letters import configure, run

NONE_KEPT = {"type": "filter", "config": {"path": "id", "op": "eq", "value": "none"}}
RENAME = {"type": "rename_field", "config": {"fields": {"note": "remark"}}}


@each_table
@pytest.mark.parametrize("source", ["empty table", "filtered file"])
def test_the_table_is_created_with_the_transformed_columns(kind, source):
    sql("in.db", "CREATE TABLE orders (id INTEGER, note TEXT)")
    Path("in.csv").write_text("id,note\n1,a\n")
    sources = {
        "empty table": {
            "type": "sqlite",
            "config": {"database_url": "in.db", "query": "SELECT * FROM orders"},
        },
        "filtered file": {"type": "csv", "config": {"path": "in.csv"}},
    }
    keys, ask = TABLES[kind]()
    configure(sources[source], {"type": kind, "config": keys}, transforms=[NONE_KEPT, RENAME])
    run()
    assert ask("SELECT id, remark FROM t") == []
