import json
import shutil
import tempfile
from decimal import Decimal
from pathlib import Path

import duckdb

from faucet_tui.plugin.testing import ReplacingSinkContract, SinkContract, SourceContract


class TestFolderSource(SourceContract):
    type_name = "folder"

    def config(self):
        return {"path": "in"}

    def seed(self, records):
        Path("in").mkdir()
        Path("in/a.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
        return records


class TestFolderSink(SinkContract):
    type_name = "folder"

    def config(self):
        return {"path": "out"}

    def read(self):
        content = b"".join(path.read_bytes() for path in sorted(Path("out").glob("*.jsonl")))
        return [json.loads(line, parse_float=Decimal) for line in content.splitlines()]


class TestSmallDuckdbSource(SourceContract):
    type_name = "small_duckdb"

    def config(self):
        return {"path": "in.db", "query": "FROM notes"}

    def seed(self, records):
        with duckdb.connect("in.db") as database:
            create = "CREATE TABLE notes AS SELECT unnest(?)::BIGINT AS id, unnest(?)::VARCHAR AS note"
            database.execute(create, [[record[name] for record in records] for name in ("id", "note")])
        return records


class TestShardedIncrementalSmallDuckdbSource(TestSmallDuckdbSource):
    repeats_on_resume = 1

    def config(self):
        return super().config() | {"shard": {"key": "note", "count": 2}, "incremental": {"column": "id"}}


class TestSmallDuckdbSink(ReplacingSinkContract):
    type_name = "small_duckdb"

    def config(self):
        return {"path": "out.db", "table_name": "notes"}

    def replacing_config(self):
        return {"write_mode": "overwrite"}

    def read(self):
        """Reads a copy, since the sink has the file open."""
        with tempfile.TemporaryDirectory() as folder:
            for name in ("out.db", "out.db.wal"):
                if Path(name).exists():
                    shutil.copy(name, folder)
            with duckdb.connect(f"{folder}/out.db") as database:
                exists = database.execute("SHOW TABLES").fetchall()
                return database.sql("FROM notes").to_arrow_table().to_pylist() if exists else []
