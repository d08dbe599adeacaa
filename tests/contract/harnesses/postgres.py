import json
from functools import cached_property
from typing import ClassVar

from tests.contract.harness import SinkHarness, SourceHarness
from tests.support.postgres import shared_server, sql


def own_schema():
    """A URL whose search path is a new schema, which is far quicker to make than a database."""
    url = shared_server().url()
    [(name,)] = sql(url, "SELECT 'contract_' || txid_current()")
    sql(url, f"CREATE SCHEMA {name}")
    return f"{url}?options=-csearch_path%3D{name}"


class PostgresSource(SourceHarness):
    url = cached_property(lambda self: own_schema())

    def keys(self):
        return {"connection_url": self.url, "query": "SELECT id, note FROM notes ORDER BY id"}

    def stock(self, records):
        rows = "json_to_recordset(%s) AS given (id int, note text)"
        sql(self.url, f"CREATE TABLE notes AS SELECT * FROM {rows}", [json.dumps(records)])
        return records


class ShardedPostgresSource(PostgresSource):
    def keys(self):
        return {**super().keys(), "shard": {"key": "note", "count": 2}}


class IncrementalPostgresSource(PostgresSource):
    repeats_on_resume = 1

    def keys(self):
        return {**super().keys(), "incremental": {"column": "id"}}


class PostgresSink(SinkHarness):
    replacing_keys: ClassVar = {"write_mode": "overwrite"}
    url = cached_property(lambda self: own_schema())

    def keys(self):
        return {"connection_url": self.url, "table_name": "notes"}

    def read(self):
        import psycopg

        with psycopg.connect(self.url, row_factory=psycopg.rows.dict_row) as connection:
            try:
                return connection.execute("SELECT * FROM notes ORDER BY ctid").fetchall()
            except psycopg.errors.UndefinedTable:
                return []
