import json
import pickle
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from faucet_tui.config.loader import discover, load_config, read_text, require_config
from faucet_tui.core.errors import FaucetError
from faucet_tui.core.sizes import MIB
from tests.support.configs import CSV_TO_JSONL as CSV
from tests.support.configs import SQLITE_BACKFILL as SQL
from tests.support.configs import load, only, valid


def test_defaults_are_filled_in():
    pipeline = valid(CSV.replace("name: orders\n", "") + "checkpoint:\nbackfill:\n").sample_pipeline()
    assert pipeline.name == "faucet"
    assert (pipeline.checkpoint.interval, pipeline.checkpoint.max_pending_batches) == (5, 1024)
    assert (pipeline.state.path, pipeline.retry) == ("./.faucet-state", None)


def test_settings_reach_the_pipeline():
    loaded = valid(SQL + "backpressure: {max_inflight_bytes: 2MiB}\nresilience: {retry: {max_attempts: 2}}")
    pipeline = loaded.sample_pipeline()
    assert (pipeline.checkpoint.interval, pipeline.backpressure.max_inflight_bytes) == (1, 2 * MIB)
    assert (pipeline.retry.max_attempts, pipeline.state.path) == (2, "./state")
    assert (str(loaded.backfill.window), loaded.backfill.timezone.key) == ("1d", "America/New_York")


@pytest.mark.parametrize(
    "saved",
    ["\ufeff" + SQL, SQL.replace("\n", "\r\n"), SQL.rstrip(), SQL.replace("\n", "\n\n"), f"---\n{SQL}---\n"],
)
def test_a_file_as_people_save_it_loads_the_same(saved):
    path = Path("faucet.yaml")
    path.write_bytes(saved.encode())
    assert read_text(path) == saved
    assert require_config(None).sample_pipeline() == valid(SQL).sample_pipeline()


def test_json_loads_with_tabs_and_escapes():
    stages = {"source": {"type": "csv", "config": {"path": "é😀.csv"}}, "sink": {"type": "stdout"}}
    assert valid(json.dumps({"pipeline": stages}, indent="\t")).sample_pipeline().source.path == "é😀.csv"


@pytest.mark.parametrize("text", ["2026-06-01", "2026-13-01", "12:30", "no", "007", "1_000", "1e999"])
def test_what_only_looks_like_a_date_or_a_number_stays_text(text):
    assert valid(CSV.replace("in.csv", text)).sample_pipeline().source.path == text


def test_a_colon_needs_no_quotes_in_braces():
    assert valid(SQL.replace("./state", "a:b")).state.path == "a:b"


def test_own_keys_win_over_merged_ones_and_earlier_over_later():
    merged = "<<: [{path: a, delimiter: ';'}, {delimiter: '|', skip_rows: 2}]\n      path: in.csv"
    source = valid(CSV.replace("path: in.csv", merged)).sample_pipeline().source
    assert (source.path, source.delimiter, source.skip_rows) == ("in.csv", ";", 2)


def doubling(first, step, count):
    return "\n".join([first, *(step.replace("N", str(n + 1)).replace("P", str(n)) for n in range(count))])


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (CSV + "#" * MIB, "1 MiB"),
        ("a: " + "[" * 5000, "64 levels"),
        (doubling("a0: &a0 x", "aN: &aN [*aP]", 70), "64 levels"),
        (doubling("a0: &a0 x", "aN: &aN [*aP, *aP]", 40), "100,000"),
        (doubling("a0: &a0 {x: 1}", "aN: &aN {<<: [*aP, *aP]}", 25), "100,000"),
        (doubling("a0: &a0 " + "x" * 100_000, "aN: &aN [*aP, *aP]", 10), "16 MiB"),
        (CSV + doubling("vars:\n v0: x", " vN: ${vars.vP}${vars.vP}", 40), "16 MiB"),
        (CSV + doubling("vars:", " vP: ${vars.vN}", 2000), "64 levels"),
    ],
    ids=["size", "depth", "alias depth", "aliases", "merges", "alias text", "var text", "var depth"],
)
def test_a_config_past_a_limit_is_refused(text, words):
    found = only(text)
    assert found.code == "limit"
    assert words in found.message


def test_limits_are_exact():
    assert valid(CSV + "#" * (MIB - len(CSV))).warnings == []
    assert only(CSV + "metrics: " + "[" * 63 + "]" * 63).code == "unsupported"
    assert only(CSV + "metrics: " + "[" * 64 + "]" * 64).code == "limit"


@pytest.mark.parametrize(
    ("content", "words"),
    [(b"#" * (MIB + 1), "1 MiB"), (CSV.encode("utf-16"), "UTF-8"), (b"# a\n", "empty")],
    ids=range(3),
)
def test_a_file_that_is_no_config_is_one_error(content, words):
    Path("bad.yaml").write_bytes(content)
    [found] = load_config(Path("bad.yaml")).errors
    assert words in found.message


def test_discovery_prefers_yaml_then_yml_then_json():
    with pytest.raises(FaucetError, match="none of faucet"):
        discover(None)
    for name in ("faucet.json", "faucet.yml", "faucet.yaml"):
        Path(name).touch()
        assert discover(None) == Path(name)
    with pytest.raises(FaucetError, match="does not exist"):
        discover(Path("other.yaml"))


def test_requiring_an_invalid_config_lists_its_errors():
    Path("faucet.yaml").write_text(CSV.replace("path", "pth"))
    with pytest.raises(FaucetError, match=r"2 errors:\n  faucet.yaml:7:7: .*\n  faucet.yaml:11:7: "):
        require_config(None)


def test_threads_get_their_own_results():
    with ThreadPoolExecutor(4) as pool:
        names = list(pool.map(lambda n: load(f"name: n{n}\n{SQL}").config.name, range(20)))
    assert names == [f"n{n}" for n in range(20)]


def test_a_loaded_config_can_be_sent_to_another_process():
    loaded = valid(SQL)
    assert pickle.loads(pickle.dumps(loaded)).sample_pipeline() == loaded.sample_pipeline()
