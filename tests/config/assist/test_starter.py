import re
from itertools import product
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from faucet_tui.config.assist.field_info import spell
from faucet_tui.config.assist.starter import choices, starter
from faucet_tui.core.errors import FaucetError
from tests.support.configs import valid

SOURCES, SINKS = (list(dict(choices(role))) for role in ("source", "sink"))


@pytest.mark.thorough
@pytest.mark.parametrize(("source", "sink"), list(product(SOURCES, SINKS)))
def test_every_pair_is_short_and_valid_with_or_without_its_optional_keys(source, sink, monkeypatch):
    monkeypatch.setenv("CLICKHOUSE_PASSWORD", "swordfish")
    text = starter(source, sink, "first", Path())
    assert valid(text).name == "first"
    assert len(text.splitlines()) <= 45
    # Some optional keys make the source continue, which `overwrite` rightly refuses.
    text = text.replace("write_mode: overwrite", "write_mode: upsert")
    valid(re.sub(r"# (\w+: [^\s`]+( .*[]}])?)$", r"\1", text, flags=re.MULTILINE))


@pytest.mark.parametrize("name", ["people.csv", "Año 2026 #1.CSV", "[a]: b.csv", "${x}.csv"])
def test_a_file_of_the_folder_is_read(name):
    Path(name).write_text("id\n1\n")
    Path("a.csv").mkdir()
    Path("a.txt").touch()
    pipeline = valid(starter("csv", "csv", "first", Path.cwd())).sample_pipeline()
    assert pipeline.source.path == f"./{name}"


def test_a_database_or_a_parquet_file_is_found_too():
    Path("100%41?.db").touch()
    Path("trips.parquet").touch()
    assert valid(starter("sqlite", "csv", "a", Path())).sample_pipeline().source.file == Path("100%41?.db")
    pipeline = valid(starter("parquet", "sqlite", "a", Path())).sample_pipeline()
    assert (pipeline.source.source.path, pipeline.sink.table_name) == ("./trips.parquet", "trips")


@pytest.mark.parametrize("name", ["2026", "true", "a: b", "é #1", "${env:X}", "1e3", "0x1F"])
def test_any_name_stays_as_it_is(name):
    assert valid(starter("datagen", "stdout", name, Path())).name == name


@pytest.mark.parametrize("flow", [False, True])
def test_spelled_text_reads_back_the_same(flow):
    for text in [
        "a, b",
        "null",
        "~",
        ".5",
        ".inf",
        "a:",
        "- a",
        "*a",
        "a\tb",
        "25s",
        "${a}",
        "",
        " a",
        '"',
        "._1",
    ]:
        written = f"a: [{spell(text, flow=True)}]" if flow else f"a:\n- {spell(text)}"
        assert YAML(typ="safe").load(written) == {"a": [text]}


def test_an_unknown_type_is_refused():
    with pytest.raises(FaucetError, match="did you mean sqlite"):
        starter("csv", "sqlight", "a", Path())
