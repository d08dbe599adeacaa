"""The job on a real MariaDB server, or on the MySQL that `MYSQL_BIN` names."""

import json
import sys
from pathlib import Path

from benchmarks import dataset
from benchmarks.checks import holds
from benchmarks.contenders import Contender, block, ours
from benchmarks.folders import WORK
from benchmarks.harness import compare
from benchmarks.kafka import PARQUET_SINK, PARTS
from benchmarks.process import NotRun
from tests.support.mysql import MysqlServer, connect, server_program

_TABLE = """CREATE TABLE orders (id bigint PRIMARY KEY, first_name text, country text, amount decimal(12, 2),
    created_at timestamp NULL, active boolean, attributes json)"""
_QUERY = "SELECT * FROM orders"


def _fill(url, rows):
    with connect(url, init_command="SET time_zone = '+00:00'") as connection, connection.cursor() as cursor:
        cursor.execute(_TABLE)
        seeded = (
            (*first, created.removesuffix("Z"), active, json.dumps(attributes))
            for *first, created, active, attributes in dataset.rows(rows)
        )
        cursor.executemany("INSERT INTO orders VALUES (%s, %s, %s, %s, %s, %s, %s)", seeded)


def mysql_to_parquet(rows, rounds):
    if server_program() is None:
        raise NotRun("MariaDB is not installed")
    with MysqlServer(fsync=True, settings={"innodb-buffer-pool-size": "512M"}) as server:
        url = server.new_database()
        _fill(url, rows)

        def counted_all():
            return (WORK / "stdout").read_text().strip() == str(rows)

        # In our own environment, so that both use the same release of the driver.
        loop = [sys.executable, Path(__file__).with_name("peers") / "mysql_fetch.py", url, _QUERY]
        source = block("mysql", connection_url=url, query=_QUERY)
        contenders = [
            Contender("a bare fetch loop", loop, counted_all, role="limit", target=1.5),
            Contender("faucet-tui", ours(source, PARQUET_SINK), holds(PARTS, rows)),
        ]
        compare(f"MySQL → Parquet, {rows:,} rows", contenders, rounds, most_mib=250)
