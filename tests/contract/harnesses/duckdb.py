import shutil
import tempfile
from contextlib import closing
from pathlib import Path
from typing import ClassVar

import duckdb
import pyarrow as pa

from tests.contract.harness import SinkHarness, SourceHarness

OFFLINE = {"autoinstall_known_extensions": False}


class DuckdbSource(SourceHarness):
    def keys(self):
        return {"database": "in.duckdb", "query": "SELECT id, note FROM notes"}

    def stock(self, records):
        with closing(duckdb.connect("in.duckdb", config=OFFLINE)) as database:
            schema = pa.schema({"id": pa.int64(), "note": pa.string()})
            database.from_arrow(pa.Table.from_pylist(records, schema)).create("notes")
        return records


class ShardedIncrementalDuckdbSource(DuckdbSource):
    repeats_on_resume = 1

    def keys(self):
        return {**super().keys(), "shard": {"key": "id", "count": 2}, "incremental": {"column": "id"}}


class DuckdbSink(SinkHarness):
    replacing_keys: ClassVar = {"write_mode": "overwrite"}

    def keys(self):
        return {"database": "out.duckdb", "table_name": "notes"}

    def read(self):
        """From a copy, which is what a crash would leave: the sink has the file itself locked."""
        with tempfile.TemporaryDirectory() as folder:
            for file in Path().glob("out.duckdb*"):
                shutil.copy(file, folder)
            with closing(duckdb.connect(f"{folder}/out.duckdb", read_only=True, config=OFFLINE)) as database:
                if not database.sql("SHOW TABLES").fetchall():
                    return []
                return pa.table(database.sql("FROM notes")).to_pylist()
