from pathlib import Path

from faucet_tui.data.json_batch import JsonBatch
from faucet_tui.plugin.testing.driver import write_all

LINES = '{"n":123456789012345678.123456,"e":1E400,"a":[],"o":{"k":null},"t":"é\u2028"}\n{}\n'.encode()


def test_json_passes_through_byte_for_byte():
    write_all("jsonl", JsonBatch.from_block(LINES)[0], path="out")
    assert Path("out").read_bytes() == LINES


def test_pretty_indents_and_keeps_every_digit():
    write_all("jsonl", JsonBatch.from_block(LINES)[0], path="out", pretty=True)
    assert Path("out").read_text() == (
        '{\n  "n": 123456789012345678.123456,\n  "e": 1E400,\n  "a": [],\n'
        '  "o": {\n    "k": null\n  },\n  "t": "é\u2028"\n}\n{}\n'
    )
