import json
from decimal import Decimal
from pathlib import Path

import pyarrow as pa

from faucet_tui.plugin.testing import ReplacingSinkContract, SourceContract


def parse(lines):
    return [json.loads(line, parse_float=Decimal) for line in lines.splitlines()]


class TestJsonlSource(SourceContract):
    type_name = "jsonl"
    path = "in.jsonl"

    def config(self):
        return {"path": self.path}

    def seed(self, records):
        with pa.output_stream(self.path) as file:
            file.write("".join(json.dumps(record) + "\n" for record in records).encode())
        return records


class TestZstdJsonlSource(TestJsonlSource):
    path = "in.jsonl.zst"


class TestJsonlSink(ReplacingSinkContract):
    type_name = "jsonl"
    path = Path("out.jsonl")

    def config(self):
        return {"path": str(self.path), "append": True}

    def replacing_config(self):
        return {"append": False}

    def read(self):
        if not self.path.exists() or not self.path.stat().st_size:
            return []
        with pa.input_stream(self.path) as file:
            return parse(file.read())


class TestZstdJsonlSink(TestJsonlSink):
    path = Path("out.jsonl.zst")
