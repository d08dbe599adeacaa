import csv
import gzip
from pathlib import Path

from faucet_tui.plugin.testing import ReplacingSinkContract, SourceContract


def open_text(path, mode):
    return (gzip.open if path.suffix == ".gz" else open)(path, mode, encoding="utf-8", newline="")


class TestCsvSource(SourceContract):
    type_name = "csv"
    path = Path("in.csv")

    def config(self):
        return {"path": str(self.path)}

    def seed(self, records):
        with open_text(self.path, "wt") as file:
            csv.writer(file).writerows([("id", "note"), *(record.values() for record in records)])
        return [{name: str(value) for name, value in record.items()} for record in records]


class TestGzipCsvSource(TestCsvSource):
    path = Path("in.csv.gz")


class TestCsvSink(ReplacingSinkContract):
    type_name = "csv"
    path = Path("out.csv")
    holds_only_text = True

    def config(self):
        return {"path": str(self.path), "append": True}

    def replacing_config(self):
        return {"append": False}

    def read(self):
        if not self.path.exists():
            return []
        with open_text(self.path, "rt") as file:
            return list(csv.DictReader(file, strict=True))


class TestGzipCsvSink(TestCsvSink):
    path = Path("out.csv.gz")
