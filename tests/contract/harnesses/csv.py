import csv
import gzip
from pathlib import Path
from typing import ClassVar

from tests.contract.harness import SinkHarness, SourceHarness


def open_text(path, mode):
    return (gzip.open if path.suffix == ".gz" else open)(path, mode, encoding="utf-8", newline="")


class CsvSource(SourceHarness):
    path = Path("in.csv")

    def keys(self):
        return {"path": str(self.path)}

    def stock(self, records):
        with open_text(self.path, "wt") as file:
            csv.writer(file).writerows([("id", "note"), *(record.values() for record in records)])
        return [{name: str(value) for name, value in record.items()} for record in records]


class GzipCsvSource(CsvSource):
    path = Path("in.csv.gz")


class CsvSink(SinkHarness):
    path = Path("out.csv")
    replacing_keys: ClassVar = {"append": False}
    holds_only_text = True

    def keys(self):
        return {"path": str(self.path), "append": True}

    def read(self):
        if not self.path.exists():
            return []
        with open_text(self.path, "rt") as file:
            return list(csv.DictReader(file, strict=True))


class GzipCsvSink(CsvSink):
    path = Path("out.csv.gz")
