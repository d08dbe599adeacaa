import pytest

from faucet_tui.connectors.registry import config_model, type_names

STORED = {
    "csv": ({"path": "out/a.csv"}, "csv out/a.csv"),
    "jsonl": ({"path": "out/a.jsonl"}, "jsonl out/a.jsonl"),
    "parquet": ({"destination": {"type": "local_path", "path": "out/a"}}, "parquet out/a"),
    "sqlite": ({"database_url": "sqlite:./a.db", "table_name": "t"}, "sqlite a.db t"),
    "stdout": ({}, "stdout"),
}


@pytest.mark.parametrize("type_name", type_names("sink"))
def test_a_sink_keeps_the_name_that_ledgers_file_it_under(type_name):
    keys, name = STORED[type_name]
    assert config_model("sink", type_name)(**keys).describe() == name
