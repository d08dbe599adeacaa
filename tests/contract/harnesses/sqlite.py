import sqlite3
from contextlib import closing
from typing import ClassVar

from tests.contract.harness import SinkHarness, SourceHarness


class SqliteSource(SourceHarness):
    def keys(self):
        return {"database_url": "sqlite:in.db", "query": "SELECT id, note FROM notes"}

    def stock(self, records):
        with closing(sqlite3.connect("in.db")) as database, database:
            database.execute("CREATE TABLE notes (id INTEGER PRIMARY KEY, note TEXT)")
            database.executemany("INSERT INTO notes VALUES (:id, :note)", records)
        return records


class ShardedSqliteSource(SqliteSource):
    def keys(self):
        return {**super().keys(), "shard": {"key": "id", "count": 3}}


class IncrementalSqliteSource(SqliteSource):
    repeats_on_resume = 1

    def keys(self):
        return {**super().keys(), "incremental": {"column": "id"}}


class SqliteSink(SinkHarness):
    replacing_keys: ClassVar = {"write_mode": "overwrite"}

    def keys(self):
        return {"database_url": "sqlite:out.db", "table_name": "notes"}

    def read(self):
        with closing(sqlite3.connect("out.db")) as database:
            database.row_factory = sqlite3.Row
            if not database.execute("SELECT 1 FROM sqlite_master WHERE name = 'notes'").fetchone():
                return []
            return [dict(row) for row in database.execute("SELECT * FROM notes ORDER BY rowid")]
