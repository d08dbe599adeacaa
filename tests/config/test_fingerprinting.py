import pytest

from faucet_tui.state.fingerprint import changes
from tests.support.configs import CSV_TO_JSONL as CSV
from tests.support.configs import SQLITE_BACKFILL as SQL
from tests.support.configs import valid


def test_it_holds_types_and_written_values_with_the_clock_left_unrendered():
    loaded = valid(SQL.replace("      delete_marker: {field: op, values: [d]}\n", ""))
    assert (
        loaded.fingerprint
        == loaded.sample_pipeline().fingerprint
        == {
            "source.type": "sqlite",
            "source.database_url": "sqlite:./data/app.db",
            "source.query": "SELECT * FROM orders WHERE day >= '${backfill.start_date}' "
            "AND day < '${backfill.end_date}'",
            "source.shard.key": "id",
            "source.shard.count": "2",
            "sink.type": "sqlite",
            "sink.database_url": "sqlite:./mirror.db",
            "sink.table_name": "orders",
            "sink.write_mode": "upsert",
            "sink.key": '["id"]',
        }
    )


@pytest.mark.parametrize(
    "line", ["batch_size: 10", "follow: true", "has_headers: true", "quote: 34", "# note"]
)
def test_tuning_defaults_and_comments_are_no_change(line):
    assert valid(CSV.replace("in.csv", f"in.csv\n      {line}")).fingerprint == valid(CSV).fingerprint


@pytest.mark.parametrize(
    ("path", "changed"),
    [
        ("${env:FT_V}", ["source.path: one → two"]),
        ("${secret:FT_V}", []),
        ("ftp://me:${env:FT_V}@host/${now.date}", []),
        ("ftp://host/a?password=${env:FT_V}", []),
        ("ftp://me:pw@${env:FT_V}/a", ["source.path: ftp://me:***@one/a → ftp://me:***@two/a"]),
    ],
)
def test_a_new_variable_is_a_change_but_a_rotated_secret_is_not(monkeypatch, path, changed):
    prints = []
    for value in ("one", "two"):
        monkeypatch.setenv("FT_V", value)
        prints.append(valid(CSV.replace("in.csv", path)).fingerprint)
    assert changes(*prints) == changed


def test_a_secret_stays_out_of_a_block_that_is_respelled(monkeypatch):
    monkeypatch.setenv("FT_V", "hunter22")
    sink = "{database_url: a.db, table_name: t, column_mapping: {type: json, column: '${secret:FT_V}'}}"
    text = CSV.replace("jsonl\n    config:\n      path: out.jsonl", f"sqlite\n    config: {sink}")
    assert "${secret:FT_V}" in valid(text).fingerprint["sink.column_mapping"]
