from datetime import timedelta
from pathlib import Path

import pytest
from pydantic import ValidationError

from faucet_tui.connectors.sql.dialects.config import SqliteSinkConfig, SqliteSourceConfig


def sink(**keys):
    return SqliteSinkConfig.model_validate({"database_url": "app.db", "table_name": "t", **keys})


def source(**keys):
    return SqliteSourceConfig.model_validate({"database_url": "app.db", "query": "SELECT 1", **keys})


@pytest.mark.parametrize(
    ("url", "path"),
    [
        ("sqlite:./app.db", "app.db"),
        ("sqlite://data/app.db", "data/app.db"),
        ("sqlite:///var/app.db", "/var/app.db"),
        ("sqlite:my%20app.db?mode=rwc", "my app.db"),
        ("100%25 sure?.db", "100%25 sure?.db"),
    ],
)
def test_each_url_form_names_its_file(url, path):
    assert source(database_url=url).file == Path(path)


@pytest.mark.parametrize("url", ["sqlite:", "sqlite::memory:", "postgres://host/db", "sqlite:a.db?vfs=x"])
def test_a_url_that_names_no_plain_file_is_refused(url):
    with pytest.raises(ValidationError, match="sqlite:"):
        source(database_url=url)


@pytest.mark.parametrize(
    ("mapping", "column"),
    [
        ("auto_map", None),
        ({"type": "auto_map"}, None),
        ({"json": {"column": "doc"}}, "doc"),
        ({"type": "json", "column": "doc"}, "doc"),
        ({"jsonb": None}, "data"),
    ],
)
def test_each_spelling_of_column_mapping(mapping, column):
    assert sink(column_mapping=mapping).json_column == column


def test_lookback_is_a_duration_or_a_number():
    def lookback(value):
        return source(incremental={"column": "at", "lookback": value}).incremental.lookback

    assert [lookback(value) for value in ("5m", 10, "10", 0.5)] == [timedelta(minutes=5), 10, 10, 0.5]
    for value in (-1, True, "soon", float("nan")):
        with pytest.raises(ValidationError):
            lookback(value)


@pytest.mark.parametrize(
    ("keys", "place"),
    [
        ({"write_mode": "upsert"}, "write_mode"),
        ({"write_mode": "delete", "key": ["id"], "column_mapping": {"json": {}}}, "column_mapping"),
        ({"key": ["id", "id"]}, "key"),
        ({"delete_marker": {"field": "op", "values": ["d"]}}, "delete_marker"),
        ({"version_column": "v"}, "version_column"),
        ({"write_mode": "upsert", "key": ["v"], "version_column": "v"}, "version_column"),
    ],
)
def test_keys_that_conflict_are_named(keys, place):
    assert [problem.keys for problem in sink(**keys).problems()] == [(place,)]


def test_overwrite_replaces_one_table_however_it_is_spelled_and_cannot_continue():
    overwrite = sink(write_mode="overwrite")
    assert (
        overwrite.replaces
        == sink(write_mode="overwrite", database_url="sqlite:./app.db", table_name="T").replaces
    )
    assert overwrite.replaces != sink(write_mode="overwrite", table_name="u").replaces
    assert [problem.severity for problem in overwrite.problems_continuing()] == ["error"]
    assert (sink().replaces, list(sink().problems_continuing())) == (None, [])
