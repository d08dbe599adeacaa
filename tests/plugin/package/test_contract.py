import json
from decimal import Decimal
from pathlib import Path

from faucet_tui.plugin.testing import SinkContract, SourceContract


class TestShelfSource(SourceContract):
    type_name = "shelf"

    def config(self):
        return {"folder": "in"}

    def seed(self, records):
        Path("in").mkdir()
        Path("in/a.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
        return records


class TestShelfSink(SinkContract):
    type_name = "shelf"

    def config(self):
        return {"folder": "out"}

    def read(self):
        lines = [
            line for path in sorted(Path("out").glob("*.jsonl")) for line in path.read_bytes().splitlines()
        ]
        return [json.loads(line, parse_float=Decimal) for line in lines]
