import json
from decimal import Decimal
from pathlib import Path
from typing import ClassVar

import pyarrow as pa

from tests.contract.harness import SinkHarness, SourceHarness


def parse(lines):
    return [json.loads(line, parse_float=Decimal) for line in lines.splitlines()]


class JsonlSource(SourceHarness):
    path = "in.jsonl"

    def keys(self):
        return {"path": self.path}

    def stock(self, records):
        with pa.output_stream(self.path) as file:
            file.write("".join(json.dumps(record) + "\n" for record in records).encode())
        return records


class ZstdJsonlSource(JsonlSource):
    path = "in.jsonl.zst"


class JsonlSink(SinkHarness):
    path = Path("out.jsonl")
    replacing_keys: ClassVar = {"append": False}

    def keys(self):
        return {"path": str(self.path), "append": True}

    def read(self):
        if not self.path.exists() or not self.path.stat().st_size:
            return []
        with pa.input_stream(self.path) as file:
            return parse(file.read())


class ZstdJsonlSink(JsonlSink):
    path = Path("out.jsonl.zst")
