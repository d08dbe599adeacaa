from decimal import Decimal
from pathlib import Path

import pytest

from faucet_tui.config.display import effective_yaml
from faucet_tui.data.json_batch import JsonBatch
from faucet_tui.transforms.chain import chain
from tests.support.configs import CSV_TO_JSONL, only, underlined, valid
from tests.support.processes import faucet

LONG = ["12345678901234567.89", "0.1234567890123456789", "-1.00000000000000000001E-7", "1" * 120]
REST = CSV_TO_JSONL.replace("type: csv", "type: rest").replace("path: in.csv", "base_url: http://localhost")


def having(*transforms):
    return f"{CSV_TO_JSONL}  transforms: [{', '.join(transforms)}]\n"


def setting(number):
    return having(f"{{type: set, config: {{values: {{v: {number}}}}}}}")


def made(text, *numbers):
    batch, _ = JsonBatch.from_block("".join(f'{{"v":{number}}}\n' for number in numbers).encode())
    return bytes(chain(valid(text).sample_pipeline().transforms)(batch).json_lines()).decode()


@pytest.mark.parametrize("number", LONG)
@pytest.mark.parametrize("test", ["op: eq, value: {}", "op: in, value: [{}]"])
def test_a_filter_tells_a_long_number_from_the_nearest_float(number, test):
    text = having(f"{{type: filter, config: {{path: v, {test.format(number)}}}}}")
    assert made(text, float(number), number) == f'{{"v":{number}}}\n'


@pytest.mark.parametrize("number", LONG)
def test_set_writes_every_digit(number):
    assert made(setting(number), 1) == f'{{"v":{number}}}\n'


def test_a_float_param_keeps_every_digit_as_a_default_or_as_given():
    text = setting('"${param.n}"') + f"params: {{n: {{type: float, default: {LONG[0]}}}}}\n"
    assert made(text, 1) == f'{{"v":{LONG[0]}}}\n'
    Path("faucet.yaml").write_text(text)
    Path("in.csv").write_text("v\n1\n")
    assert faucet("run", "--param", f"n={LONG[1]}").returncode == 0
    assert Path("out.jsonl").read_text() == f'{{"v":{LONG[1]}}}\n'


@pytest.mark.parametrize("number", LONG)
def test_the_effective_config_shows_the_number_as_it_is(number):
    loaded = valid(setting(f"[{number}]"))
    assert loaded.effective["pipeline.transforms[0].config.values"] == f'{{"v": [{number}]}}'
    assert f"values: {{v: [{number}]}}\n" in effective_yaml(loaded)


def test_the_composed_config_shows_it_too():
    Path("faucet.yaml").write_text(setting(LONG[0]))
    assert f"v: {LONG[0]}\n" in faucet("validate", "--show-composed").stdout


def test_the_last_digit_is_part_of_the_fingerprint():
    one, other = (
        valid(REST.replace("base_url", f"body: {{above: {number}}}\n      base_url"))
        for number in (LONG[0], LONG[0][:-1] + "8")
    )
    assert one.sample_pipeline().source.body == {"above": Decimal(LONG[0])}
    assert one.fingerprint != other.fingerprint


def test_a_key_that_would_round_a_position_refuses_it():
    keys = "replication_method: {type: Incremental}\n      replication_key: at\n      start_replication_value"
    text = REST.replace("base_url", f"{keys}: {LONG[0]}\n      base_url")
    found = only(text)
    assert underlined(text, found) == LONG[0]
    assert "put it in quotes" in found.message
    assert (
        valid(text.replace(LONG[0], f'"{LONG[0]}"')).sample_pipeline().source.start_replication_value
        == LONG[0]
    )


def test_a_tiny_number_is_not_taken_for_zero():
    assert made(setting("[1e-999, 0e-999]"), 1) == '{"v":["1e-999",0.0]}\n'
