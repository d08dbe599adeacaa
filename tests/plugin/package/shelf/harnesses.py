import json
from decimal import Decimal
from pathlib import Path

from tests.contract.harness import SinkHarness, SourceHarness


class ShelfSource(SourceHarness):
    type_name = "shelf"

    def keys(self):
        return {"folder": "in"}

    def stock(self, records):
        Path("in").mkdir()
        Path("in/a.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
        return records


class ShelfSink(SinkHarness):
    type_name = "shelf"

    def keys(self):
        return {"folder": "out"}

    def read(self):
        lines = [
            line for path in sorted(Path("out").glob("*.jsonl")) for line in path.read_bytes().splitlines()
        ]
        return [json.loads(line, parse_float=Decimal) for line in lines]
