"""Saves a folder of pipelines and its servers as text, and restores them on another machine.

What belongs to one machine is saved as a placeholder: `<<folder>>`, `<<home>>`, a server's address such as
`<<postgres>>`, or `<<inode:in/a.csv>>`. Databases are saved as SQL.
"""

import hashlib
import json
import os
import re
import sqlite3
import subprocess
from contextlib import ExitStack, closing, contextmanager
from functools import cached_property
from pathlib import Path

import duckdb
import pytest
import yaml

from tests.support import clickhouse, postgres
from tests.support.api import Api
from tests.support.processes import COMMAND

MODIFIED_NS = 1_780_000_000_123_456_000
"""The modification time of every input, as positions hold it."""

_BINARY = (".gz", ".parquet")
_PLACEHOLDER = re.compile(r"<<([a-z_0-9]+(?::[\w./-]+)?)>>")


class Workspace(ExitStack):
    """Runs the commands of `checkout` in `folder`. Each server starts when it is first named."""

    def __init__(self, folder, home, checkout):
        super().__init__()
        self.folder, self.home, self._checkout = Path(folder).resolve(), Path(home), checkout
        self._local = {"folder": str(self.folder), "home": str(self.home)}
        self._patch = self.enter_context(pytest.MonkeyPatch.context())

    @cached_property
    def postgres(self):
        url = postgres.shared_server().new_database()
        self._local["postgres"] = url.rpartition("@")[2]
        self._patch.setenv("PGPASSWORD", postgres.PASSWORD)
        self._patch.setenv("PGTZ", "UTC")
        return url

    @cached_property
    def api(self):
        api = Api()
        self.callback(api.stop)
        self._local["api"] = api.url.removeprefix("http://")
        return api

    @cached_property
    def s3(self):
        from tests.support.s3 import Bucket

        bucket = Bucket(self._patch)
        self._local |= {"s3": bucket.endpoint.removeprefix("http://"), "s3_bucket": bucket.name}
        return bucket

    @cached_property
    def kafka(self):
        from tests.support.mock_kafka import MockCluster

        cluster = MockCluster()
        self.callback(cluster.stop)
        self._local["kafka"] = cluster.brokers
        return cluster

    @cached_property
    def clickhouse(self):
        server = self.enter_context(clickhouse.Clickhouse("releases"))
        server.sql("CREATE OR REPLACE TABLE orders (id Int64) ENGINE = Memory")
        self._local["clickhouse"] = server.url.removeprefix("http://")
        self._patch.setenv("CLICKHOUSE_PASSWORD", clickhouse.PASSWORD)
        return server

    @property
    def history(self):
        digest = hashlib.sha256(os.fsencode(self.folder / "faucet.yaml")).hexdigest()
        return self.home / "state" / "runs" / digest[:16]

    def latest_run(self):
        runs = (json.loads(path.read_text())["snapshot"] for path in self.history.glob("*.json"))
        return max(runs, key=lambda run: run["started_at"])

    def configure(self, **config):
        text = yaml.safe_dump({"name": "shop", **config}, sort_keys=False, default_flow_style=None, width=200)
        self.write("faucet.yaml", self.filled(text))

    def write(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        os.utime(path, ns=(MODIFIED_NS, MODIFIED_NS))

    def sql(self, database, statement):
        """Runs one SELECT, or a script, in "postgres" or in a .db or .duckdb file."""
        if database == "postgres":
            return postgres.sql(self.postgres, statement)
        path = self.folder / database
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.suffix == ".duckdb":
            with duckdb.connect(path, config={"autoinstall_known_extensions": False}) as connection:
                return connection.execute("SET TimeZone = 'UTC'").execute(statement).fetchall()
        with closing(sqlite3.connect(path)) as connection:
            execute = connection.execute if statement.startswith("SELECT") else connection.executescript
            return execute(statement).fetchall()

    @contextmanager
    def running(self, *arguments):
        own = {"FAUCET_TUI_HOME": str(self.home), "PYTHONPATH": str(self._checkout)}
        # Nothing that is stored may depend on the zone of the machine or of the database.
        own |= dict.fromkeys(("TZ", "PGTZ"), "Asia/Kolkata")
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        with subprocess.Popen(
            [*COMMAND, *arguments], cwd=self.folder, env=os.environ | own, **pipes
        ) as process:
            try:
                yield process
            finally:
                process.kill()

    def faucet(self, *arguments, code=0):
        """Runs a command to its end, and returns its standard output."""
        with self.running(*arguments) as process:
            output, log = process.communicate()
        assert process.returncode == code, log + output
        return output

    def filled(self, text):
        def value(found):
            name, _, path = found[1].partition(":")
            if name == "inode":
                return str((self.folder / path).stat().st_ino)
            getattr(self, name.partition("_")[0])
            return self._local[name]

        return _PLACEHOLDER.sub(value, text)

    def portable(self, text):
        for name, value in sorted(self._local.items(), key=lambda item: -len(item[1])):
            text = text.replace(value, f"<<{name}>>")
        for path in self.folder.glob("in/*"):
            place = path.relative_to(self.folder)
            text = re.sub(rf'("inode": ?){path.stat().st_ino}\b', rf"\1<<inode:{place}>>", text)
        return text

    def save(self, fixture, *, history=False):
        for name, content in self._contents(history):
            if not name.endswith(_BINARY):
                content = self.portable(content if isinstance(content, str) else content.decode("latin-1"))
                content = content.encode("utf-8" if name.endswith(".sql") else "latin-1")
            (fixture / name).parent.mkdir(parents=True, exist_ok=True)
            (fixture / name).write_bytes(content)

    def restore(self, fixture):
        files = (path for path in fixture.rglob("*") if path.is_file() and path.parent.name != "expected")
        names = [str(path.relative_to(fixture)) for path in files]
        # Inputs come first, since positions hold their inodes.
        for name in sorted(names, key=lambda name: not name.startswith("in/")):
            content = (fixture / name).read_bytes()
            if not name.endswith(_BINARY):
                content = self.filled(content.decode(errors="surrogateescape")).encode(
                    errors="surrogateescape"
                )
            top, _, rest = name.partition("/")
            if top == "bucket":
                self.s3.put(rest, content)
            elif top == "history":
                self.write(self.history / rest, content)
            elif name.endswith(".sql"):
                self.sql(name.removesuffix(".sql").replace("faucet-state", ".faucet-state"), content.decode())
            else:
                self.write(name, content)
        if "faucet-state/state.db.sql" in names:
            self._move_ledger()

    def _move_ledger(self):
        """Gives each backfill the id that format 1 derives from its destination, whose port is new."""
        store = ".faucet-state/state.db"
        query = "SELECT id, pipeline, descriptor, timezone, destination FROM faucet_backfills"
        for old, *identity in self.sql(store, f"{query} WHERE destination LIKE '%127.0.0.1%'"):
            new = hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:16]
            self.sql(store, f"UPDATE faucet_backfills SET id = '{new}' WHERE id = '{old}'")
            self.sql(store, f"UPDATE faucet_units SET backfill = '{new}' WHERE backfill = '{old}'")

    def _contents(self, history):
        for path in sorted(self.folder.rglob("*")):
            name = str(path.relative_to(self.folder)).removeprefix(".")
            if path.suffix == ".db":
                with closing(sqlite3.connect(path)) as connection:
                    yield f"{name}.sql", "\n".join(connection.iterdump()) + "\n"
            elif path.suffix == ".duckdb":
                yield f"{name}.sql", "".join(self._duckdb_dump(path))
            elif path.suffix in (".yaml", ".csv", ".jsonl", ".txt", *_BINARY):
                yield name, path.read_bytes()
        if history:
            yield from ((f"history/{path.name}", path.read_bytes()) for path in self.history.iterdir())
        if "s3" in self._local:
            yield from ((f"bucket/{key}", content) for key, content in self.s3.objects().items())
        if "postgres" in self._local:
            command = [postgres.programs() / "pg_dump", "--inserts", "--no-owner", self.postgres]
            lines = subprocess.check_output(command, text=True).splitlines(keepends=True)
            noise = ("--", "\n", "\\", "SET ", "SELECT pg_catalog.set_config")
            yield "postgres.sql", "".join(line for line in lines if not line.startswith(noise))

    def _duckdb_dump(self, path):
        for table, definition in self.sql(path, "SELECT table_name, sql FROM duckdb_tables() ORDER BY 1"):
            yield f"{definition}\n"
            for row in self.sql(path, f"SELECT COLUMNS(*)::VARCHAR FROM {table}"):
                cells = ("NULL" if cell is None else "'" + cell.replace("'", "''") + "'" for cell in row)
                yield f"INSERT INTO {table} VALUES ({', '.join(cells)});\n"
